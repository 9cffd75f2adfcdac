"""Association cells: what one node computes from its input and its children."""

from tann_pyg.nn.cells.catalog import CELLS, make_cell
from tann_pyg.nn.cells.cell import Cell, Dimensions
from tann_pyg.nn.cells.updates import Projection
from tann_pyg.nn.links import Links

__all__ = ["CELLS", "Cell", "Dimensions", "Links", "Projection", "make_cell"]
