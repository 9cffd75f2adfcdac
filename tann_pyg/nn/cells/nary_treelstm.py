"""The N-ary Tree-LSTM, for trees of fixed arity. The Child-Sum one is in ``updates.py``."""

from typing import Any

import torch
from torch import Tensor

from tann_pyg.nn.cells.cell import Cell, Dimensions
from tann_pyg.nn.cells.mixes import weighted
from tann_pyg.nn.cells.updates import TreeLSTMUpdate
from tann_pyg.nn.links import Edges, Links


class NaryTreeLSTMUpdate(TreeLSTMUpdate):
    r"""Tai et al. (2015), section 3.2: each gate has its own matrix for each position.

    .. math::
        i, o, u = W x + \sum_l U_l h_l, \quad f_k = W_f x + \sum_l U_{f,kl} h_l
    """

    def message(self, state: Tensor, projected: tuple[Tensor, Tensor], links: Links) -> Tensor:
        return state

    def recall(self, projected: tuple[Tensor, Tensor], summary: Tensor) -> tuple[Tensor, ...]:
        h, c = summary.chunk(2, dim=2)
        forget = projected[1][:, None] + self.forget_from_child(h.flatten(1)).view_as(c)
        return h.flatten(1), (forget.sigmoid() * c).sum(dim=1)


class NaryTreeLSTMCell(Cell):
    """Puts each child into the slot of its position. A missing child is a state of zeros."""

    def __init__(self, arity: int = 2) -> None:
        super().__init__()
        if arity < 1:
            raise ValueError(f"arity must be at least 1, not {arity}.")
        self.arity = arity

    def build(self, dimensions: Dimensions, aggr: Any, aggr_kwargs: dict[str, Any] | None) -> None:
        if aggr is not None:
            raise ValueError("nary_treelstm keeps its children apart, so it takes no aggr.")
        self._recipe = ("gcn", NaryTreeLSTMUpdate(*dimensions[:2], self.arity))
        super().build(dimensions, aggr, aggr_kwargs)

    def aggregate(self, message: Tensor, links: Links) -> Tensor:
        """``[n, arity, state]``. Going down, a node averages this over its parents."""
        slots = links.position[:, None] == torch.arange(self.arity, device=message.device)
        how = "mean" if self.dimensions.downward else "sum"
        total = links.runs.reduce(weighted(slots.to(message.dtype), message), how)
        return total.view(links.size, self.arity, -1)

    def check(self, edges: Edges) -> None:
        super().check(edges)
        if edges.position.min(initial=0) < 0:
            raise ValueError("position must not be negative, since it names a child's slot.")
        if (last := edges.position.max(initial=0)) >= self.arity:
            raise ValueError(
                f"A node has {last + 1} children, but the cell has arity={self.arity}. "
                "Raise arity, or choose cell='treelstm'."
            )
