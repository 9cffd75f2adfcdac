"""A table of text and numbers, with a sample in each row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tann_pyg.data.leaks import find_leaking_columns
from tann_pyg.io.files import is_program
from tann_pyg.io.labels import as_classes
from tann_pyg.io.omissions import Omissions, Report, Stored
from tann_pyg.io.tables.columns import typed_columns
from tann_pyg.io.tables.grid import Grid, read_grid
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
    grid = read_grid(path, encoding, omissions.report, [label] if header else None, label)
    positions = {line: position for position, (line, _) in enumerate(grid.rows)}
    [label], ignored, as_text, kept = (
        [grid.names[grid.find(str(name))] for name in names]
        for names in ([label], ignore, text, [*keep, *text])
    )
    grid = _labelled(grid, label, numeric, omissions, has_notes=True)
    labels = grid.column(label)
    if not (header or numeric) and labels.count(labels[0]) == 1 < len(labels) // 10:
        omissions.report(
            f"{path}:{grid.rows[0][0]}: only this row has the label {labels[0]!r:.40}. "
            "If it is a header, leave out --no-header."
        )

    inputs, causes = {}, dict[str | int, str]()
    for number, (name, cells) in enumerate(zip(grid.names, grid.columns, strict=True), 1):
        if name == label or name in ignored or not (name or any(cells)):
            continue
        if not name:
            causes[number] = "it has no name"
        elif name not in as_text and (not any(cells) or 1 < cells.count(cells[0]) == len(cells)):
            causes[name] = "it has one value" if cells[0] else "it is empty"
        elif name not in as_text and all(map(is_program, cells)):
            raise ValueError(
                f"{path}: column {name!r} lists programs. To learn from them, leave out --label; "
                f"to learn from their names, pass --text {name!r}."
            )
        else:
            inputs[name] = grid.columns[grid.find(name)]
    # The cells show a leak before any of them is refused as an unclear number.
    leaks = find_leaking_columns(inputs, labels, kept)
    causes |= {name: f"{cause}. To use it, pass --keep {name!r}" for name, cause in leaks.items()}
    for each, cause in causes.items():
        omissions.report(f"{path}: column {each!r} is no input: {cause}.")
    if not (kinds := {n: str if n in as_text else None for n in inputs if n not in leaks}):
        raise ValueError(
            f"{path} has no column to learn from beside the label {label!r}."
            + "".join(f" Column {name!r} is no input: {causes[name]}." for name in leaks)
        )
    layout = Layout(grid.names, label, header, grid.separator, keep=kept)
    table = _table(grid, kinds, label, numeric, layout, omissions)
    omissions.summarize(len(table.rows))
    return table, Stored([positions[line] for line in table.lines], len(positions))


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
    grid = read_grid(path, encoding, omissions.report, wanted if header else None, label, separator)
    if not header:
        numbers, grid = grid.names, _name_as_in(layout, grid)
        if layout.header and label in numbers:
            label = grid.names[numbers.index(label)]
    places = list(map(grid.find, columns))
    if label is not None:
        if grid.find(label) in places:
            raise ValueError(f"Column {label!r} is an input of the model, so it is not the label.")
        grid = _labelled(grid, label, numeric, omissions, has_notes=False)
    table = _table(grid, columns, label, numeric, layout, omissions)
    omissions.summarize(len(table.rows))
    return table._replace(layout=layout)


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


def _labelled(grid: Grid, label: str, numeric: bool, omissions: Omissions, has_notes: bool) -> Grid:
    """The rows that have a label. A title or a footnote in its column must not become a class."""
    rows, at = [], grid.find(label)
    times = Counter(cells[at] for _, cells in grid.rows)
    gaps = {cell for cell in times if is_gap(cell, numeric)}
    if len(gaps) == len(times):
        raise ValueError(f"{grid.path}: column {label!r} holds no labels.")
    for line, cells in grid.rows:
        if (cell := cells[at]) in gaps:
            omissions.leave_out(f"{grid.path}:{line}: it has no label{cell and f', only {cell!r}'}")
        elif has_notes and times[cell] == 1 and sum(map(bool, cells)) == 1:
            omissions.leave_out(f"{grid.path}:{line}: it holds nothing but {cell!r:.40}")
        else:
            rows.append((line, cells))
    if not rows:
        raise ValueError(f"{grid.path} has no column to learn from beside the label {label!r}.")
    return replace(grid, rows=rows)


def _table(
    grid: Grid,
    kinds: Mapping[str, type | None],
    label: str | None,
    numeric: bool,
    layout: Layout,
    omissions: Omissions,
) -> Table:
    """The inputs of these ``kinds``, and the labels. A numeric label is read as an input is."""
    fitted = {name: Notation(*notation) for name, notation in layout.notations.items()}
    if label is not None and numeric:
        kinds = {**kinds, label: float}
        fitted |= {label: fitted[layout.label]} if layout.label in fitted else {}
    values, notations = typed_columns(grid, kinds, fitted)
    labels, lines = [], [line for line, _ in grid.rows]
    if label is not None and numeric:
        labels = values.pop(label)
    elif label is not None:
        places = [f"{grid.path}:{line}" for line in lines]
        labels = as_classes(grid.column(label), places, omissions.report)
    rows = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    plain = {name: tuple(notation) for name, notation in notations.items()}
    return Table(rows, labels, lines, layout._replace(notations=plain))
