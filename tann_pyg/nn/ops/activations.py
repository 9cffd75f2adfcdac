"""tanh by way of the sigmoid, which torch computes 8 to 30 times as fast on a CPU."""

from typing import Any

import torch
from torch import Tensor

LEAST_NUMBERS = 8192
_MINUS_ONE = torch.tensor(-1.0, device="cpu")


def tanh(x: Tensor) -> Tensor:
    """``x.tanh()``, to within 2e-7."""
    if x.numel() < LEAST_NUMBERS or x.dtype != torch.float32 or not x.is_cpu:
        return x.contiguous().tanh()
    return _Tanh.apply(x) if x.requires_grad else _by_sigmoid(x)


def _by_sigmoid(x: Tensor) -> Tensor:
    y = (x + x).sigmoid_()
    return torch.add(_MINUS_ONE, y, alpha=2, out=y)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(y := _by_sigmoid(x))
        return y

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward.default(*grads, *ctx.saved_tensors)
