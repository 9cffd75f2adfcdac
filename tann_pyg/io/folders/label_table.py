"""A CSV or TSV table of paths and labels."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tann_pyg.io.files import is_program, read_text
from tann_pyg.io.folders.formats import FORMATS, format_of
from tann_pyg.io.omissions import Entry
from tann_pyg.io.tables.csv_rows import SEPARATORS, Row, read_rows, too_many_cells

# In order of preference, where a header has several.
_PATH_NAMES = ("path", "filepath", "file", "filename")
_LABEL_NAMES = ("label", "labels", "class", "category", "target")


class _Columns(NamedTuple):
    path: int
    label: int
    width: int
    first_row: int


def table_entries(table: Path, encoding: str, beside_python: bool = False) -> list[Entry] | None:
    """The files that a table lists, in its order; ``None`` if the table is about something else.

    ``beside_python`` says that Python programs have labels already. A table of other files then
    needs a header to take their place.
    """
    text = read_text(table, encoding)
    if not text.strip():
        raise ValueError(f"{table} is empty. Fill it with paths and labels, or remove it.")
    readings = {separator: read_rows(table, text, separator) for separator in SEPARATORS}
    cells = {cell for rows in readings.values() for _, row in rows for cell in row}
    files = set(filter(is_program, cells))
    if files or not beside_python:
        files |= {cell for cell in cells - files if _names_a_sample(table.parent, cell, encoding)}
    for find in (_named_columns, _two_columns):
        for separator, rows in readings.items():
            if columns := find(table, rows, files.__contains__):
                rows = read_rows(table, text, separator, strict=True)
                if len(rows) == columns.first_row:
                    raise ValueError(f"{table} has a header, but no rows below it.")
                return list(_entries(table, rows[columns.first_row :], columns, encoding))
    if files:
        raise ValueError(
            f"{table} lists files, but it is not clear which column holds their labels. "
            "Give it a header with the columns 'path' and 'label'."
        )
    return None


def _names_a_sample(folder: Path, cell: str, encoding: str) -> bool:
    """The extension alone would also match a word such as Node.js."""
    if os.path.splitext(cell)[1].lower() not in (*FORMATS, ".txt") or "\0" in cell:
        return False
    file = _locate(folder, cell)
    return os.path.isfile(file) and format_of(file, encoding) is not None


def _named_columns(table: Path, rows: list[Row], is_file: Callable[[str], bool]) -> _Columns | None:
    """The columns by their header, which may stand below a title."""
    for number, (line, row) in enumerate(rows):
        if any(map(is_file, row)):
            break
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
        path = next((name for name in _PATH_NAMES if name in names), None)
        label = next((name for name in _LABEL_NAMES if name in names), None)
        if path and label:
            for name in (path, label):
                if names.count(name) > 1:
                    raise ValueError(f"{table}:{line}: two columns are named {name!r}. Keep one.")
            return _Columns(names.index(path), names.index(label), len(row), number + 1)
    return None


def _two_columns(table: Path, rows: list[Row], is_file: Callable[[str], bool]) -> _Columns | None:
    """Paths and one other column need no names."""
    listing = [number for number, (_, row) in enumerate(rows) if any(map(is_file, row))]
    cells = [(at, cell) for number in listing for at, cell in enumerate(rows[number][1]) if cell]
    filled = {at for at, _ in cells}
    if len(filled) != 2:
        return None
    [(path, _)] = Counter(at for at, cell in cells if is_file(cell)).most_common(1)
    [label] = filled - {path}
    return _Columns(path, label, max(filled) + 1, listing[0])


def _entries(table: Path, rows: list[Row], columns: _Columns, encoding: str) -> Iterator[Entry]:
    home = os.path.realpath(table.parent)
    seen: dict[Path, tuple[int, str]] = {}
    for line, row in rows:
        place = f"{table}:{line}"
        row = row + [""] * (columns.width - len(row))
        name, label = row[columns.path], row[columns.label]
        if any(row[columns.width :]):
            raise too_many_cells(place)
        if not name or not set(name).isdisjoint("\0\r\n"):
            raise ValueError(f"{place}: {name!r:.60} is not a path. Correct or remove this row.")
        file = _locate(table.parent, name)
        real = Path(os.path.realpath(file))
        if not real.is_relative_to(home):
            raise ValueError(
                f"{place}: {name} lies outside the table's folder. Move the table to a folder "
                "that holds all its files, and give their paths from there."
            )
        first_line, first_label = seen.setdefault(real, (line, label))
        if label != first_label:
            raise ValueError(
                f"{place}: {name} has the label {label!r} here, but {first_label!r} on line "
                f"{first_line}. Keep one of the rows."
            )
        format = format_of(file, encoding, is_named=True)
        yield Entry(str(file), file, label, place, format, is_repeat=line != first_line)


def _locate(folder: Path, name: str) -> Path:
    """macOS writes an accent in a file's name as a character of its own; spreadsheets do not."""
    name = name.replace("\\", "/")
    if name.isascii():
        return folder / name
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    # Names on disk are mostly UTF-8, even under a locale that cannot spell them.
    on_disk = [os.fsdecode(each.encode(errors="surrogatepass")) for each in spellings]
    found = (each for each in spellings + on_disk if os.path.exists(folder / each))
    return folder / next(found, on_disk[0])
