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
        self._square: Any = 0.0
        self._weight = 0.0

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        [group] = self.param_groups
        [table] = group["params"]
        rows, grad = table.grad._indices()[0], table.grad._values()
        if group["l2"]:
            grad.add_(table.data.index_select(0, rows), alpha=group["l2"])
        square = grad.view(-1) @ grad.view(-1)
        self._square = _MEMORY * self._square + (square.double() if square.is_cpu else square)
        self._weight = _MEMORY * self._weight + 1
        # A tensor, since reading it would wait for the device. No gradient yet means no step.
        scale = (self._weight / self._square).sqrt().nan_to_num(torch.nan, posinf=0)
        table.data.index_add_(0, rows, grad.mul_(-group["lr"] * scale))
