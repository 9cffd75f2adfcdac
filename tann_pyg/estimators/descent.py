"""The optimiser of a first layer that reads sparse samples."""

from collections.abc import Callable
from typing import Any

import torch

_MEMORY = 0.99


class SteadyDescent(torch.optim.Optimizer):
    """Descent on a sparse gradient, in steps whose usual length is ``lr``.

    Adam would move a word that was seen once as far as a common one, and so learn it by heart.
    This keeps the gradient's proportions, and needs no state per weight. ``l2`` is as in
    ``RowAdam``.
    """

    def __init__(self, params: Any, lr: float, l2: float) -> None:
        super().__init__(params, {"lr": lr, "l2": l2})
        self._square = self._weight = 0.0

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        [group] = self.param_groups
        [table] = group["params"]
        rows, grad = table.grad._indices()[0], table.grad._values()
        if group["l2"]:
            grad.add_(table.data.index_select(0, rows), alpha=group["l2"])
        self._square = _MEMORY * self._square + float(grad.view(-1) @ grad.view(-1))
        self._weight = _MEMORY * self._weight + 1
        if self._square:
            table.data.index_add_(
                0, rows, grad.mul_(-group["lr"] * (self._weight / self._square) ** 0.5)
            )
