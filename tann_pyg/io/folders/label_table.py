"""A CSV or TSV table of paths and labels."""

import os
import re
import unicodedata
from functools import cache
from pathlib import Path
from statistics import mode

from tann_pyg.io.files import is_program, read_text
from tann_pyg.io.folders.formats import FORMATS, format_of
from tann_pyg.io.omissions import Entry
from tann_pyg.io.tables.csv_rows import Row, find_header, padded, read_rows

# The names of the two columns, in order of preference where a header has several.
_NAMES = (
    ("path", "filepath", "file", "filename"),
    ("label", "labels", "class", "category", "target"),
)


def table_entries(table: Path, encoding: str, beside_python: bool = False) -> list[Entry] | None:
    """The files that a table lists, in its order; ``None`` if the table is about something else.

    ``beside_python`` says that Python programs have labels already. A table of other files then
    needs a header to take their place.
    """
    text = read_text(table, encoding)
    if not text.strip():
        raise ValueError(f"{table} is empty. Fill it with paths and labels, or remove it.")

    @cache
    def is_file(cell: str) -> bool:
        return is_program(cell) or (not beside_python and _is_sample(table, cell, encoding))

    header = find_header(table, text, lambda cells: all(_named(cells)))
    if not (start := header or find_header(table, text, lambda row: any(map(is_file, row)))):
        return None
    rows = [row for row in read_rows(table, text, start[0]) if row[0] >= start[1]]
    if header:
        line, names = rows.pop(0)
        for first, *others in (found := _named(names)):
            if others:
                raise ValueError(f"{table}:{line}: two columns are named {names[first]!r}.")
        if not rows:
            raise ValueError(f"{table} has a header, but no rows below it.")
        return _entries(table, padded(table, rows, 0, len(names)), found[0][0], found[1][0])
    # Paths and one other column need no names.
    listing = [cells for _, cells in rows if any(map(is_file, cells))]
    filled = {at for cells in listing for at, cell in enumerate(cells) if cell}
    if len(filled) != 2:
        raise ValueError(
            f"{table} lists files, but it is not clear which column holds their labels. "
            "Give it a header with the columns 'path' and 'label'."
        )
    path = mode(at for cells in listing for at, cell in enumerate(cells) if is_file(cell))
    return _entries(table, padded(table, rows, 0, max(filled) + 1), path, *filled - {path})


def _is_sample(table: Path, cell: str, encoding: str) -> bool:
    """The extension alone would also match a word such as Node.js."""
    if os.path.splitext(cell)[1].lower() not in (*FORMATS, ".txt") or "\0" in cell:
        return False
    file = _locate(table.parent, cell)
    return os.path.isfile(file) and format_of(file, encoding) is not None


def _named(cells: list[str]) -> list[list[int]]:
    """For the paths and for the labels, the columns that have the preferred name."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    chosen = (next((name for name in known if name in names), None) for known in _NAMES)
    return [[at for at, name in enumerate(names) if name == each] for each in chosen]


def _entries(table: Path, rows: list[Row], path_column: int, label_column: int) -> list[Entry]:
    home, entries = os.path.realpath(table.parent), []
    seen: dict[Path, tuple[int, str]] = {}
    for line, cells in rows:
        place, name, label = f"{table}:{line}", cells[path_column], cells[label_column]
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
        entries.append(Entry(str(file), file, label, place, is_repeat=line != first_line))
    return entries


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
