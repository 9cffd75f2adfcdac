"""One call of a layer, checked and planned, as either sweep takes it."""

from typing import Any, NamedTuple, Self

from torch import Tensor

from tann_pyg.data.schedule import Plan
from tann_pyg.nn.links import Edges
from tann_pyg.utils.arrays import Array


class Call(NamedTuple):
    """Every index in it is in range."""

    plan: Plan
    edges: Edges
    x: Tensor
    x_rows: Array
    """For each row of the plan, its row of ``x``."""
    out_rows: Array
    """For each row of the result, its row of the plan."""
    is_table: bool
    """Whether many nodes share rows of ``x``, which are then projected once. Else none do."""

    def named_tensors(self) -> list[tuple[str, Tensor | None]]:
        edges = self.edges
        return [("x", self.x), ("edge_attr", edges.attr), ("sibling_attr", edges.sibling_attr)]

    def with_tensors(self, x: Any, attr: Tensor | None, sibling_attr: Tensor | None) -> Self:
        return self._replace(x=x, edges=self.edges._replace(attr=attr, sibling_attr=sibling_attr))
