"""AdamW that leaves idle rows alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from tann_pyg.utils.arrays import to_array


class RowAdam(torch.optim.Optimizer):
    """AdamW for sparse and dense gradients. A row with no gradient keeps its weights and moments.

    ``torch.optim.SparseAdam`` does that too, but takes no dense gradients and no weight decay,
    and is several times slower than the fused step on the gathered rows.

    ``l2`` adds that multiple of the weights to their gradient, as ``Adam``'s ``weight_decay`` does.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        l2: float = 0.0,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "l2": l2}
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                if moving := [each for each in group["params"] if each.grad is not None]:
                    self._move(moving, group)
        return loss

    def _move(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        columns, touched = [], []
        for parameter in parameters:
            if not (state := self.state[parameter]):
                state["step"] = torch.zeros((), device=parameter.device)
                state["mean"], state["square"] = parameter.new_zeros(2, *parameter.shape)
            whole = parts = [parameter, state["mean"], state["square"]]
            rows, grad = _rows(parameter)
            if rows is not None:
                parts = [each.index_select(0, rows) for each in whole]
                touched.append((rows, whole, parts))
            columns.append((parts[0], grad.contiguous(), parts[1], parts[2], state["step"]))
        weights, grads, means, squares, steps = map(list, zip(*columns, strict=True))
        if l2 := group.get("l2"):
            grads = list(torch._foreach_add(grads, weights, alpha=l2))
        adamw(
            weights,
            grads,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            eps=group["eps"],
            weight_decay=group["weight_decay"],
        )
        for rows, whole, parts in touched:
            for each, part in zip(whole, parts, strict=True):
                each.index_copy_(0, rows, part)


def _rows(parameter: Tensor) -> tuple[Tensor | None, Tensor]:
    """The rows that have a gradient, or ``None`` for all; and that gradient."""
    grad = parameter.grad
    assert grad is not None
    if not grad.is_sparse:
        return None, grad
    if not grad.is_cpu:
        return _summed(grad._indices()[0], grad._values(), len(parameter))
    rows = to_array(grad._indices()[0])
    is_ascending = len(rows) < 2 or (rows[1:] > rows[:-1]).all()
    if is_ascending and len(rows) == parameter.size(0):
        return None, grad._values()
    # Coalescing copies the values, which is needless where no row repeats.
    if not (is_ascending or np.diff(np.sort(rows)).all()):
        grad = grad.coalesce()
    return grad._indices()[0], grad._values()


def _summed(rows: Tensor, values: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Each repeat of a row gets their sum, and so the same step.

    Coalescing would wait for the device, to learn how many rows are left.
    """
    places = torch.arange(len(rows), device=rows.device)
    chosen = rows.new_empty(size).scatter_(0, rows, places).index_select(0, rows)
    return rows, torch.zeros_like(values).index_add_(0, chosen, values).index_select(0, chosen)
