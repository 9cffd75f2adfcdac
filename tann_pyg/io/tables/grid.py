"""A file of separated text or JSON Lines as named columns of text."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tann_pyg.io import files
from tann_pyg.io.labels import label_text
from tann_pyg.io.omissions import Report
from tann_pyg.io.tables import csv_rows
from tann_pyg.io.tables.csv_rows import FIRST_ROWS, ONE_COLUMN, SEPARATORS, Row, padded, read_rows
from tann_pyg.io.tables.numbers import parse_numeral
from tann_pyg.utils.archive import FilePath
from tann_pyg.utils.text import count, fold

_FREE_CELLS = 10**7
_NO_HEADER = (
    " If the table has no header, pass --no-header (header=False in Python); "
    "its columns are then 1, 2, ..."
)


@dataclass
class Grid:
    path: Path
    names: list[str]
    rows: list[Row]
    """Each has a cell for every name."""
    separator: str | None = None
    """``None`` in JSON Lines."""
    nested: dict[int, int] = field(default_factory=dict)
    """For a column that holds a JSON list or object, the first line where it does."""

    def find(self, name: str) -> int:
        """The column of this name. Letter case counts only where two names differ in it alone."""
        alike = self._places[fold(name)]
        found = [at for at in alike if self.names[at] == name] or alike
        if len(found) > 1:
            raise ValueError(f"{self.path}: two columns are named {name!r}. Rename one.")
        if not found:
            raise _no_column(self.path, name, self.names, "")
        return found[0]

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        return list(zip(*(cells for _, cells in self.rows), strict=True))

    def column(self, name: str) -> Sequence[str]:
        if (at := self.find(name)) in self.nested:
            raise ValueError(
                f"{self.path}:{self.nested[at]}: {name!r} holds a list or an object. A label or "
                "an input is one string or number: give each value a key, or train with --ignore."
            )
        return self.columns[at]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, name in enumerate(self.names):
            places[fold(name)].append(at)
        return places


def read_grid(
    path: FilePath,
    encoding: str,
    report: Report,
    header: list[str] | None,
    label: str | None,
    separator: str | None = None,
) -> Grid:
    """The table with these names in its ``header``. If it has none, its columns are numbered."""
    file = files.existing(path)
    if file.is_dir() or files.is_program(file.name):
        kind = "a folder" if file.is_dir() else "a program"
        raise ValueError(f"{path} is {kind}, but a table is needed: a CSV, TSV or JSON Lines file.")
    text = files.read_text(file, encoding)
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    kind = files.extension(file)
    if kind in files.JSON_LINES or (kind not in files.TABLES and text[:2] == '{"'):
        if not header:
            raise ValueError(f"{path} is JSON Lines, to which --no-header does not apply.")
        grid = _json_grid(file, text)
    elif header:
        grid = _headed_grid(file, text, header, label, report)
    else:
        grid = _numbered_grid(file, text, separator, report)
    if not grid.rows:
        raise ValueError(f"{path} has {'a header, but ' * bool(header)}no rows.")
    return grid


def _json_grid(path: Path, text: str) -> Grid:
    """A column for each key. A record that lacks the key has an empty cell there."""
    form = 'Each line must be one object, such as {"text": "Hello", "size": 2, "label": "a"}.'
    records = list(files.jsonl_records(path, text, form))
    folded = {key: fold(key) for key in dict.fromkeys(key for _, each in records for key in each)}
    if any(len(set(map(folded.get, keys))) < len(keys) for keys in {(*r,) for _, r in records}):
        folded = {key: key for key in folded}  # letter case tells some keys apart
    names = {same: key.strip() for key, same in reversed(folded.items())}
    places = {same: at for at, same in enumerate(dict.fromkeys(folded.values()))}
    _check_size(path, text, len(records), len(names))
    rows, nested = [], dict[int, int]()
    for line, record in records:
        cells = [""] * len(names)
        for key, value in record.items():
            cells[places[folded[key]]] = _json_cell(value)
            if isinstance(value, list | dict):
                nested.setdefault(places[folded[key]], line)
        rows.append((line, cells))
    return Grid(path, [names[same] for same in places], rows, nested=nested)


def _headed_grid(
    path: Path, text: str, wanted: list[str], label: str | None, report: Report
) -> Grid:
    """The rows below the header: the first row that holds most of the ``wanted`` names."""
    names = set(map(fold, wanted))

    def matches(cells: list[str]) -> int:
        is_title = label is not None and sum(map(bool, cells)) == 1
        return 0 if is_title else len(names.intersection(map(fold, cells)))

    if not (found := csv_rows.find_header(path, text, matches)):
        separator = max(SEPARATORS, key=partial(csv_rows.regularity, path, text))
        first = [cells for _, cells in read_rows(path, text, separator, FIRST_ROWS)]
        fullest = max(first, key=lambda cells: sum(map(bool, cells)), default=[])
        late = f" A header must stand in the first {FIRST_ROWS} rows."
        advice = late * (text.count("\n") > FIRST_ROWS) + _NO_HEADER
        raise _no_column(path, wanted[0], fullest, advice)
    separator, start = found
    rows = _all_rows(path, text, separator, start, report)
    above = sum(line < start for line, _ in rows[:FIRST_ROWS])
    header = rows[above][1]
    # Files that were joined end to end repeat their header.
    below = [row for row in rows[above + 1 :] if row[1] != header or len(header) == 1]
    if label is not None and _is_data(header, below, label, is_first=not above):
        raise ValueError(
            f"{path} has no column {label!r}: on line {start} that is a value.{_NO_HEADER}"
        )
    if above:
        report(f"{path}: passed over {count(above, 'row')} above the header on line {start}.")
    least = max(at + 1 for at, name in enumerate(header) if name)
    header = header[: max([least, *(len(cells) for _, cells in below)])]
    _check_size(path, text, len(below), len(header))
    return Grid(path, header, padded(path, below, least, len(header)), separator)


def _numbered_grid(path: Path, text: str, separator: str | None, report: Report) -> Grid:
    """A table with no header. With ``separator``, it has that one or else a single column."""
    regularity = partial(csv_rows.regularity, path, text)
    if separator is None:
        separator = max(ONE_COLUMN + SEPARATORS, key=regularity)
    elif regularity(separator) <= 0.5:
        separator = "\t" if regularity("\t") == 1 else ONE_COLUMN
    rows = _all_rows(path, text, separator, 1, report)
    width = csv_rows.usual_width(rows)
    names = [str(at + 1) for at in range(width)]
    return Grid(path, names, padded(path, rows, width, width), separator)


def _check_size(path: Path, text: str, rows: int, width: int) -> None:
    """Missing values that the file does not spell out still take memory."""
    if rows * width > max(_FREE_CELLS, 10 * len(text)):
        raise ValueError(
            f"{path} has {rows:,} rows and {width:,} columns, nearly all of them empty. Remove "
            "the unused columns or, if keys are words, join each record's into one text."
        )


def _all_rows(path: Path, text: str, separator: str, start: int, report: Report) -> list[Row]:
    """Tab-separated text often has no quoting: a quote there must not join or break its rows."""
    may_be_bare = separator in ("\t", ONE_COLUMN) and '"' in text
    lines = read_rows(path, text, separator, quotes=False) if may_be_bare else []
    if len({len(cells) for line, cells in lines if line >= start}) != 1:
        return read_rows(path, text, separator)
    try:
        rows = read_rows(path, text, separator)
    except ValueError:
        return lines
    if separator == ONE_COLUMN and files.extension(path) == ".csv":
        return rows
    for (line, cells), (_, quoted) in zip(lines, rows, strict=False):
        if len(cells) != len(quoted) or any("\n" in cell or "\r" in cell for cell in quoted):
            report(f"{path}:{line}: quotes are read as text here, so that each line is a row.")
            return lines
    return rows if len(rows) == len(lines) else lines


def _is_data(header: list[str], below: list[Row], label: str, is_first: bool) -> bool:
    """Whether the row taken for the header only happens to hold the label's name as a value."""
    counting = list(map(str, range(len(header) + 1)))
    if is_first and header in (counting[:-1], counting[1:]):  # as pandas names columns
        return False
    places = [at for at, name in enumerate(header) if fold(name) == fold(label)]
    others = [name for name in header if fold(name) != fold(label)]
    recurs = any(cells[at : at + 1] == [header[at]] for at in places for _, cells in below)
    has_values = any(parse_numeral(name).readings or len(name.split()) > 5 for name in others)
    return bool(places) and recurs + label.isdecimal() + (has_values or not is_first) >= 2


def _json_cell(value: Any) -> str:
    is_missing = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if is_missing else label_text(value)


def _no_column(path: Path, name: str, names: list[str], advice: str) -> ValueError:
    shown = [repr(each[:40]) for each in names if each]
    if len(shown) > 40:
        shown[30:-10] = [f"... ({len(shown) - 40:,} more)"]
    listing = f"Its columns are {', '.join(shown)}." if shown else "It has none."
    return ValueError(f"{path} has no column {name!r}. {listing}{advice}")
