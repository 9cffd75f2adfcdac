"""From a case to its figures."""

import gc
import os
import tracemalloc
from itertools import accumulate
from typing import NamedTuple

import torch
from torch.profiler import profile

from examples.benchmarks.timing import race
from tann_pyg.nn.sweep.native.cpu import processor

GROWTH = 10
# Baselines do other work, and DyNet allocates from its own pools, which peak_megabytes cannot see.
UNWEIGHED = ("(", "DyNet")
os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler would announce every start


class Result(NamedTuple):
    """``ms`` and ``megabytes`` are by contender, ours first; the latter lacks the ``UNWEIGHED``."""

    group: str
    name: str
    ms: dict[str, float]
    megabytes: dict[str, float]
    larger: tuple[float, float] | None
    """Our milliseconds and megabytes at ``GROWTH`` times the size."""

    @property
    def ours(self):
        return next(iter(self.ms))

    @property
    def peers(self):
        return [name for name in list(self.ms)[1:] if not name.startswith("(")]

    @property
    def baselines(self):
        return [name for name in self.ms if name.startswith("(")]

    @property
    def speedup(self):
        """How many times as fast we are as the fastest peer."""
        return min(self.ms[name] for name in self.peers) / self.ms[self.ours]


def peak_megabytes(run):
    """The most that a call holds in tensors, plus the most that it holds in Python and NumPy."""
    processor._kept.blocks.clear()  # the native sweep's working memory counts too
    tracemalloc.start()
    with profile(profile_memory=True) as profiler:
        run()
        in_python = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    sizes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return (max(accumulate(sizes, initial=0)) + in_python) / 2**20


def measure(case, seed, seconds, growth):
    def figures(size, everyone):
        gc.collect()
        torch.manual_seed(seed)
        contenders = case.prepare(size)
        names = list(contenders)[: None if everyone else 1]
        ms = race({name: contenders[name] for name in names}, seconds)
        weighed = (name for name in names if not name.startswith(UNWEIGHED))
        return ms, {name: peak_megabytes(contenders[name]) for name in weighed}

    ms, megabytes = figures(case.size, everyone=True)
    larger = None
    if growth:
        larger = tuple(sum(each.values()) for each in figures(GROWTH * case.size, everyone=False))
    return Result(case.group, case.name, ms, megabytes, larger)
