"""From a tree's embedding to the outputs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.nn.ops.dropout import dropout
from tann_pyg.nn.ops.products import linear

_DROPOUT = 0.2


class LinearHead(nn.Module):
    """For regression, which the noise of a batch norm would blur."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)

    def features(self, h: Tensor) -> Tensor:
        """What ``forward`` takes, from an embedding."""
        return dropout(h, _DROPOUT, self.training)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features)


class CosineHead(nn.Module):
    """For classification: a logit is the cosine between the embedding and a class's direction.

    A tree of unusual size cannot then be classified with unusual confidence.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(in_channels, eps=1e-4)
        self.directions = nn.Linear(in_channels, out_channels, bias=False)
        self.scale = 4 + 2 * math.log(out_channels)  # one class must be able to outweigh the rest

    def features(self, h: Tensor) -> Tensor:
        return F.normalize(dropout(self.norm(h), _DROPOUT, self.training))

    def forward(self, features: Tensor) -> Tensor:
        weight = self.directions.weight
        # This is scale * F.normalize(weight), in one pass over the weights and one back.
        return linear(
            features, torch._weight_norm(weight, weight.new_full((len(weight), 1), self.scale))
        )


HEADS: dict[str, type[LinearHead | CosineHead]] = {"linear": LinearHead, "cosine": CosineHead}
