"""Helpers for modules: detecting hooks, a temporary evaluation mode, and staying in float64."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from operator import contains, itemgetter
from typing import Self

import torch
from torch import Tensor, nn

from tann_pyg.utils.devices import has_float64

_HOOKS = itemgetter(
    "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
)


def any_hooked(modules: Sequence[nn.Module]) -> bool:
    """Whether calling one of them does more than its class says, so that it must be called."""
    own = list(map(vars, modules))
    return any(map(any, map(_HOOKS, own))) or any(map(contains, own, repeat("forward")))


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each module has the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode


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
