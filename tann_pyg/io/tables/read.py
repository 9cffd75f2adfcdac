"""A table of text and numbers, with a sample in each row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tann_pyg.data.leaks import find_leaking_columns
from tann_pyg.io.files import JSON_LINES, TABLES, existing, extension, is_program, read_text
from tann_pyg.io.labels import as_classes
from tann_pyg.io.omissions import Entry, Omissions, Report, Stored
from tann_pyg.io.tables.columns import Column, typed_columns
from tann_pyg.io.tables.header import Grid, headed_grid, json_grid, numbered_grid
from tann_pyg.io.tables.numbers import Notation, is_gap
from tann_pyg.utils.archive import FilePath
from tann_pyg.utils.text import count

Record = dict[str, float | str | None]


class Layout(NamedTuple):
    """How a table was laid out, by which another one is read in the same way."""

    names: list[str]
    """Of all its columns, in order."""
    label: str | None = None
    header: bool = True
    separator: str | None = None
    notations: Mapping[str, tuple[Any, ...]] = {}
    """For each column of numbers, the label's too, its ``Notation`` as a plain tuple."""
    keep: Sequence[str] = ()
    """The columns that the user listed, which are never taken for leaks."""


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
    keep: Sequence[str | int] = (),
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
        keep: Columns that are inputs even if they repeat the label or number the rows, as those
            of ``text`` are.
        encoding: That of the file.
        report: Called with a line for each row or column that is left out. By default these
            lines make one warning.

    Raises:
        ValueError: If a column is missing, a row is malformed or a number is unclear.
    """
    options = (header, numeric, ignore, text, keep, encoding, report)
    return read_stored_table(path, str(label), *options)[0]


def read_stored_table(
    path: FilePath,
    label: str,
    header: bool,
    numeric: bool,
    ignore: Sequence[str | int],
    text: Sequence[str | int],
    keep: Sequence[str | int],
    encoding: str,
    report: Report | None,
) -> tuple[Table, Stored]:
    """What ``read_table`` gives, and where its rows lie among all those below the header."""
    omissions = Omissions(report, "row")
    grid = _read_grid(path, encoding, header, [label], label, None, omissions)
    positions = {line: position for position, (line, _) in enumerate(grid.rows)}
    target = grid.find(label)
    label = grid.names[target]
    ignored, as_text, kept = (
        [grid.names[grid.find(str(name))] for name in names] for names in (ignore, text, keep)
    )
    grid = _labelled(_without_notes(grid, target, omissions), target, numeric, omissions)
    cells = grid.columns()
    if (
        not header
        and not numeric
        and cells[target].count(cells[target][0]) == 1 < len(grid.rows) // 10
    ):
        omissions.report(
            f"{path}:{grid.rows[0][0]}: only this row has the label {cells[target][0]!r:.40}. "
            "If it is a header, leave out --no-header."
        )

    columns, causes = {}, dict[str | int, str]()
    for at, (name, own) in enumerate(zip(grid.names, cells, strict=True)):
        if at == target or name in ignored or not (name or any(own)):
            continue
        if not name:
            causes[at + 1] = "it has no name"
        elif name not in as_text and (not any(own) or 1 < own.count(own[0]) == len(own)):
            causes[name] = "it has one value" if own[0] else "it is empty"
        elif name not in as_text and all(map(is_program, own)):
            raise ValueError(
                f"{path}: column {name!r} lists programs. To learn from them, leave out --label; "
                f"to learn from their names, pass --text {name!r}."
            )
        else:
            columns[name] = Column(grid.find(name), own, str if name in as_text else None)
    # The cells show a leak before any of them is refused as an unclear number.
    leaks = find_leaking_columns(
        {name: columns[name].cells for name in columns}, cells[target], kept + as_text
    )
    causes |= {name: f"{cause}. To use it, pass --keep {name!r}" for name, cause in leaks.items()}
    for each, cause in causes.items():
        omissions.report(f"{path}: column {each!r} is no input: {cause}.")
    if not (columns := {name: columns[name] for name in columns if name not in leaks}):
        raise ValueError(
            f"{path} has no column to learn from beside the label {label!r}."
            + "".join(f" Column {name!r} is no input: {causes[name]}." for name in leaks)
        )
    rows, labels, notations = _typed(grid, columns, target, numeric, {}, omissions)
    layout = Layout(grid.names, label, header, grid.separator, notations, kept + as_text)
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

    Each column has the type and the notation that it had in training. Without ``label`` every row
    is read, and ``labels`` is empty. ``header`` is by default as in the training table. The other
    arguments are those of ``read_table``.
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
    target = None
    if label is not None:
        if (target := grid.find(label)) in places.values():
            raise ValueError(f"Column {label!r} is an input of the model, so it is not the label.")
        grid = _labelled(grid, target, numeric, omissions)
    _check_rows(grid)
    cells = grid.columns()
    inputs = {name: Column(at, cells[at], columns[name]) for name, at in places.items()}
    fitted = {name: Notation(*notation) for name, notation in layout.notations.items()}
    if target is not None and layout.label in fitted:
        fitted[grid.names[target]] = fitted[layout.label]
    rows, labels, _ = _typed(grid, inputs, target, numeric, fitted, omissions)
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


def _labelled(grid: Grid, target: int, numeric: bool, omissions: Omissions) -> Grid:
    """The rows that have a label."""
    _check_rows(grid)
    grid.check_flat(target, "A label is one string or number.")
    gaps = {cell for cell in {cells[target] for _, cells in grid.rows} if is_gap(cell, numeric)}
    if not (rows := [row for row in grid.rows if row[1][target] not in gaps]):
        raise ValueError(f"{grid.path}: column {grid.names[target]!r} holds no labels.")
    for line, cells in grid.rows:
        if (cell := cells[target]) in gaps:
            omissions.leave_out(f"{grid.path}:{line}: it has no label{cell and f', only {cell!r}'}")
    return replace(grid, rows=rows)


def _typed(
    grid: Grid,
    inputs: Mapping[str, Column],
    target: int | None,
    numeric: bool,
    fitted: Mapping[str, Notation],
    omissions: Omissions,
) -> tuple[list[Record], list[Any], dict[str, tuple[Any, ...]]]:
    """The rows, their labels and the notations. A numeric label is read as an input is."""
    columns, labels = dict(inputs), list[Any]()
    if target is not None and numeric:
        columns[grid.names[target]] = Column(target, [row[target] for _, row in grid.rows], float)
    values, notations = typed_columns(grid, columns, fitted)
    if target is not None and numeric:
        labels = values.pop(grid.names[target])
    elif target is not None:
        entries = [Entry("", "", row[target], f"{grid.path}:{line}") for line, row in grid.rows]
        labels = as_classes(entries, omissions)
    rows = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    return rows, labels, {name: tuple(notation) for name, notation in notations.items()}
