"""From a case to its figures."""

import ctypes
import gc
import re
import sys
from pathlib import Path
from typing import NamedTuple

import torch

from examples.benchmarks.timing import race

GROWTH = 10


class Result(NamedTuple):
    """``ms`` and ``megabytes`` are by contender, ours first."""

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
    """What a call adds to the process's resident memory at most. Only Linux can tell."""
    if sys.platform != "linux":
        return float("nan")

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    run()
    return peak() - before


def measure(case, seed, seconds, growth):
    def figures(size, everyone):
        gc.collect()
        torch.manual_seed(seed)
        contenders = case.prepare(size)
        names = list(contenders)[: None if everyone else 1]
        ms = race({name: contenders[name] for name in names}, seconds)
        return ms, {name: peak_megabytes(contenders[name]) for name in names if name[0] != "("}

    ms, megabytes = figures(case.size, everyone=True)
    larger = None
    if growth:
        larger = tuple(sum(each.values()) for each in figures(GROWTH * case.size, everyone=False))
    return Result(case.group, case.name, ms, megabytes, larger)
