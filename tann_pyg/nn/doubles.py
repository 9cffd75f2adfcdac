"""Buffers that must stay in double precision."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from tann_pyg.data.devices import has_float64


class KeepsDoubles(nn.Module):
    """Its own buffers of doubles survive a cast, and stay on the host if a device lacks them."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        doubles = {id(x) for x in self.buffers(recurse=False) if x.dtype == torch.double}

        def apply(x: Tensor) -> Tensor:
            if id(x) not in doubles:
                return fn(x)
            if not has_float64(device := fn(x.new_empty(0, dtype=torch.float32)).device):
                return x.cpu()
            return fn(x) if fn(x.new_empty(0)).dtype == x.dtype else x.to(device)

        return super()._apply(apply, recurse)
