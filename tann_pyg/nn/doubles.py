"""Buffers in double precision, for devices that have none."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from tann_pyg.data.devices import has_float64


class KeepsDoubles(nn.Module):
    """Its own buffers of doubles stay on the host when it moves to a device that lacks them."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        doubles = {id(x) for x in self.buffers(recurse=False) if x.dtype == torch.double}

        def apply(x: Tensor) -> Tensor:
            if id(x) in doubles and not has_float64(fn(x.new_empty(0, dtype=torch.float32)).device):
                return x.cpu()
            return fn(x)

        return super()._apply(apply, recurse)
