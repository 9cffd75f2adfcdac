"""A pretrained encoder that training leaves as it is."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn.inits import reset

from tann_pyg.utils.arrays import inverse, stable_order, take_rows, to_array


class Frozen(nn.Module):
    """Keeps ``module`` fixed: no gradients, no dropout, no moving statistics and no reset.

    Args:
        module: The pretrained encoder.
        head: Is trained, and maps the module's result to the model's width.
    """

    def __init__(self, module: nn.Module, head: nn.Module | None = None) -> None:
        super().__init__()
        self.module = module.requires_grad_(False).eval()
        self.head = nn.Identity() if head is None else head

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        self.head.train(mode)
        return self

    def reset_parameters(self) -> None:
        reset(self.head)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return call_encoder(self.module, x, lengths, self.head)


def call_encoder(
    encoder: nn.Module,
    x: Tensor,
    lengths: Tensor | None,
    head: Callable[[Any], Any] = lambda h: h,
) -> Tensor:
    """Padded rows come with their ``lengths``, if the encoder has an argument of that name.

    Any other is called once for each length, since padding would make a row's result depend on
    its batch. An empty row keeps one step of zeros.
    """
    if lengths is None:
        return head(encoder(x))
    if "lengths" in inspect.signature(encoder.forward).parameters:
        return head(encoder(x, lengths=lengths))
    steps = to_array(lengths).clip(min=1)
    order, (sizes, counts) = stable_order(steps), np.unique(steps, return_counts=True)
    groups = zip(np.split(order, counts.cumsum()[:-1]), sizes.tolist(), strict=True)
    parts = [encoder(take_rows(x[:, :size], rows)) for rows, size in groups]
    if isinstance(parts[0], Tensor) and parts[0].dim() == 2:
        return head(take_rows(torch.cat(parts), inverse(order)))
    return take_rows(torch.cat([head(part) for part in parts]), inverse(order))  # The head pools.
