"""When a module's weights may be read in place of calling it."""

from collections.abc import Sequence
from itertools import repeat
from operator import contains, itemgetter

from torch import nn

_HOOKS = itemgetter(
    "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
)


def any_hooked(modules: Sequence[nn.Module]) -> bool:
    """Whether calling one of them does more than its class says, so that it must be called."""
    own = list(map(vars, modules))
    return any(map(any, map(_HOOKS, own))) or any(map(contains, own, repeat("forward")))
