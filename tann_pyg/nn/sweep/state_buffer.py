"""The state buffer of a sweep, with a backward pass that is linear in its size.

Writing each level into a full ``[N, H]`` tensor under autograd costs levels x N. Here the buffer
is outside autograd. A token of its shape, which takes no memory, is chained through the levels,
and the token's gradient is the one gradient buffer that each level adds to on the way back.
"""

import copy
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint


class Tape:
    """Rows that are each written once, and read afterwards."""

    def __init__(self, buffer: Tensor) -> None:
        self._buffer = buffer
        self._token: Tensor | None = None
        self._pending: Tensor | None = None
        self._start = 0

    @classmethod
    def holding(cls, rows: Tensor) -> Self:
        """A tape that is full already. ``rows`` gets one gradient, however often it is read."""
        tape = cls(rows.detach())
        tape._token = rows
        return tape

    def write(self, values: Tensor, start: int) -> None:
        """Put ``values`` into the rows from ``start`` on."""
        self.flush()
        self._pending, self._start = values, start

    def flush(self) -> None:
        """Carry out the last ``write``, which else waits to be fused with the next ``read``."""
        if self._pending is not None:
            self.read(self._buffer.new_empty(0, dtype=torch.long))

    def read(self, rows: Tensor, width: int | None = None) -> Tensor:
        """The first ``width`` channels of ``rows``."""
        arguments = (self._pending, self._buffer, self._start, rows, width)
        self._pending = None
        if not torch.is_grad_enabled():
            return _exchange(*arguments)
        self._token, read = _Exchange.apply(self._token, *arguments)
        return read


def recomputed(run: Callable[[list[Tape]], None], tapes: list[Tape]) -> list[Tape]:
    """The tapes after ``run``, which the backward pass repeats in place of saving its tensors."""

    def on_copies(_: Tensor) -> list[Tape]:
        copies = list(map(copy.copy, tapes))
        run(copies)
        for tape in copies:
            tape.flush()
        return copies

    # The tensor tells torch whose random numbers to replay.
    return checkpoint(on_copies, tapes[0]._buffer[:0].clone(), use_reentrant=False)


def _exchange(
    values: Tensor | None, buffer: Tensor, start: int, rows: Tensor, width: int | None
) -> Tensor:
    if values is not None:
        buffer.narrow(0, start, values.size(0)).copy_(values)
    source, rows = _leading(buffer, rows, width)
    return source.index_select(0, rows)


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, token: Tensor | None, *arguments: Any) -> tuple[Tensor, Tensor]:
        values, buffer, start, rows, width = arguments
        ctx.set_materialize_grads(False)
        shape = buffer.shape
        ctx.place = (shape, start, 0 if values is None else values.size(0), rows, width)
        return buffer.new_empty_strided(shape, (0,) * len(shape)), _exchange(*arguments)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        total, grad_read = grads
        shape, start, count, rows, width = ctx.place
        if grad_read is not None:
            total = grad_read.new_zeros(shape) if total is None else total
            target, rows = _leading(total, rows, width)
            target.index_add_(0, rows, grad_read)
        if total is None:
            return (None,) * 6
        for_token, for_values = ctx.needs_input_grad[:2]
        # A view would not do: it may come back as `grad_read`, or be saved for a second derivative.
        grad_values = total.narrow(0, start, count).clone() if for_values else None
        return total if for_token else None, grad_values, None, None, None, None


def _leading(buffer: Tensor, rows: Tensor, width: int | None) -> tuple[Tensor, Tensor]:
    """A view and an index that reach the first ``width`` channels of ``rows``."""
    if width is None:
        return buffer, rows
    parts, rest = divmod(buffer.size(1), width)
    # torch indexes a contiguous tensor several times faster than a slice of one.
    return (buffer[:, :width], rows) if rest else (buffer.view(-1, width), rows * parts)
