"""The threads and the memory that the kernel gets."""

import threading
from itertools import accumulate
from operator import mul

import numba
import numpy as np
import torch
from torch import Tensor

from tann_pyg.nn.ops.threads import available_threads
from tann_pyg.nn.sweep.native.assembler import Code
from tann_pyg.nn.sweep.native.cpu import kernel
from tann_pyg.nn.sweep.native.cpu.vectors import FLOAT, LANES
from tann_pyg.nn.sweep.native.layout import Layout
from tann_pyg.nn.sweep.native.records import PACKED, TOTALS
from tann_pyg.nn.sweep.native.values import Unsupported

# In a load, a node counts two and an edge one.
TILE_LOAD = 300  # whose values stay in the cache
PART_LOAD = 16  # below which a thread's time goes to reading the weights
THREAD_WORK = 10_000_000  # multiplications that pay for waking another thread
PART_WORK = 500_000  # and those that pay for waiting for it once more
_HUGE = 2**22  # bytes from which NumPy asks for huge pages, which are much quicker to touch first
_CACHE = 2**20  # bytes that a core has to itself


class Processor:
    """Runs one call."""

    def __init__(self, device: torch.device) -> None:
        if device.type != "cpu":
            raise Unsupported(f"there is no kernel for the device {device}")
        if torch.is_autocast_enabled("cpu"):
            raise Unsupported("autocast is on")
        if numba.config.DISABLE_JIT:
            raise Unsupported("NUMBA_DISABLE_JIT is set")
        self.device = device

    def cut(self, nodes: int, work: int) -> tuple[int, int, int]:
        """The threads and the least and most load, for that many nodes of that much work."""
        threads = max(min(available_threads(), nodes * work // THREAD_WORK), 1)
        least = max(PART_WORK // work, PART_LOAD)
        return threads, least, max(TILE_LOAD, least)

    def empty(self, rows: int, width: int) -> Tensor:
        if rows * width * FLOAT < _HUGE:
            return torch.empty(rows, width, dtype=torch.float32, device=self.device)
        flat = np.empty(rows * width + LANES, np.float32)
        skip = -flat.ctypes.data // FLOAT % LANES
        return torch.from_numpy(flat[skip : skip + rows * width].reshape(rows, width))

    def run(self, code: Code, layout: Layout, buffers: list[int], totals: Tensor | None) -> None:
        """One pass, given the addresses of the code's buffers. A backward one fills ``totals``."""
        common = [code.constants.ctypes.data, *layout.addresses.tolist(), *buffers]
        sums, sums_size = (0, 0) if totals is None else (totals.data_ptr(), totals.numel())
        # Reading what another core has written is slow, so small weights are packed by each.
        is_shared, table, held = code.packed_size * FLOAT > _CACHE, list[list[int]](), []
        for thread, room in enumerate(layout.room.tolist()):
            sizes = [*map(mul, room, code.scratch_widths), code.packed_size, sums_size]
            sizes[PACKED] *= not (is_shared and thread)
            sizes[TOTALS] *= thread > 0
            held.append(self._workspace(thread, sum(sizes) + LANES))
            offsets = [size * FLOAT for size in sizes[:-1]]
            own = list(accumulate(offsets, initial=held[-1].data_ptr()))
            if not thread:
                own[TOTALS] = sums
            elif is_shared:
                own[PACKED] = table[0][PACKED]
            table.append(own + common)
        addresses = np.array(table, np.int64)
        kernel.run(*code.records, *layout[:3], addresses, sums_size, int(totals is not None))

    def _workspace(self, thread: int, size: int) -> Tensor:
        """A thread works in the same memory in every pass, so that it stays in its core's cache."""
        block = _kept.blocks.get(thread)
        if block is None or block.numel() < size:
            block = self.empty(1, size)
            if size * FLOAT < _HUGE:
                _kept.blocks[thread] = block
        return block


class _Kept(threading.local):
    def __init__(self) -> None:
        self.blocks: dict[int, Tensor] = {}


_kept = _Kept()
