"""A table of text and numbers, with a sample in each row."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tann_pyg.data.archive import FilePath
from tann_pyg.data.wording import count
from tann_pyg.io.columns import Column, Record, typed_rows
from tann_pyg.io.entries import Entry, Omissions, Report, Stored
from tann_pyg.io.files import JSON_LINES, TABLES, existing, extension, is_program, read_text
from tann_pyg.io.grid import Grid, headed_grid, json_grid, numbered_grid
from tann_pyg.io.labels import as_classes, as_numbers
from tann_pyg.io.numerals import is_gap

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|index|row|#|unnamed: 0)|.*[a-z]I[dD]")
_COUNTER = re.compile(r"(.*[\W_])?(no|nr|num|number|idx|rownames)\.?", re.I)


class Layout(NamedTuple):
    """How a table was laid out, by which another one is read in the same way."""

    names: list[str]
    """Of all its columns, in order."""
    label: str | None = None
    header: bool = True
    separator: str | None = None


class Table(NamedTuple):
    rows: list[Record]
    """The inputs by their column's name: floats, text, and ``None`` for a gap."""
    labels: list[Any]
    lines: list[int]
    """Where each row starts in the file."""
    layout: Layout


def read_table(
    path: FilePath,
    label: str | int,
    *,
    header: bool = True,
    numeric: bool = False,
    ignore: Sequence[str | int] = (),
    text: Sequence[str | int] = (),
    encoding: str = "utf-8",
    report: Report | None = None,
) -> Table:
    """Read the labelled rows of a CSV, TSV or JSON Lines file.

    Args:
        label: The name of the labels' column, or without a header its number, from 1.
        header: Whether a row names the columns.
        numeric: Give the labels as floats, for regression. Otherwise they are text.
        ignore: Columns that are no input.
        text: Columns to keep as text, even if they hold numbers.
        encoding: That of the file.
        report: Called with a line for each row or column that is left out. By default these
            lines make one warning.

    Raises:
        ValueError: If a column is missing, a row is malformed or a number is unclear.
    """
    return read_stored_table(path, str(label), header, numeric, ignore, text, encoding, report)[0]


def read_stored_table(
    path: FilePath,
    label: str,
    header: bool,
    numeric: bool,
    ignore: Sequence[str | int],
    text: Sequence[str | int],
    encoding: str,
    report: Report | None,
) -> tuple[Table, Stored]:
    """What ``read_table`` gives, and where its rows lie among all those below the header."""
    omissions = Omissions(report, "row")
    grid = _read_grid(path, encoding, header, [label], label, None, omissions)
    positions = {line: position for position, (line, _) in enumerate(grid.rows)}
    target = grid.find(label)
    unused = {target, *(grid.find(str(name)) for name in ignore)}
    as_text = {grid.find(str(name)) for name in text}
    grid, labels = _labelled(_without_notes(grid, target, omissions), target, numeric, omissions)
    if not header and not numeric and labels.count(labels[0]) == 1 < len(labels) // 10:
        omissions.report(
            f"{path}:{grid.rows[0][0]}: only this row has the label {labels[0]!r:.40}. "
            "If it is a header, leave out --no-header."
        )

    columns = {}
    for at, (name, cells) in enumerate(zip(grid.names, grid.columns(), strict=True)):
        if at in unused or not (name or any(cells)):
            continue
        if at not in as_text and (cause := _why_no_input(name, cells, header, numeric)):
            omissions.report(f"{path}: column {name or at + 1!r} is no input: {cause}.")
        elif at not in as_text and all(map(is_program, cells)):
            raise ValueError(
                f"{path}: column {name!r} lists programs. To learn from them, leave out --label; "
                f"to learn from their names, pass --text {name!r}."
            )
        else:
            columns[name] = Column(grid.find(name), cells, str if at in as_text else None)
    if not columns:
        raise ValueError(f"{path} has no column to learn from beside the label {label!r}.")
    rows = typed_rows(grid, columns)
    layout = Layout(grid.names, grid.names[target], header, grid.separator)
    lines = [line for line, _ in grid.rows]
    stored = Stored([positions[line] for line in lines], len(positions))
    omissions.summarize(len(rows), stacklevel=3)
    return Table(rows, labels, lines, layout), stored


