"""The kernel's two passes, as one step of autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from tann_pyg.nn.ops.weighted_sums import is_in_memory
from tann_pyg.nn.sweep import eager
from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.native.buffers import Buffers
from tann_pyg.nn.sweep.native.snapshot import Snapshot
from tann_pyg.nn.sweep.native.twins import twin


class Sweeping(torch.autograd.Function):
    """The inputs are ``x``, ``edge_attr``, ``sibling_attr`` and the tensors of the snapshot."""

    @staticmethod
    def forward(ctx: Any, buffers: Buffers, call: Call, frozen: Snapshot, *inputs: Any) -> Tensor:
        out, kept = buffers.forward(inputs)
        ctx.save_for_backward(*inputs, *kept)
        ctx.buffers, ctx.call, ctx.frozen = buffers, call.with_tensors(None, None, None), frozen
        ctx.unspent, ctx.forms = [True], _forms(inputs)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), needs, buffers = grads, ctx.needs_input_grad[3:], ctx.buffers
        saved: list[Any] = [
            each if each is None else each.contiguous() for each in ctx.saved_tensors
        ]
        inputs, kept = saved[: len(needs)], saved[len(needs) :]
        if _forms(inputs) != ctx.forms:
            raise RuntimeError(
                "A weight has changed its shape, type or device since the forward pass."
            )
        if torch.is_grad_enabled() or not is_in_memory(grad):
            return None, None, None, *_by_eager_sweep(ctx, inputs, kept, grad, needs)
        try:
            ctx.unspent.pop()
        except IndexError:  # the graph was retained, and an earlier pass overwrote the states
            kept = buffers.forward(inputs, kept)[1]
        return None, None, None, *buffers.backward(inputs, kept, grad.contiguous(), needs)


def _forms(tensors: Sequence[Any]) -> list[Any]:
    return [None if each is None else (each.shape, each.dtype, each.device) for each in tensors]


def _by_eager_sweep(
    ctx: Any, inputs: Sequence[Any], kept: Sequence[Tensor], grad: Tensor, needs: Sequence[bool]
) -> list[Tensor | None]:
    """Gradients that can be differentiated again, from the layer as it was in the forward pass."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # One input may derive from another, and autograd is yet to follow that path itself.
        inputs = [
            each.view_as(each) if need else each for each, need in zip(inputs, needs, strict=True)
        ]
        stand_ins = zip(map(id, ctx.frozen.tensors), inputs[3:], strict=True)
        layer = twin(ctx.frozen.layer, dict(stand_ins))
        layer.recompute = False
        with _SameDraws(ctx.buffers, ctx.buffers.named(inputs, kept)) as draws:
            out = eager.run(layer, ctx.call.with_tensors(*inputs[:3]), draws.prepare)
    wanted = [each for each, need in zip(inputs, needs, strict=True) if need]
    if not out.requires_grad:
        return [None] * len(needs)
    grads = iter(torch.autograd.grad(out, wanted, grad, create_graph=again, allow_unused=True))
    return [next(grads) if need else None for need in needs]


class _SameDraws(TorchDispatchMode):
    """Gives the eager sweep the random numbers that the kernel had."""

    def __init__(self, buffers: Buffers, numbers: dict[Any, Tensor]) -> None:
        super().__init__()
        self.buffers, self.numbers = buffers, numbers
        self.due: list[Tensor] = []

    def prepare(self, kind: int, first: int, last: int) -> None:
        """For a step of that kind on these nodes."""
        self.due = []
        for stash in self.buffers.program.kinds[kind].stashes:
            rows = (
                self.buffers.layout.starts[stash.space, [first, last]]
                - self.buffers.stashes[stash][0]
            )
            if stash.draw and rows[1] > rows[0]:
                self.due.append(self.numbers[stash][rows[0] : rows[1]])

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in operator.tags or not args[0].numel():
            return operator(*args, **kwargs or {})
        numbers = self.due.pop(0).view(args[0].shape)
        return args[0].copy_(numbers) if operator._schema.is_mutable else numbers.clone()
