"""A table's columns of text as numbers or words."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tann_pyg.io.tables.header import Grid
from tann_pyg.io.tables.numbers import (
    HOW_TO_WRITE,
    Notation,
    Numeral,
    is_gap,
    parse_numeral,
    read_plain,
)

_PROVES_POINT = re.compile(r"\.(?:(?!\d{3}(?!\d))|(?<=\d{4}\.)|(?<=\b0\.))")  # as 1.200 does not
_CODE = re.compile(r"0\d+")


class Column(NamedTuple):
    at: int
    cells: Sequence[str]
    kind: type | None
    """``float``, ``str``, or ``None`` for the type that its cells show."""


def typed_columns(
    grid: Grid, columns: Mapping[str, Column], fitted: Mapping[str, Notation]
) -> tuple[dict[str, list[Any]], dict[str, Notation]]:
    """Each column's values, with ``None`` for a gap, and the notation of those that are numbers.

    What a column's cells leave in doubt is settled by its ``fitted`` notation, that of training,
    unless other columns prove that this file has another.
    """
    values: dict[str, list[Any]] = {}
    numerals, notations = {}, {}
    for name, column in columns.items():
        grid.check_flat(column.at, "Give each value a key of its own, or train with --ignore.")
        if column.kind is not str and (plain := read_plain(column.cells)):
            has_point = grid.is_json or _PROVES_POINT.search(" ".join(column.cells))
            values[name], notations[name] = plain, Notation("." if has_point else None)
        elif (parsed := _numerals(column)) is not None:
            numerals[name], notations[name] = parsed, Notation.of(parsed.values())
        else:
            values[name] = [cell or None for cell in column.cells]

    news = [
        own
        for name, own in notations.items()
        if own.mark and (name not in fitted or own.beside([fitted[name]])[:2] != fitted[name][:2])
    ]
    for name, own in notations.items():
        notation, (_, cells, kind) = own.beside(news), columns[name]
        if name in fitted:
            notation = notation.beside([fitted[name]])
            units = {own.unit, fitted[name].unit}
            if "%" in units or all(units):  # a currency's sign may be left out
                notation = notation._replace(unit=fitted[name].unit)
        notations[name] = notation
        if name in values and notation.mark != "," and not notation.unit:
            continue
        parsed = numerals.get(name) or _numerals(columns[name]) or {}
        numbers = {cell: notation.read(numeral) for cell, numeral in parsed.items()}
        if unclear := next((cell for cell in numbers if numbers[cell] is None), None):
            advice = HOW_TO_WRITE + f", or pass --text {name!r} if the column is text" * (not kind)
            if name in fitted and notation.unit != parsed[unclear].unit:
                advice = f"In training its unit was {fitted[name].unit or 'none'}"
            raise ValueError(
                f"{grid.path}:{grid.rows[cells.index(unclear)][0]}: column {name!r} holds "
                f"numbers, but {unclear[:40]!r} is not clearly one. {advice}."
            )
        values[name] = [numbers.get(cell) for cell in cells]
    return {name: values[name] for name in columns}, notations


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
