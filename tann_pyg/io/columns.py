"""A table's columns of text as numbers or words."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tann_pyg.io.grid import Grid
from tann_pyg.io.numerals import (
    HOW_TO_WRITE,
    Notation,
    Numeral,
    is_gap,
    parse_numeral,
    read_numerals,
    read_plain,
)

Record = dict[str, float | str | None]

_CODE = re.compile(r"0\d+")


class Column(NamedTuple):
    at: int
    cells: Sequence[str]
    kind: type | None
    """``float``, ``str``, or ``None`` for the type that its cells show."""


def typed_rows(grid: Grid, columns: Mapping[str, Column]) -> list[Record]:
    """Each row's values in these columns, with ``None`` for a gap."""
    values: dict[str, list[Any]] = {}
    numerals = {}
    for name, column in columns.items():
        grid.check_flat(column.at, "Give each value a key of its own, or train with --ignore.")
        if column.kind is not str and (plain := read_plain(column.cells)):
            values[name] = plain
        elif (parsed := _numerals(column)) is not None:
            numerals[name] = parsed
        else:
            values[name] = [cell or None for cell in column.cells]

    notation = Notation.of(each for parsed in numerals.values() for each in parsed.values())
    if notation.mark == ",":  # which puts even a plain 1.200 in doubt
        numerals = {
            name: parsed
            for name, column in columns.items()
            if (parsed := numerals.get(name) or _numerals(column)) is not None
        }
    for name, parsed in numerals.items():
        _, cells, kind = columns[name]
        numbers = dict(zip(parsed, read_numerals(list(parsed.values()), notation), strict=True))
        if unclear := next((cell for cell in numbers if numbers[cell] is None), None):
            other = f", or pass --text {name!r} if the column is text" * (kind is None)
            raise ValueError(
                f"{grid.path}:{grid.rows[cells.index(unclear)][0]}: column {name!r} holds "
                f"numbers, but {unclear[:40]!r} is not clearly one. {HOW_TO_WRITE}{other}."
            )
        values[name] = [numbers.get(cell) for cell in cells]
    rows = zip(*(values[name] for name in columns), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _numerals(column: Column) -> dict[str, Numeral] | None:
    """The distinct cells that are no gaps, parsed; ``None`` if the column is text."""
    if column.kind is str:
        return None
    times = Counter(column.cells)
    parsed = {cell: parse_numeral(cell) for cell in times if not is_gap(cell)}
    return parsed if column.kind is float or _holds_numbers(parsed, times) else None


def _holds_numbers(parsed: dict[str, Numeral], times: Counter[str]) -> bool:
    """Whether most cells are numbers, and these are no codes (007) or grades (1, 2, 3, 4+)."""
    words = [times[cell] for cell, numeral in parsed.items() if not numeral.readings]
    if 2 * sum(words) >= sum(times[cell] for cell in parsed):
        return False
    if words:
        return len(parsed) > 10 or min(words) == 1
    return not (all(map(str.isdecimal, parsed)) and any(map(_CODE.fullmatch, parsed)))
