"""The form in which the kernel reads a program and its tasks."""

import numpy as np

from tann_pyg.nn.sweep.native.operations import NAMES

OPERATIONS = [*NAMES, "product", "outer_products"]
PRODUCT = OPERATIONS.index("product")
PHASES = 3
"""Before the levels of a tile, for each level, and after them."""
SCRATCHES = 4
"""The first buffers hold a tile's passing values, one for each of the first spaces."""
PACKED, TOTALS, CONSTANTS, INDICES = range(SCRATCHES, SCRATCHES + 4)
"""Then come the packed weights, the sums over rows, the constants, which start with zeros, and
each ``Index``."""


def _record(fields: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in fields.split()], align=True)


# An instruction runs over the rows that a task's nodes have in its space.
INSTRUCTION = _record("operation space width depth")
# Its target and three sources. `offset`, `stride` and `step` are bytes: to the first column, from
# row to row, and from column to column. In a scratch, a value starts at `slot` times the scratch's
# rows. `index` is the buffer that says which row to take, or 0.
OPERAND = _record("buffer slot offset stride step index")
# A panel of weights to pack, and its place among the packed ones.
PACKING = _record("buffer offset stride step depth width place")
# Some phases of one kind of step, on the nodes from `first` up to `last`. The rows of the node
# `origin` come first in the scratches. All threads finish a stage before any starts the next.
TASK = _record("kind first_phase last_phase first last origin thread stage")
