"""Reductions over runs of consecutive rows.

torch's scatter operations sort their index first. Here it is sorted already.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Runs(NamedTuple):
    """``E`` rows, cut into ``n`` runs. No run is empty."""

    rows: Tensor
    """``[E]``, ``0, 1, 2, ...``."""
    run: Tensor
    """``[E]``, ascending, each row's run."""
    starts: Tensor
    """``[n]``, each run's first row."""

    @classmethod
    def of(cls, run: Tensor, size: int) -> "Runs":
        """From each row's run, among ``size``."""
        rows = torch.arange(run.size(0), device=run.device)
        return cls(rows, run, torch.searchsorted(run, rows[:size]))

    def spread(self, values: Tensor) -> Tensor:
        """From a row for each run to that row for each of its members."""
        if self.run.size(0) == self.starts.size(0):
            return values
        if values.requires_grad and values.dim() == 2 and values.is_floating_point():
            return _Spread.apply(values, self)
        return values.index_select(0, self.run)

    def reduce(self, values: Tensor, how: str = "sum", times: Tensor | None = None) -> Tensor:
        """The sum, mean, max or min of each run of ``[E, H]``. Ties share the gradient equally.

        ``times``, ``[E, 1]``, says how often each row counts.
        """
        if how in ("sum", "mean") and times is not None:
            values = values * times
        elif self.run.size(0) == self.starts.size(0):
            return values
        if how in ("max", "min"):
            return _Extreme.apply(values, self, how, times)
        total = _Sum.apply(values, self) if values.requires_grad else _sum(values, self)
        if how == "sum":
            return total
        return total / (self._lengths()[:, None] if times is None else _sum(times, self))

    def _lengths(self) -> Tensor:
        if self.run.is_cpu:
            return self.run.bincount()
        # On a device, bincount would wait to learn the size of its result.
        return torch.searchsorted(self.run, self.rows[: len(self.starts)], right=True) - self.starts


def _sum(values: Tensor, runs: Runs) -> Tensor:
    if values.requires_grad:  # a batch of gradients, as in a Jacobian, cannot be detached
        values = values.detach()
    return torch.embedding_bag(values.contiguous(), runs.rows, runs.starts)[0]


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, runs: Runs) -> Tensor:
        ctx.runs = runs
        return _sum(values, runs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return ctx.runs.spread(*grads), None


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, runs: Runs) -> Tensor:
        ctx.runs = runs
        return values.index_select(0, runs.run)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return ctx.runs.reduce(*grads), None


class _Extreme(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, runs: Runs, how: str, times: Tensor | None) -> Tensor:
        extreme = values.index_select(0, runs.starts)
        extreme.scatter_reduce_(0, runs.run[:, None].expand_as(values), values, f"a{how}")
        ctx.runs, ctx.times = runs, times
        ctx.save_for_backward(values, extreme)
        return extreme

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        values, extreme = (saved.detach() for saved in ctx.saved_tensors)
        reaches = ctx.runs.spread(extreme).eq_(values)
        if ctx.times is not None:
            reaches *= ctx.times
        return reaches * ctx.runs.spread(grads[0] / ctx.runs.reduce(reaches)), None, None, None
