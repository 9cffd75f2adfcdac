"""From a tree's embedding to the outputs."""

import math
from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

_DROPOUT = 0.2


class Head(nn.Module):
    norm: nn.Module
    """What the head does to an embedding first."""


class LinearHead(Head):
    """For regression, which the noise of a batch norm would blur."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.norm = nn.Identity()
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, h: Tensor) -> Tensor:
        return self.linear(F.dropout(h, _DROPOUT, self.training))


class CosineHead(Head):
    """For classification: a logit is the cosine between the embedding and a class's direction.

    A tree of unusual size cannot then be classified with unusual confidence.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(in_channels, eps=1e-4)
        self.directions = nn.Linear(in_channels, out_channels, bias=False)
        self.scale = 4 + 2 * math.log(out_channels)  # one class must be able to outweigh the rest

    def forward(self, h: Tensor) -> Tensor:
        h = F.normalize(F.dropout(self.norm(h), _DROPOUT, self.training))
        return self.scale * F.linear(h, F.normalize(self.directions.weight))


HEADS: dict[str, Callable[[int, int], Head]] = {"linear": LinearHead, "cosine": CosineHead}
