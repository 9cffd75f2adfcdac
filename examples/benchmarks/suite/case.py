"""What a row of the benchmark is made from."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch


class Case(NamedTuple):
    """One job on one input.

    ``prepare(size)`` makes the input, untimed, and returns the contenders by name: functions
    without arguments, ours first. The fastest of the others is the peer. A name in brackets, such
    as ``"(ast.parse)"``, marks a baseline that does less than we do, and is no peer.

    ``size`` counts trees, nodes or rows, whichever makes the work grow in proportion. To measure
    growth, ``prepare`` is called again with ten times the size, and only ours is run.
    """

    group: str
    name: str
    size: int
    prepare: Callable[[int], dict[str, Callable[[], object]]]


def agreeing(ours, theirs, run):
    """``run``, whose first call also checks that ``theirs`` gives the result of ``ours``."""
    check = cache(lambda: torch.testing.assert_close(theirs(), ours(), atol=1e-3, rtol=1e-3))
    return lambda: check() or run()
