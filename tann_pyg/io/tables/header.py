"""A file of separated text or JSON Lines as named columns of text."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tann_pyg.io.files import extension
from tann_pyg.io.folders.jsonl import jsonl_records
from tann_pyg.io.labels import label_text
from tann_pyg.io.omissions import Report
from tann_pyg.io.tables.csv_rows import SEPARATORS, Row, read_rows, too_many_cells
from tann_pyg.io.tables.numbers import parse_numeral
from tann_pyg.utils.text import count, fold

_ONE_COLUMN = "\x1f"  # a separator that text does not hold
_SAMPLE = 100  # rows in which the separator and the header are looked for
_FREE_CELLS = 10**7
_NO_HEADER = (
    "If the table has no header, pass --no-header (header=False in Python); "
    "its columns are then 1, 2, ..."
)


@dataclass
class Grid:
    path: Path
    names: list[str]
    rows: list[Row]
    """Each has a cell for every name."""
    separator: str | None = None
    advice: str = ""
    """What to try if a column is not found."""
    nested: dict[int, int] = field(default_factory=dict)
    """For a column that holds a JSON list or object, the first line where it does."""

    @property
    def is_json(self) -> bool:
        return self.separator is None

    def find(self, name: str) -> int:
        """The column of this name. Letter case counts only where two names differ in it alone."""
        alike = self._places[fold(name)]
        found = [at for at in alike if self.names[at] == name] or alike
        if len(found) > 1:
            raise ValueError(f"{self.path}: two columns are named {name!r}. Rename one.")
        if not found:
            problem = f"{self.path} has no column {name!r}."
            raise ValueError(f"{problem} {_listing(self.names)} {self.advice}".strip())
        return found[0]

    def columns(self) -> list[Sequence[str]]:
        return list(zip(*(cells for _, cells in self.rows), strict=True))

    def check_flat(self, at: int, advice: str) -> None:
        if at in self.nested:
            place = f"{self.path}:{self.nested[at]}"
            raise ValueError(f"{place}: {self.names[at]!r} holds a list or an object. {advice}")

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, name in enumerate(self.names):
            places[fold(name)].append(at)
        return places


def json_grid(path: Path, text: str) -> Grid:
    """A column for each key. A record that lacks the key has an empty cell there."""
    form = 'Each line must be one object, such as {"text": "Hello", "size": 2, "label": "a"}.'
    records = list(jsonl_records(path, text, form))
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


def headed_grid(
    path: Path, text: str, wanted: Sequence[str], label: str | None, report: Report
) -> Grid:
    """The rows below the header: the first row that holds most of the ``wanted`` names."""
    samples, names = _samples(path, text), set(map(fold, wanted))
    least = 1 if label is None else 2  # a title that is the label's name is no header
    candidates = [
        (len(names.intersection(map(fold, cells))), -line, len(cells), separator, above)
        for separator, rows in samples.items()
        for above, (line, cells) in enumerate(rows)
        if sum(map(bool, cells)) >= least
    ]
    matches, start, width, separator, above = max(candidates, default=(0, 0, 0, "", 0))
    if not matches:
        late = f"A header must stand in the first {_SAMPLE} rows. " * (text.count("\n") > _SAMPLE)
        usual = max(samples.values(), key=_regularity)
        fullest = max((row for _, row in usual), key=lambda row: sum(map(bool, row)), default=[])
        return Grid(path, fullest, [], advice=late + _NO_HEADER)

    separator, start = _ONE_COLUMN if width == 1 else separator, -start
    rows = [row for row in _all_rows(path, text, separator, start, report) if row[0] >= start]
    header = rows[0][1]
    # Files that were joined end to end repeat their header.
    below = [row for row in rows[1:] if row[1] != header or width == 1]
    if label is not None and _is_data(header, below, label, is_first=not above):
        raise ValueError(
            f"{path} has no column {label!r}: on line {start} that is a value. {_NO_HEADER}"
        )
    if above:
        report(f"{path}: passed over {count(above, 'row')} above the header on line {start}.")
    least = max(at + 1 for at, name in enumerate(header) if name)
    header = header[: max([least, *(len(cells) for _, cells in below)])]
    _check_size(path, text, len(below), len(header))
    below = _even(path, below, least, len(header), "the header")
    return Grid(path, header, below, separator, _NO_HEADER)


def numbered_grid(path: Path, text: str, separator: str | None, report: Report) -> Grid:
    """A table with no header. With ``separator``, it has that one or else a single column."""
    samples = _samples(path, text)
    if separator is None:
        separator = max(samples, key=lambda each: _regularity(samples[each]))
        separator = separator if _regularity(samples[separator]) else _ONE_COLUMN
    elif _regularity(samples.get(separator, [])) <= 0.5:
        separator = "\t" if _regularity(samples["\t"]) == 1 else _ONE_COLUMN
    rows = _all_rows(path, text, separator, 1, report)
    if not rows:
        return Grid(path, [], [])
    width = _usual_width(rows)
    rows = _even(path, rows, width, width, "the others")
    return Grid(path, [str(at + 1) for at in range(width)], rows, separator)


def _check_size(path: Path, text: str, rows: int, width: int) -> None:
    """Gaps that the file does not spell out still take memory."""
    if rows * width > max(_FREE_CELLS, 10 * len(text)):
        raise ValueError(
            f"{path} has {rows:,} rows and {width:,} columns, nearly all of them empty. Remove "
            "the unused columns or, if keys are words, join each record's into one text."
        )


def _samples(path: Path, text: str) -> dict[str, list[Row]]:
    return {each: read_rows(path, text, each, limit=_SAMPLE) for each in SEPARATORS}


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0]


def _regularity(rows: list[Row]) -> float:
    """The share of rows that have the usual number of cells, if that is more than one."""
    if not rows or (width := _usual_width(rows)) == 1:
        return 0
    return sum(len(cells) == width for _, cells in rows) / len(rows)


def _all_rows(path: Path, text: str, separator: str, start: int, report: Report) -> list[Row]:
    """Tab-separated text often has no quoting: a quote there must not join or break its rows."""
    if separator not in ("\t", _ONE_COLUMN):
        return read_rows(path, text, separator, strict=True)
    lines = read_rows(path, text, separator, quotes=False)
    is_regular = len({len(cells) for line, cells in lines if line >= start}) == 1
    try:
        rows = read_rows(path, text, separator, strict=True)
    except ValueError:
        if is_regular:
            return lines
        raise
    if separator == _ONE_COLUMN and extension(path) == ".csv":
        return rows
    if is_regular:
        for (line, cells), (_, quoted) in zip(lines, rows, strict=False):
            if len(cells) != len(quoted) or any("\n" in cell or "\r" in cell for cell in quoted):
                report(f"{path}:{line}: quotes are read as text here, so that each line is a row.")
                return lines
        return rows if len(rows) == len(lines) else lines
    return rows


def _even(path: Path, rows: list[Row], least: int, width: int, than: str) -> list[Row]:
    for line, cells in rows:
        if any(cells[width:]):
            raise too_many_cells(f"{path}:{line}", than)
        if len(cells) < least:
            raise ValueError(
                f"{path}:{line}: this row, {_shorten(cells[0])!r}, has fewer cells than {than}: "
                f"{len(cells)}, not {least}. Complete it or remove it."
            )
        cells[width:] = [""] * (width - len(cells))
    return rows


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
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return json.dumps(value) if isinstance(value, list | dict) else label_text(value)


def _listing(names: list[str]) -> str:
    shown = [repr(_shorten(name)) for name in names if name]
    if len(shown) > 40:
        shown[30:-10] = [f"... ({len(shown) - 40:,} more)"]
    return f"Its columns are {', '.join(shown)}." if shown else "It has none."


def _shorten(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:37]}..."
