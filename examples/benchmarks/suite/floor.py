"""A layer's matrix products alone, as fast as torch can make them."""

from collections import Counter
from functools import cache, partial
from timeit import repeat

import torch
from torch_geometric.nn import Linear

CHUNK_ROWS = 1024  # few enough to lie in the cache


def floor(conv, forward):
    """The baseline that does the products of ``forward`` and of its backward pass."""

    @cache
    def products():
        product = cache(fastest_product)
        return [product(*shape) for shape in product_shapes(conv, forward)]

    def run():
        for product in products():
            product()

    return {"(products)": run}


def product_shapes(conv, forward):
    """For each chunk of a linear layer's rows: its result, and its input's and weight's gradient.

    The shape ``(m, k, n)`` is that of an ``[m, k]`` matrix times a ``[k, n]`` one.
    """
    rows = Counter()
    hooks = [
        linear.register_forward_pre_hook(lambda own, given: rows.update({own: len(given[0])}))
        for linear in conv.modules()
        if isinstance(linear, Linear)
    ]
    with torch.no_grad():
        forward()
    for hook in hooks:
        hook.remove()
    for linear, count in rows.items():
        outputs, inputs = linear.weight.shape
        for start in range(0, count, CHUNK_ROWS):
            size = min(CHUNK_ROWS, count - start)
            yield from [(size, inputs, outputs), (size, outputs, inputs), (outputs, size, inputs)]


def fastest_product(m, k, n):
    """The fastest call for this product or its transpose, which depends on shape and processor."""
    calls = [*products_by_library(m, k, n), *products_by_library(n, k, m)]
    return min(calls, key=lambda call: min(repeat(call, number=1, repeat=8)))


def products_by_library(m, k, n):
    """By MKL, and by oneDNN with its second factor packed beforehand."""
    left, right = torch.ones(m, k), torch.ones(k, n)
    yield partial(torch.mm, left, right, out=torch.empty(m, n))
    if torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(right.t().contiguous(), m)
        yield partial(
            torch.ops.mkldnn._linear_pointwise.default, left, packed, None, "none", [], ""
        )
