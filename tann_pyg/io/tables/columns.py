"""A table's columns of text as numbers or words."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import filterfalse
from typing import Any

from tann_pyg.io.tables.grid import Grid
from tann_pyg.io.tables.numbers import HOW_TO_WRITE, Notation, Numeral, is_gap, parse_numeral

_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?(?:[eE][-+]?[0-9]{1,2})?")
_PROVES_POINT = re.compile(r"\.(?:(?!\d{3}(?!\d))|(?<=\d{4}\.)|(?<=\b0\.))")  # as 1.200 does not
_CODE = re.compile(r"0\d+")


def typed_columns(
    grid: Grid, kinds: Mapping[str, type | None], fitted: Mapping[str, Notation]
) -> tuple[dict[str, list[Any]], dict[str, Notation]]:
    """Each column's values, with ``None`` where missing, and the notation of those of numbers.

    A column's kind is ``float``, ``str``, or ``None`` for the type that its cells show. What these
    leave in doubt is settled by its ``fitted`` notation, that of training, unless other columns
    prove that this file has another.
    """
    values: dict[str, list[Any]] = {}
    columns, numerals, notations = {}, {}, {}
    for name, kind in kinds.items():
        cells = columns[name] = grid.column(name)
        if kind is not str and (plain := _read_plain(cells)):
            has_point = grid.separator is None or _PROVES_POINT.search(" ".join(cells))
            values[name], notations[name] = plain, Notation("." if has_point else None)
        elif kind is not str and (parsed := _numerals(cells, kind)) is not None:
            numerals[name], notations[name] = parsed, Notation.of(parsed.values())
        else:
            values[name] = [cell or None for cell in cells]

    news = [
        own
        for name, own in notations.items()
        if own.mark and (name not in fitted or own.beside([fitted[name]])[:2] != fitted[name][:2])
    ]
    for name, own in notations.items():
        notation, cells, kind = own.beside(news), columns[name], kinds[name]
        if name in fitted:
            notation = notation.beside([fitted[name]])
            units = {own.unit, fitted[name].unit}
            if "%" in units or all(units):  # a currency's sign may be left out
                notation = notation._replace(unit=fitted[name].unit)
        notations[name] = notation
        if name in values and notation.mark != "," and not notation.unit:
            continue
        parsed = numerals.get(name) or _numerals(cells, kind) or {}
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


def _read_plain(cells: Sequence[str]) -> list[float | None] | None:
    """A column's values at once, if all that it has are numbers as programs write them."""
    gaps = set(filterfalse(_PLAIN.fullmatch, cells))
    if not all(map(is_gap, gaps)) or gaps.issuperset(cells):
        return None
    return [None if cell in gaps else float(cell) for cell in cells]


def _numerals(cells: Sequence[str], kind: type | None) -> dict[str, Numeral] | None:
    """The distinct values, if most cells are numbers but no codes (007) or grades (1, 2, 3+)."""
    times = Counter(cells)
    parsed = {cell: parse_numeral(cell) for cell in times if not is_gap(cell)}
    words = [times[cell] for cell, numeral in parsed.items() if not numeral.readings]
    is_text = 2 * sum(words) >= sum(times[cell] for cell in parsed)
    are_grades = len(parsed) <= 10 and min(words, default=1) > 1
    are_codes = not words and all(map(str.isdecimal, parsed)) and any(map(_CODE.fullmatch, parsed))
    return None if kind is not float and (is_text or are_grades or are_codes) else parsed
