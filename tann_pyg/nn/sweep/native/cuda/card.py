"""What the host does for the GPU's kernel: it uploads the records, and launches each task."""

import threading
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array, offsets, to_tensor
from tann_pyg.data.compiled import announce
from tann_pyg.nn.sweep.native.assembler import Code
from tann_pyg.nn.sweep.native.layout import Layout
from tann_pyg.nn.sweep.native.operations import ARITY
from tann_pyg.nn.sweep.native.records import FLOAT, OPERATIONS, PACKED, PHASES, SCRATCHES, TOTALS
from tann_pyg.nn.sweep.native.values import Unsupported

TILE_LOAD = 200_000  # rows of scratch at a time, which bounds its memory
LAUNCH = {"num_warps": 8, "num_stages": 2}
_ARITIES = np.array([ARITY.get(name, 0) for name in OPERATIONS])
_COPY, _OUTER_PRODUCTS = OPERATIONS.index("copy"), OPERATIONS.index("outer_products")
_ALIGNMENT = 32  # floats


class Card:
    """The ``Machine`` for tensors on a CUDA device."""

    def __init__(self, device: torch.device) -> None:
        if torch.are_deterministic_algorithms_enabled():
            raise Unsupported("deterministic algorithms are on, and the kernel adds in any order")
        if torch.cuda.is_current_stream_capturing():
            raise Unsupported("a CUDA graph is being captured")
        is_rough = torch.backends.cuda.matmul.fp32_precision == "tf32"
        is_rough |= torch.is_autocast_enabled("cuda")
        # Three products of TensorFloat-32 are as exact as one of float32, and quicker.
        self.device, self._precision = device, "tf32" if is_rough else "tf32x3"
        self._kernel, self._blocks = _compile(device, self._precision)
        if isinstance(self._kernel, str):
            raise Unsupported(self._kernel)
        self._graph: tuple[Tensor, list[int]] | None = None

    def cut(self, nodes: int, work: int) -> tuple[int, int, int]:
        return 1, TILE_LOAD, TILE_LOAD

    def empty(self, rows: int, width: int) -> Tensor:
        return torch.empty(rows, width, dtype=torch.float32, device=self.device)

    def run(self, code: Code, layout: Layout, buffers: list[int], totals: Tensor | None) -> None:
        if self._graph is None:
            parts = [layout.starts.ravel(), *layout.indices]
            graph = to_tensor(np.concatenate(parts), self.device)
            places = offsets(np.array(list(map(len, parts))))[1:-1]
            self._graph = graph, (graph.data_ptr() + graph.element_size() * places).tolist()
        (graph, indices), (room,) = self._graph, layout.room
        sizes = np.append(room * code.scratch_widths, code.packed_size)
        places = offsets(-(-sizes // _ALIGNMENT) * _ALIGNMENT)
        scratch, constants = self.empty(1, int(places[-1])), to_tensor(code.constants, self.device)
        own = (scratch.data_ptr() + FLOAT * places[:-1]).tolist()
        own += [0 if totals is None else totals.zero_().data_ptr(), constants.data_ptr()]
        addresses = np.array([*own, *indices, *buffers])
        instructions, panels = _resolved(code, addresses, room)
        records = to_tensor(np.concatenate([instructions, panels]), self.device)

        sections, pitch = code.records[2].tolist(), layout.starts.shape[1]
        tasks = layout.tasks.tolist()
        with torch.cuda.device(self.device):
            if len(panels):
                self._kernel.pack[len(panels), 8](records[len(instructions) :])
            for kind, early, late, first, last, origin, *_ in tasks[:: 1 if totals is None else -1]:
                if totals is not None:
                    early, late = PHASES - late, PHASES - early
                begin, end = sections[kind][early], sections[kind][late]
                # Each block adds to every weight's gradient, so those are left to fewer blocks.
                least = 16 if totals is not None and late == PHASES else 2
                share = max(-(-(last - first) // self._blocks), least)
                if begin < end:
                    given = records, graph, pitch, begin, end, first, last, origin, share
                    launch = self._kernel.run[(-(-(last - first) // share),)]
                    launch(*given, self._precision, **LAUNCH)


def _resolved(code: Code, addresses: Array, room: Array) -> tuple[Array, Array]:
    """The instructions and the panels, with addresses in place of buffers, as ``kernel`` says."""
    instructions, operands, _, packings = code.records
    buffer, index = operands["buffer"], operands["index"]
    is_scratch = buffer < SCRATCHES
    space = buffer * is_scratch
    start = addresses[buffer] + operands["offset"] + operands["slot"] * room[space] * is_scratch
    steps = operands["stride"] // FLOAT, operands["step"] // FLOAT
    rows = np.empty((len(instructions), 5, 6), np.int64)
    rows[:, 1:] = np.stack([start, *steps, addresses[index] * (index > 0), space, is_scratch], -1)
    operation = instructions["operation"]
    is_shared = (index[:, 0] > 0) | (buffer[:, 0] == TOTALS)
    joins = is_shared & (operation != _COPY) & (operation != _OUTER_PRODUCTS)
    rows[:, 0, :4] = instructions.view(np.int64).reshape(-1, 4)
    rows[:, 0, 4], rows[:, 0, 5] = _ARITIES[operation], joins
    source = addresses[packings["buffer"]] + packings["offset"]
    sizes = (
        packings["stride"] // FLOAT,
        packings["step"] // FLOAT,
        packings["depth"],
        packings["width"],
    )
    return rows.reshape(-1, 6), np.stack(
        [source, *sizes, addresses[PACKED] + packings["place"]], -1
    )


@cache
def _compile(device: torch.device, precision: str) -> tuple[Any, int]:
    """The kernel or why there is none, and how many blocks the card runs at once."""
    card = torch.cuda.get_device_properties(device)
    if torch.version.hip or card.major < 8:
        return f"the kernel needs NVIDIA's Ampere or later, not {card.name}", 0
    notice = threading.Timer(2, announce)  # Triton's cache answers sooner
    notice.start()
    try:
        kernel = import_module("tann_pyg.nn.sweep.native.cuda.kernel")
        nothing = torch.zeros(6, dtype=torch.long, device=device)
        with torch.cuda.device(device):
            kernel.run[(1,)](nothing, nothing, *[0] * 7, precision, **LAUNCH)
    except Exception as error:  # it is missing, or finds no C compiler for its launcher
        return f"Triton does not work here: {error!r}", 0
    finally:
        notice.cancel()
    return kernel, card.multi_processor_count