def read_table_for(
    model: Any,
    path: FilePath,
    label: str | int | None = None,
    *,
    header: bool | None = None,
    numeric: bool = False,
    encoding: str = "utf-8",
    report: Report | None = None,
) -> Table:
    """Read the columns that a fitted ``TableClassifier`` or ``TableRegressor`` takes.

    Each column has the type that it had in training. Without ``label`` every row is read, and
    ``labels`` is empty. ``header`` is by default as in the training table. The other arguments are
    those of ``read_table``.
    """
    columns: Mapping[str, type] = model.columns_
    layout = model.layout_ or Layout(list(columns))
    omissions, label = Omissions(report, "row"), None if label is None else str(label)
    header = layout.header if header is None else header
    wanted = [*columns] if label is None else [*columns, label]
    is_narrow = sum(bool(name) and name != layout.label for name in layout.names) == 1
    separator = (layout.separator or "\t") if is_narrow and label is None else None
    grid = _read_grid(path, encoding, header, wanted, label, separator, omissions)
    if not header:
        numbers, grid = grid.names, _name_as_in(layout, grid)
        if layout.header and label in numbers:
            label = grid.names[numbers.index(label)]
    places = {name: grid.find(name) for name in columns}
    labels: list[Any] = []
    if label is not None:
        if (target := grid.find(label)) in places.values():
            raise ValueError(f"Column {label!r} is an input of the model, so it is not the label.")
        grid, labels = _labelled(grid, target, numeric, omissions)
    _check_rows(grid)
    cells = grid.columns()
    rows = typed_rows(
        grid, {name: Column(at, cells[at], columns[name]) for name, at in places.items()}
    )
    omissions.summarize(len(rows), stacklevel=2)
    return Table(rows, labels, [line for line, _ in grid.rows], layout)


def _read_grid(
    path: FilePath,
    encoding: str,
    header: bool,
    wanted: list[str],
    label: str | None,
    separator: str | None,
    omissions: Omissions,
) -> Grid:
    file = existing(path)
    if file.is_dir() or is_program(file.name):
        kind = "a folder" if file.is_dir() else "a program"
        raise ValueError(f"{path} is {kind}, but a table is needed: a CSV, TSV or JSON Lines file.")
    text = read_text(file, encoding)
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    if extension(file) in JSON_LINES or (extension(file) not in TABLES and text[:2] == '{"'):
        if not header:
            raise ValueError(f"{path} is JSON Lines, to which --no-header does not apply.")
        return json_grid(file, text)
    if header:
        return headed_grid(file, text, wanted, label, omissions.report)
    return numbered_grid(file, text, separator, omissions.report)


def _name_as_in(layout: Layout, grid: Grid) -> Grid:
    """With no header, the columns stand as they did in training, with or without the label."""
    names = list(layout.names)
    while not names[-1]:
        names.pop()
    inputs = [name for name in names if name != layout.label]
    filled = max((at + 1 for _, row in grid.rows for at, cell in enumerate(row) if cell), default=0)
    width = len(grid.names)
    if width == len(inputs):
        return replace(grid, names=inputs)
    if filled <= len(layout.names) and width >= len(names):
        return replace(grid, names=names + [""] * (width - len(names)))
    raise ValueError(
        f"{grid.path} has {count(width, 'column')} and no header, so they must be those of the "
        f"training table: {len(names)} with the label, or {len(inputs)} without."
    )


def _check_rows(grid: Grid) -> None:
    if not grid.rows:
        raise ValueError(f"{grid.path} has a header, but no rows below it.")


def _without_notes(grid: Grid, target: int, omissions: Omissions) -> Grid:
    """A title or a footnote in the labels' column must not become a class."""
    times = Counter(cells[target] for _, cells in grid.rows)
    rows = []
    for line, cells in grid.rows:
        if cells[target] and times[cells[target]] == 1 and sum(map(bool, cells)) == 1:
            omissions.leave_out(f"{grid.path}:{line}: it holds nothing but {cells[target]!r:.40}")
        else:
            rows.append((line, cells))
    return replace(grid, rows=rows) if rows else grid


def _labelled(
    grid: Grid, target: int, numeric: bool, omissions: Omissions
) -> tuple[Grid, list[Any]]:
    """The rows that have a label, and their labels."""
    _check_rows(grid)
    grid.check_flat(target, "A label is one string or number.")
    rows, entries, unlabelled = [], [], []
    for line, cells in grid.rows:
        if cells[target] and not (numeric and is_gap(cells[target])):
            rows.append((line, cells))
            entries.append(Entry("", "", cells[target], f"{grid.path}:{line}"))
        else:
            unlabelled.append(line)
    if not rows:
        raise ValueError(f"{grid.path}: column {grid.names[target]!r} holds no labels.")
    for line in unlabelled:
        omissions.leave_out(f"{grid.path}:{line}: it has no label")
    labels = as_numbers(entries) if numeric else as_classes(entries, omissions)
    return replace(grid, rows=rows), labels


def _why_no_input(name: str, cells: Sequence[str], header: bool, numeric: bool) -> str | None:
    if not name:
        return "it has no name"
    if not any(cells):
        return "it is empty"
    if len(cells) > 1 and all(cell == cells[0] for cell in cells):
        return "it has one value"
    # Where rows are sorted by label, their numbers give the label away.
    if _IDENTIFIER.fullmatch(name) and len(set(cells)) == len(cells) > 1:
        return "it identifies the rows"
    if not numeric and (not header or _COUNTER.fullmatch(name)) and len(cells) >= 20:
        first = int(cells[0] == "1")
        if all(cell == str(number) for number, cell in enumerate(cells, first)):
            return "it counts the rows"
    return None
