"""The maxima of a linear map over sets of rows.

One row reaches each maximum, so the backward pass needs no product over all rows.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array, checked, to_array
from tann_pyg.data.compiled import INT, INTS, compiled
from tann_pyg.nn.ops.products import linear
from tann_pyg.nn.ops.sums import ROWS, add_rows, is_plain, row_sums

_CHANNELS_AT_ONCE = 128  # whose values for all rows stay in the cache
_MAX = 2


def peaks(x: Tensor, weight: Tensor, rows: Array, sets: Array, size: int) -> Tensor:
    """``(x @ weight.T)[rows]``, reduced to its maxima over ``size`` ascending ``sets``."""
    return _Peaks.apply(x, weight, rows, sets, size) if size else linear(x[:0], weight)


def winners(values: Tensor, rows: Array, sets: Array, size: int) -> Tensor:
    """``[size, C]``, the first of each set's ``rows`` with the highest value in each column.

    No set is empty. They are ascending, unless the ``values`` are plain.
    """
    rows, sets = checked("A row", rows, len(values)), checked("A set", sets, size)
    if len(rows) != len(sets):
        raise ValueError(f"There are {len(rows)} rows, but sets for {len(sets)}.")
    if is_plain(values) and len(values) < 2**31:
        return torch.from_numpy(_winners(to_array(values.contiguous()), rows, sets, size)).long()
    starts = torch.as_tensor(sets.searchsorted(np.arange(size)), device=values.device)
    index = torch.as_tensor(rows, device=values.device)
    return torch._embedding_bag(values.detach(), index, starts, mode=_MAX)[3]


@compiled(ROWS, INTS, INTS, INT)
def _winners(values: Array, rows: Array, sets: Array, size: int) -> Array:
    width = values.shape[1]
    highest, winner = np.full((size, width), np.float32(-np.inf)), np.zeros((size, width), np.int32)
    for place in range(len(rows) - 1, -1, -1):
        row, at = rows[place], sets[place]
        for column in range(width):
            value = values[row, column]
            if (value >= highest[at, column]) | (value != value):  # NaN wins, as in torch.max
                highest[at, column], winner[at, column] = value, row
    return winner


class _Peaks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, *members: Any) -> Tensor:
        highest, found = [], []
        for some in weight.split(_CHANNELS_AT_ONCE):
            values = linear(x, some)
            found.append(winners(values, *members))
            highest.append(values.gather(0, found[-1]))
        ctx.save_for_backward(x, weight, torch.cat(found, dim=1))
        return torch.cat(highest, dim=1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, found = ctx.saved_tensors
        grad, weight = grads[0].to(x.dtype), weight.to(x.dtype)
        if torch.is_grad_enabled() or not is_plain(grad):
            full = grad.new_zeros(x.size(0), weight.size(0)).scatter_add(0, found, grad)
            return full @ weight, full.t() @ x, None, None, None
        rows, weights, channels = to_array(found), to_array(grad), np.arange(len(weight) + 1)
        for_x = x.new_zeros(x.shape)
        add_rows(for_x, rows.ravel(), weight, np.tile(channels[:-1], len(rows)), weights.ravel())
        for_weight = row_sums(x, rows.T.ravel(), channels * len(rows), weights.T.ravel())
        return for_x, for_weight, None, None, None
