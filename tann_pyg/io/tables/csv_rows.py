"""Separated text as rows of cells, and the one search for its separator and its header."""

import importlib.util
import io
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

SEPARATORS = "\t;,|"
ONE_COLUMN = "\x1f"  # a separator that text does not hold
FIRST_ROWS = 100  # in which the separator and the header are looked for

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

# The limit on a cell's length is state of the module behind csv.reader, so we take our own copy.
_spec: Any = importlib.util.find_spec("_csv")
csv: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(2**31 - 1)


def read_rows(
    path: Path, text: str, separator: str, limit: int | None = None, quotes: bool = True
) -> list[Row]:
    """The rows that are not empty. With no ``limit``, a quote that is never closed is an error."""
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=limit is None,
    )
    rows, line = [], 1
    try:
        for row in islice(reader, limit):
            if any(cells := list(map(str.strip, row))):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}:{line}: {error}. Check the quotes in this row.") from None
    return rows


def find_header(path: Path, text: str, score: Callable[[list[str]], int]) -> tuple[str, int] | None:
    """The separator and the line of the first row with the highest score, unless that is 0."""
    rows = [
        (score(cells), -line, len(cells), separator)
        for separator in SEPARATORS
        for line, cells in read_rows(path, text, separator, FIRST_ROWS)
    ]
    best, line, width, separator = max(rows, key=lambda row: row[:3], default=(0, 0, 0, ""))
    return (separator if width > 1 else ONE_COLUMN, -line) if best else None


def regularity(path: Path, text: str, separator: str) -> float:
    """The share of the first rows that have the usual number of cells, if that is more than one."""
    rows = read_rows(path, text, separator, FIRST_ROWS)
    width = usual_width(rows)
    return sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0


def usual_width(rows: list[Row]) -> int:
    return mode(len(cells) for _, cells in rows) if rows else 0


def padded(path: Path, rows: list[Row], least: int, width: int) -> list[Row]:
    """The rows with ``width`` cells each, of which they must have at ``least`` so many."""
    for line, cells in rows:
        if any(cells[width:]):
            raise ValueError(
                f"{path}:{line}: this row has more cells than the table has columns. "
                "Put quotes round a cell that holds the separator."
            )
        if len(cells) < least:
            raise ValueError(
                f"{path}:{line}: this row, {cells[0][:40]!r}, has fewer cells than the table has "
                f"columns: {len(cells)}, not {least}. Complete it or remove it."
            )
        cells[width:] = [""] * (width - len(cells))
    return rows
