"""A pretrained encoder that training leaves as it is."""

import inspect
from typing import Self

from torch import Tensor, nn
from torch_geometric.nn.inits import reset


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
        return self.head(call_encoder(self.module, x, lengths))


def call_encoder(encoder: nn.Module, x: Tensor, lengths: Tensor | None) -> Tensor:
    """Padded rows come with their ``lengths``, if the encoder has an argument of that name."""
    if lengths is not None and "lengths" in inspect.signature(encoder.forward).parameters:
        return encoder(x, lengths=lengths)
    return encoder(x)
