"""Weighted sums of a table's rows, with no copy of the rows in between."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor, nn

from tann_pyg.nn.ops.threads import available_threads, map_on_threads
from tann_pyg.utils.arrays import Array, checked, to_array, to_tensors
from tann_pyg.utils.compiled import INT, INTS, compiled

ROWS = numba.types.Array(numba.float32, 2, "C", readonly=True)
_WEIGHTS = numba.types.Array(numba.float32, 1, "A", readonly=True)
_AHEAD = 20  # rows, which come from memory while earlier ones are added
CACHE_LINE = 64  # bytes
_WORTH_THREADS = 2**20  # numbers


def is_in_memory(x: Tensor) -> bool:
    """Whether its numbers lie in memory as they are. A batch of gradients has none, for one."""
    is_ordinary = type(x) in (Tensor, nn.Parameter) and x.layout == torch.strided
    return is_ordinary and torch._C._has_storage(x) and not x.is_neg()


def is_plain(x: Tensor) -> bool:
    """Whether a compiled loop can read ``x``."""
    is_compiled = not numba.config.DISABLE_JIT
    return is_compiled and x.dtype == torch.float32 and x.is_cpu and is_in_memory(x)


def row_sums(table: Tensor, rows: Array, ptr: Array, weights: Array) -> Tensor:
    """The sums of ``weights * table[rows]`` over the runs from each ``ptr`` to the next."""
    return _RowSums.apply(table, rows, ptr, weights)


class _RowSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Array, ptr: Array, weights: Array) -> Tensor:
        ctx.given = table.shape, rows, ptr, weights
        index, starts, times = to_tensors([rows, ptr[:-1], weights], table)
        times = times.to(table.dtype)
        return torch.embedding_bag(table.detach(), index, starts, per_sample_weights=times)[0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), (shape, rows, ptr, weights) = grads, ctx.given
        return add_rows(grad.new_zeros(shape), rows, grad, runs_of(ptr), weights), None, None, None


def runs_of(ptr: Array) -> Array:
    """Each element's run."""
    return np.arange(len(ptr) - 1).repeat(ptr[1:] - ptr[:-1])


def add_rows(out: Tensor, targets: Array, table: Tensor, sources: Array, weights: Array) -> Tensor:
    """Add ``weights * table[sources]`` to ``out[targets]``, in place."""
    if not len(targets) == len(sources) == len(weights) or out.shape[1:] != table.shape[1:]:
        raise ValueError(
            f"Cannot add {len(sources)} rows of shape {list(table.shape[1:])}, with {len(weights)} "
            f"weights, to {len(targets)} of shape {list(out.shape[1:])}."
        )
    targets, sources = checked("A row", targets, len(out)), checked("A row", sources, len(table))
    is_recorded = torch.is_grad_enabled() and (out.requires_grad or table.requires_grad)
    if is_plain(out) and is_plain(table) and out.is_contiguous() and not is_recorded:
        given = (
            to_array(out),
            targets,
            to_array(table.contiguous()),
            sources,
            weights.astype(np.float32, copy=False),
        )
        parts = available_threads() if len(targets) * out.size(1) >= _WORTH_THREADS else 1
        map_on_threads(lambda part: _add_rows(*given, part, parts), range(parts))
        return out
    to, of, times = to_tensors([targets, sources, weights], out)
    return add_rows_by_torch(out, to, table, of, times)


def add_rows_by_torch(
    out: Tensor, targets: Tensor, table: Tensor, sources: Tensor, weights: Tensor
) -> Tensor:
    """``add_rows``, for indices that lie on the device already."""
    rows = table.index_select(0, sources) * weights.to(out.dtype)[:, None]
    return out.index_add_(0, targets, rows)


@compiled(numba.float32[:, ::1], INTS, ROWS, INTS, _WEIGHTS, INT, INT)
def _add_rows(
    out: Array, targets: Array, table: Array, sources: Array, weights: Array, part: int, parts: int
) -> None:
    """To one of that many parts of ``out``."""
    first, last = len(out) * part // parts, len(out) * (part + 1) // parts
    own, count = np.empty(len(targets), np.int64), 0
    for place, target in enumerate(targets):
        own[count] = place
        count += (first <= target) & (target < last)
    start, step = np.intp(out.ctypes.data), out.strides[0]
    for number, place in enumerate(own[:count]):
        ahead = start + targets[own[min(number + _AHEAD, count - 1)]] * step
        for offset in range(0, step, CACHE_LINE):
            _prefetch(ahead + offset)
        target, source, weight = targets[place], sources[place], weights[place]
        for column in range(table.shape[1]):
            out[target, column] += weight * table[source, column]


@intrinsic
def _prefetch(context: Any, address: Any) -> Any:
    """Ask for this memory, in order to write to it. No address can make this fail."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(1), flag(3), flag(1)])

    return numba.void(numba.intp), emit
