"""Separated text as rows of cells."""

import importlib.util
import io
from itertools import islice
from pathlib import Path
from typing import Any

SEPARATORS = "\t;,|"

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

# The limit on a cell's length is state of the module behind csv.reader, so we take our own copy.
_spec: Any = importlib.util.find_spec("_csv")
csv: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(2**31 - 1)


def read_rows(
    table: Path,
    text: str,
    separator: str,
    *,
    strict: bool = False,
    quotes: bool = True,
    limit: int | None = None,
) -> list[Row]:
    """The rows that are not empty, among the first ``limit``.

    ``strict`` refuses a quote that is never closed, which would swallow the rows below it.
    Without ``quotes``, a quote is a character like any other.
    """
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    rows, line = [], 1
    try:
        for row in islice(reader, limit):
            if any(cells := list(map(str.strip, row))):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{table}:{line}: {error}. Check the quotes in this row.") from None
    return rows


def too_many_cells(place: str, than: str = "the header") -> ValueError:
    return ValueError(
        f"{place}: this row has more cells than {than}. "
        "Put quotes round a cell that holds the separator."
    )
