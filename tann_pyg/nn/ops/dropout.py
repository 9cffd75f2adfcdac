"""Dropout that costs less than a small expert does, and draws from a fit's own generator."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tann_pyg.utils.seeding import generator


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """``F.dropout`` with its rate in 256ths, so that one random draw serves eight values."""
    level = min(round(rate * 256), 255)
    if not (training and level):
        return x
    if not x.is_cpu:  # one launch, and Apple's GPUs cannot draw whole words
        return F.dropout(x, level / 256)
    words = x.new_empty(-(-x.numel() // 8), dtype=torch.long)
    words.random_(-(2**63), None, generator=generator())
    # In the layout of x, since a product across two layouts is several times slower.
    draws = words.view(torch.uint8).as_strided(x.shape, torch.empty_like(x).stride())
    return x * draws.to(x.dtype).ge_(level).mul_(256 / (256 - level))
