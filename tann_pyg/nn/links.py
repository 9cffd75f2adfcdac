"""What a cell sees of the edges in one step."""

from typing import NamedTuple

from torch import Tensor

from tann_pyg.nn.ops import Runs
from tann_pyg.utils.arrays import Array


class Links(NamedTuple):
    """The ``E`` edges into the ``n`` nodes of one step. Each of these nodes has at least one."""

    runs: Runs
    """The edges, in a run for each node."""
    position: Tensor
    """``[E]``, the child's place among its siblings."""
    attr: Tensor | None = None
    """The rows of ``edge_attr``."""
    sibling_index: Tensor | None = None
    """``[2, S]``, A_c among these edges, without its diagonal; ``None`` where there is none."""
    sibling_attr: Tensor | None = None
    """The rows of ``sibling_attr``."""
    mask: Tensor | None = None
    """``[E]``, an explainer's edge mask. The layer applies it."""

    @property
    def target(self) -> Tensor:
        """``[E]``, ascending, the node, among the ``n``, that each edge leads to."""
        return self.runs.run

    @property
    def size(self) -> int:
        """``n``."""
        return self.runs.starts.size(0)

    def lift(self, rows: Tensor) -> Tensor:
        """From a row for each of the ``n`` nodes to a row for each edge into them."""
        return self.runs.spread(rows)


class Edges(NamedTuple):
    """Everything about a graph's child edges, in the caller's order."""

    position: Array
    attr: Tensor | None
    siblings: Array | None
    sibling_attr: Tensor | None
    mask: Tensor | None
