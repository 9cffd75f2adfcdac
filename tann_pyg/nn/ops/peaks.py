"""The maxima of a linear map over sets of rows.

One row reaches each maximum, so the backward pass needs no product over all rows.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import offsets, stable_order, to_array
from tann_pyg.nn.ops.products import linear

_CHANNELS_AT_ONCE = 128  # whose values for all rows stay in the cache
_MAX = 2


def peaks(x: Tensor, weight: Tensor, rows: Tensor, starts: Tensor) -> Tensor:
    """``(x @ weight.T)[rows]``, reduced to its maxima over the runs that begin at ``starts``."""
    return _Peaks.apply(x, weight, rows, starts) if len(starts) else linear(x[:0], weight)


class _Peaks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, rows: Tensor, starts: Tensor) -> Tensor:
        parts = [
            torch._embedding_bag(linear(x, some), rows, starts, mode=_MAX)
            for some in weight.split(_CHANNELS_AT_ONCE)
        ]
        highest, winners = (torch.cat([part[place] for part in parts], dim=1) for place in (0, 3))
        ctx.save_for_backward(x, weight, winners)
        return highest

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, winners = ctx.saved_tensors
        grad, weight = grads[0].to(x.dtype), weight.to(x.dtype)
        if torch.is_grad_enabled():  # the sums below have no derivative
            full = grad.new_zeros(x.size(0), weight.size(0)).scatter_add(0, winners, grad)
            return full @ weight, full.t() @ x, None, None
        runs, channels = winners.shape
        rows = to_array(winners).ravel()
        order, starts = (
            torch.as_tensor(each, device=x.device)
            for each in (stable_order(rows), offsets(np.bincount(rows, minlength=len(x)))[:-1])
        )
        by_channel = torch.arange(channels, device=x.device) * runs
        return (
            _weighted_sums(weight, order % channels, starts, grad.flatten()[order]),
            _weighted_sums(x, winners.t().flatten(), by_channel, grad.t().flatten()),
            None,
            None,
        )


def _weighted_sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return torch.embedding_bag(table.detach(), rows, starts, per_sample_weights=weights)[0]
