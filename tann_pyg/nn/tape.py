"""The state buffer of a sweep, with a backward pass that is linear in its size.

Writing each level into a full ``[N, H]`` tensor under autograd costs levels x N. Here the buffer
is outside autograd. A token of its shape, which takes no memory, is chained through the levels,
and the token's gradient is the one gradient buffer that each level adds to on the way back.
"""

from typing import Any

import torch
from torch import Tensor


class Tape:
    """Rows that are each written once, and read afterwards."""

    def __init__(self, num_rows: int, width: int, like: Tensor) -> None:
        self._buffer = like.new_empty(num_rows, width)
        self._token: Tensor | None = None
        self._pending: tuple[Tensor, int] | None = None

    def write(self, values: Tensor, start: int) -> None:
        """Put ``values`` into the rows from ``start`` on."""
        if self._pending is not None:
            self.read(values.new_empty(0, dtype=torch.long))
        self._pending = (values, start)

    def read(self, rows: Tensor, width: int | None = None) -> Tensor:
        """The first ``width`` channels of ``rows``. It is fused with the ``write`` before it."""
        assert self._pending is not None
        (values, start), self._pending = self._pending, None
        self._token, read = _Exchange.apply(self._token, values, self._buffer, start, rows, width)
        return read


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        token: Tensor | None,
        values: Tensor,
        buffer: Tensor,
        start: int,
        rows: Tensor,
        width: int | None,
    ) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.place = (buffer.shape, start, values.size(0), rows, width)
        buffer.narrow(0, start, values.size(0)).copy_(values)
        source, rows = _leading(buffer, rows, width)
        return buffer.new_empty_strided(buffer.shape, (0, 0)), source.index_select(0, rows)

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
        # A view would not do: it may come back as `grad_read`, or be saved for a second derivative.
        grad_values = total.narrow(0, start, count).clone()
        return total if ctx.needs_input_grad[0] else None, grad_values, None, None, None, None


def _leading(buffer: Tensor, rows: Tensor, width: int | None) -> tuple[Tensor, Tensor]:
    """A view and an index that reach the first ``width`` channels of ``rows``."""
    if width is None:
        return buffer, rows
    parts, rest = divmod(buffer.size(1), width)
    # torch indexes a contiguous tensor several times faster than a slice of one.
    return (buffer[:, :width], rows) if rest else (buffer.view(-1, width), rows * parts)
