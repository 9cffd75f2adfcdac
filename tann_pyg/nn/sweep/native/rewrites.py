"""Operators that are stated in terms of those that the kernel has.

Torch's own decompositions serve for the rest. A rewrite returns ``NotImplemented`` for arguments
that need none.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

REWRITES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a + b * alpha,
    "sub": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a - b * alpha,
    "rsub": lambda a, b, alpha=1: NotImplemented if alpha == 1 else b - a * alpha,
    "addcmul": lambda a, b, c, value=1: NotImplemented if value == 1 else a + b * c * value,
    "leaky_relu": lambda a, *slope: NotImplemented if slope else torch.where(a > 0, a, a * 0.01),
    "sign": torch.sgn,
    "addmm": lambda c, a, b, beta=1, alpha=1: (
        NotImplemented if beta == alpha == 1 else c * beta + a @ b * alpha
    ),
    "bitwise_and": lambda a, b: a.logical_and(b) if a.dtype == torch.bool else NotImplemented,
    "bitwise_or": lambda a, b: a.logical_or(b) if a.dtype == torch.bool else NotImplemented,
    "bitwise_not": lambda a: a.logical_not() if a.dtype == torch.bool else NotImplemented,
    "masked_fill": lambda a, mask, value: torch.where(mask, value, a),
    "mv": lambda matrix, vector: (matrix @ vector[:, None]).squeeze(1),
    "embedding": lambda table, index, *_: table[index],
}


def _rewrites(*names: str) -> Callable[[Callable[..., Any]], None]:
    return lambda rewrite: REWRITES.update(dict.fromkeys(names, rewrite))


@_rewrites("clamp", "clamp_min")
def _clamp(a: Tensor, low: Any = None, high: Any = None) -> Tensor:
    for bound, apply in ((low, torch.maximum), (high, torch.minimum)):
        if bound is not None:
            a = apply(a, bound if isinstance(bound, Tensor) else torch.scalar_tensor(bound))
    return a


REWRITES["clamp_max"] = lambda a, high: REWRITES["clamp"](a, None, high)


@_rewrites("pow")
def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Tensor) or exponent not in (-1, -0.5, 0.5, 1, 2, 3, 4):
        return NotImplemented
    if exponent >= 1:
        return reduce(torch.mul, [base] * int(exponent)).clone()
    return {-1: torch.reciprocal, -0.5: torch.rsqrt, 0.5: torch.sqrt}[exponent](base)


@_rewrites("_to_copy")
def _convert(a: Tensor, dtype: Any = None, **_: Any) -> Any:
    return a != 0 if dtype == torch.bool else NotImplemented


@_rewrites("mean")
def _mean(a: Tensor, *dimensions: Any, **options: Any) -> Tensor:
    total = a.sum(*dimensions, **options)
    return total * (total.numel() / a.numel())


@_rewrites("var")
def _variance(
    a: Tensor, dim: Any = None, *older: bool, correction: Any = None, keepdim: bool = False
) -> Any:
    if older:  # unbiased, and keepdim
        correction, keepdim = (*older, False)[:2]
    total = (a - a.mean(dim, keepdim=True)).square().sum(dim, keepdim=keepdim)
    return total / (a.numel() // total.numel() - (1 if correction is None else correction))


@_rewrites("linalg_vector_norm")
def _norm(a: Tensor, power: float = 2, *dimensions: Any, **options: Any) -> Any:
    return a.square().sum(*dimensions, **options).sqrt() if power == 2 else NotImplemented


@_rewrites("native_layer_norm")
def _layer_norm(a: Tensor, shape: list[int], gain: Any, bias: Any, eps: float) -> Any:
    dimensions = list(range(-len(shape), 0))
    mean = a.mean(dimensions, keepdim=True)
    centred = a - mean
    scale = (centred.square().mean(dimensions, keepdim=True) + eps).rsqrt()
    result = centred * scale
    if gain is not None and bias is not None:
        return torch.addcmul(bias, result, gain), mean, scale
    result = result if gain is None else result * gain
    return result if bias is None else result + bias, mean, scale


@_rewrites("scatter")
def _scatter_number(a: Tensor, dim: int, index: Tensor, number: Any, **options: Any) -> Any:
    if options or isinstance(number, Tensor):
        return NotImplemented
    counts = torch.zeros_like(a).scatter_add(dim, index, a.new_ones(index.shape))
    return torch.where(counts > 0, number, a)


@_rewrites("bmm")
def _batched_product(a: Tensor, b: Tensor) -> Tensor:
    """``einsum`` makes one of a plain product, or a small one for each row."""
    return (a[0] @ b[0])[None] if len(a) == 1 else (a[..., None] * b[:, None]).sum(dim=2)


@_rewrites("index")
def _index(a: Tensor, indices: list[Tensor | None]) -> Any:
    (index, *others) = indices
    if others or index is None or index.dtype != torch.long:
        return NotImplemented
    return a.index_select(0, index.flatten()).unflatten(0, index.shape)


@_rewrites("index_put", "_index_put_impl")
def _index_put(a: Tensor, indices: list[Any], rows: Tensor, adds: bool = False, *_: Any) -> Any:
    return a.index_add(0, indices[0], rows) if adds and len(indices) == 1 else NotImplemented


@_rewrites("embedding_dense_backward")
def _embedding_backward(grad: Tensor, index: Tensor, size: int, padding: int, scales: bool) -> Any:
    if padding >= 0 or scales:
        return NotImplemented
    return grad.new_zeros(size, grad.size(1)).index_add(0, index, grad)
