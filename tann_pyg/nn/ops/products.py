"""Matrix products, by the faster of the two libraries that torch brings.

torch multiplies float32 by MKL, which leaves AVX-512 unused on AMD's processors. There oneDNN is
twice as fast, but compiles a kernel for each new shape. Rows are therefore padded to a few sizes.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_CPU = torch.cpu.get_capabilities()
ONEDNN_IS_FASTER = bool(
    _CPU.get("avx512_f")
    and "AMD" in _CPU.get("cpu_name", "")
    and torch.backends.mkldnn.is_available()
)
# Multiplications from which a call of oneDNN pays back its overhead.
LEAST_WORK = 6_000_000
_SIZES_PER_DOUBLING = 8


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``x @ weight.T + bias``."""
    if x.numel() * weight.size(0) >= LEAST_WORK and _pays(x, weight):
        return _Product.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def _pays(x: Tensor, weight: Tensor) -> bool:
    return (
        ONEDNN_IS_FASTER
        and x.shape[1:] == weight.shape[1:]
        and x.dtype == weight.dtype == torch.float32
        and x.is_cpu
        and x.layout == torch.strided
        and torch._C._get_mkldnn_enabled()
        and not torch.is_autocast_enabled("cpu")
    )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        # Shrinking keeps the leading rows, and unlike a view leaves a result that may be edited.
        return _onednn(padded(x), weight, bias).resize_(x.size(0), weight.size(0))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), (x, weight) = grads, ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        product = F.linear if torch.is_grad_enabled() else _onednn
        rows = padded(grad)
        return (
            product(rows, weight.t())[: x.size(0)] if for_x else None,
            product(rows.t(), padded(x).t()) if for_weight else None,
            grad.sum(dim=0) if for_bias else None,
        )


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not (weight.is_contiguous() or weight.t().is_contiguous()):
        weight = weight.contiguous()  # oneDNN has only a slow kernel for other strides
    if bias is not None:
        bias = bias.contiguous()  # oneDNN ignores its strides
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def padded(rows: Tensor) -> Tensor:
    """With rows of zeros appended, up to the next of the few sizes."""
    count = rows.size(0)
    step = max(4, (1 << count.bit_length()) // (2 * _SIZES_PER_DOUBLING))
    if count % step == 0:
        return rows.contiguous()
    return torch.cat([rows, rows.new_zeros(-count % step, rows.size(1))])
