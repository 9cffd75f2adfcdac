"""Maxima over sets of rows: of the rows themselves, and of a linear map of them.

One row reaches each maximum of the map, so its backward pass needs no product over all rows.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from tann_pyg.nn.ops.products import linear, padded
from tann_pyg.nn.ops.segment import Runs
from tann_pyg.nn.ops.threads import map_on_threads
from tann_pyg.nn.ops.weighted_sums import ROWS, add_rows, is_plain, row_sums
from tann_pyg.utils.arrays import Array, checked, to_array, to_tensors
from tann_pyg.utils.compiled import INT, INTS, compiled

_CHANNELS_AT_ONCE = 128  # whose values for all rows stay in the cache
_WORTH_THREADS = 500  # rows
_MAX = 2


def linear_max(x: Tensor, weight: Tensor, rows: Array, sets: Array, size: int) -> Tensor:
    """``(x @ weight.T)[rows]``, reduced to its maxima over ``size`` ascending ``sets``."""
    return _LinearMax.apply(x, weight, rows, sets, size) if size else linear(x[:0], weight)


def segment_max(x: Tensor, rows: Array, sets: Array, size: int, times: Array) -> Tensor:
    """The maxima of ``x[rows]``. Ties share the gradient by how many ``times`` each counts."""
    if is_plain(x):
        return _SegmentMax.apply(x, rows, sets, size, times)
    return _segment_max_by_torch(x, rows, sets, size, times)


def _segment_max_by_torch(x: Tensor, rows: Array, sets: Array, size: int, times: Array) -> Tensor:
    runs = np.arange(len(rows)), sets, sets.searchsorted(np.arange(size))
    index, counts, *parts = to_tensors([rows, times, *runs], x)
    return Runs(*parts).reduce(x.index_select(0, index), "max", counts.to(x.dtype)[:, None])


def segment_argmax(values: Tensor, rows: Array, sets: Array, size: int) -> Tensor:
    """``[size, C]``, the first of each set's ``rows`` with the highest value in each column.

    No set is empty, and they are ascending.
    """
    rows, sets = checked("A row", rows, len(values)), checked("A set", sets, size)
    if len(rows) != len(sets):
        raise ValueError(f"There are {len(rows)} rows, but sets for {len(sets)}.")
    if is_plain(values) and len(values) < 2**31:
        return torch.from_numpy(_argmax(to_array(values.contiguous()), rows, sets, size)).long()
    index, starts = to_tensors([rows, sets.searchsorted(np.arange(size))], values)
    values = values.detach().nan_to_num(np.inf, np.inf, -np.inf)  # The bag would skip a NaN.
    return torch._embedding_bag(values, index, starts, mode=_MAX)[3]


@compiled(ROWS, INTS, INTS, INT)
def _argmax(values: Array, rows: Array, sets: Array, size: int) -> Array:
    width = values.shape[1]
    highest, winner = np.full((size, width), np.float32(-np.inf)), np.zeros((size, width), np.int32)
    for place in range(len(rows) - 1, -1, -1):
        row, at = np.int32(rows[place]), sets[place]
        for column in range(width):
            value = values[row, column]
            wins = (value >= highest[at, column]) | (value != value)  # NaN does, as in torch.max
            # Arithmetic, since a choice becomes a masked store, which is slow on some processors.
            winner[at, column] ^= (winner[at, column] ^ row) & -np.int32(wins)
            highest[at, column] = np.maximum(value, highest[at, column])
    return winner


@compiled(ROWS, ROWS, ROWS, INTS, INTS, INTS, numba.float32[:, ::1])
def _max_gradient(
    x: Array, highest: Array, grad: Array, rows: Array, sets: Array, times: Array, out: Array
) -> None:
    """Add each maximum's gradient to the rows that reach it."""
    width, ties = x.shape[1], np.zeros(highest.shape, np.float32)
    for place, row in enumerate(rows):
        at, count = sets[place], np.float32(times[place])
        for column in range(width):
            ties[at, column] += count * np.float32(x[row, column] == highest[at, column])
    for place, row in enumerate(rows):
        at, count = sets[place], np.float32(times[place])
        for column in range(width):
            share = count * np.float32(x[row, column] == highest[at, column]) / ties[at, column]
            out[row, column] += share * grad[at, column]


class _SegmentMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *members: Any) -> Tensor:
        highest, ctx.members = x.gather(0, segment_argmax(x, *members[:3])), members
        ctx.save_for_backward(x, highest)
        return highest.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, highest), (rows, sets, _, times) = ctx.saved_tensors, ctx.members
        if (again := torch.is_grad_enabled()) or not is_plain(grads[0]):
            with torch.enable_grad():
                highest = _segment_max_by_torch(x, *ctx.members)
            (grad,) = torch.autograd.grad(highest, x, grads, create_graph=again)
        else:
            values, tops, given = (to_array(each.contiguous()) for each in (x, highest, grads[0]))
            grad = x.new_zeros(x.shape)
            _max_gradient(values, tops, given, rows, sets, times, to_array(grad))
        return grad, None, None, None, None


class _LinearMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, *members: Any) -> Tensor:
        def detect(some: Tensor) -> tuple[Tensor, Tensor]:
            values = linear(rows, some)
            return values.gather(0, found := segment_argmax(values, *members)), found

        rows, parts = x.detach(), [weight.detach()]
        if x.is_cpu:
            rows, parts = padded(rows), list(parts[0].split(_CHANNELS_AT_ONCE))
        # A core that searches the values that it has itself computed finds them in its cache.
        is_shared = (
            is_plain(x) and len(x) >= _WORTH_THREADS and not torch.is_autocast_enabled("cpu")
        )
        results = map_on_threads(detect, parts) if is_shared else map(detect, parts)
        highest, found = (
            torch.cat(each, dim=1) if each[1:] else each[0] for each in zip(*results, strict=True)
        )
        ctx.save_for_backward(x, weight, found)
        return highest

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
