"""The built-in cells, by name."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tann_pyg.nn.cells.cell import Cell
from tann_pyg.nn.cells.nary_treelstm import NaryTreeLSTMCell
from tann_pyg.nn.cells.per_depth import LevelCell

CELLS: dict[str, Callable[..., Cell]] = {
    "ran": lambda: Cell("gcn", "rnn"),
    "raan": lambda: Cell("gat", "rnn"),
    "lan": partial(LevelCell, "gcn"),
    "laan": partial(LevelCell, "gat"),
    "gau": lambda: Cell("gcn", "gru"),
    "gaau": lambda: Cell("gat", "gru"),
    "egnn_c": lambda: Cell("egnn_c", "gru"),
    "egnn_a": lambda: Cell("egnn_a", "gru"),
    "treelstm": lambda: Cell("gcn", "treelstm"),
    "nary_treelstm": NaryTreeLSTMCell,
    "dagnn": lambda: Cell("gcn", "dagnn"),
}


def make_cell(cell: str | Cell, **options: Any) -> Cell:
    """The built-in cell of that name, or ``cell`` itself."""
    if not isinstance(cell, Cell) and not (isinstance(cell, str) and cell in CELLS):
        raise ValueError(
            f"Unknown cell {cell!r}. Choose one of {', '.join(CELLS)}, or pass a Cell; "
            "Cell(conv) wraps a PyG convolution."
        )
    known = [] if isinstance(cell, Cell) else inspect.signature(CELLS[cell]).parameters
    if unknown := [name for name in options if name not in known]:
        name = cell if isinstance(cell, str) else type(cell).__name__
        raise TypeError(f"Neither the layer nor the cell {name!r} takes {', '.join(unknown)}.")
    return cell if isinstance(cell, Cell) else CELLS[cell](**options)
