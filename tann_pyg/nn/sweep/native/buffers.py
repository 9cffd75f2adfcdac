"""The memory of one call, under the names that its trace uses.

They are ``x``, ``attr``, ``sibling_attr``, ``table``, ``states`` and ``out``, each with its
gradient under ``grad_`` and that name; and the terms and stashes, each under itself.
"""

import threading
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import first_outside
from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.native import kernel
from tann_pyg.nn.sweep.native.assembler import TOTAL, Code
from tann_pyg.nn.sweep.native.layout import lay_out
from tann_pyg.nn.sweep.native.program import Program
from tann_pyg.nn.sweep.native.tracer import POSITIONS
from tann_pyg.nn.sweep.native.values import Stash, Unsupported
from tann_pyg.nn.sweep.native.vectors import FLOAT, LANES

_HUGE = 2**22  # bytes from which NumPy asks for huge pages, which are much quicker to touch first
_CACHE = 2**20  # bytes that a core has to itself
_CPU = torch.device("cpu")


class Buffers:
    """One graph, laid out for one program.

    Attributes:
        stashes: The first row of each, and the end of its last.
    """

    def __init__(self, program: Program, call: Call, learns: bool) -> None:
        self.program, self.out_rows = program, len(call.out_rows)
        self.layout = lay_out(call, len(program.kinds), program.work, learns)
        spans = self.layout.spans.tolist()
        self.needs = program.needs(tuple([nodes[1] > 0 for nodes, *_ in spans]))
        self.stashes = {stash: spans[kind][stash.space] for kind, stash in self.needs.stashes}
        self._names = ["x", "attr", "sibling_attr", *program.weights, "states", *self.stashes]
        self._positions = _positions(program, call) if program.reads_positions else {}

    def forward(
        self, inputs: Sequence[Any], earlier: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """The result, and what the backward pass needs, from the ``inputs`` of ``Sweeping``.

        Random numbers are taken from what an ``earlier`` pass kept, if there was one.
        """
        program = self.program
        kept = [_empty(self.layout.state_rows, program.state_width)]
        for stash, (first, last) in self.stashes.items():
            if stash.draw is None:  # a product may read a little past the end
                kept.append(_empty(last - first + -(-LANES // stash.width), stash.width))
            elif earlier:
                kept.append(earlier[len(kept)])
            else:
                kept.append(stash.draw(_empty(last - first, stash.width)))
        if program.table_width:
            kept.append(_empty(inputs[0].size(0), program.table_width))
        named = self.named(inputs, kept)
        named["out"] = out = _empty(self.out_rows, program.out_width)
        self._run(program.forward, named, 0, 0)
        return out, kept

    def backward(
        self, inputs: Sequence[Any], kept: Sequence[Tensor], grad: Tensor, needs: Sequence[bool]
    ) -> list[Tensor | None]:
        """The inputs' gradients. It overwrites the states in ``kept``."""
        program, named = self.program, self.named(inputs, kept)
        grads = [
            _empty(*inputs[0].shape) if needs[0] else None,
            torch.zeros_like(inputs[1]) if needs[1] else None,
            torch.zeros_like(inputs[2]) if needs[2] else None,
        ]
        named["grad_x"], named["grad_attr"], named["grad_sibling_attr"] = grads
        named["grad_out"], named["grad_states"] = grad, kept[0]
        if program.table_width:
            named["grad_table"] = _empty(self.layout.table_copies, program.table_width).zero_()
        named[TOTAL] = total = _empty(1, program.totals_size)
        self._run(program.backward, named, total.data_ptr(), program.totals_size)
        for term, part in program.totals.items():
            named[term] = total.view(-1)[part]
        for first, *others in (views or [None] for views in self.needs.gradients):
            grads.append(
                first and sum([each.evaluate(named) for each in others], first.evaluate(named))
            )
        return grads

    def named(self, inputs: Sequence[Any], kept: Sequence[Tensor]) -> dict[Any, Any]:
        return (
            dict(zip(self._names, (*inputs, *kept), strict=False), table=kept[-1]) | self._positions
        )

    def _run(self, code: Code, named: dict[Any, Any], totals: int, totals_size: int) -> None:
        for term in code.terms:
            term.evaluate(named)
        layout, is_backward = self.layout, code is self.program.backward
        common = [code.constants.data_ptr(), *layout.addresses.tolist()]
        common += [
            self._origin(name, named) if type(name) is Stash else named[name].data_ptr()
            for name in code.buffers
        ]
        # Reading what another core has written is slow, so small weights are packed by each.
        is_shared, table, held = code.packed_size * FLOAT > _CACHE, list[list[int]](), []
        for thread, room in enumerate(layout.room.tolist()):
            sizes = [*map(mul, room, code.scratch_widths), code.packed_size, totals_size]
            sizes[kernel.PACKED] *= not (is_shared and thread)
            held.append(_workspace.take(thread, sum(sizes) + LANES))
            own = list(
                accumulate([size * FLOAT for size in sizes[:-1]], initial=held[-1].data_ptr())
            )
            if not thread:
                own[kernel.TOTALS] = totals
            elif is_shared:
                own[kernel.PACKED] = table[0][kernel.PACKED]
            table.append(own + common)
        addresses = np.array(table, np.int64)
        kernel.run(*code.records, *layout[:3], addresses, totals_size, int(is_backward))

    def _origin(self, stash: Stash, named: dict[Any, Any]) -> int:
        """The address that row 0 would have."""
        if stash not in named:  # nor is its kind of step in this graph
            return 0
        return named[stash].data_ptr() - self.stashes[stash][0] * stash.width * FLOAT


class _Workspace(threading.local):
    """Each thread works in the same memory in every pass, which stays in its core's cache."""

    def __init__(self) -> None:
        self._kept: dict[int, Tensor] = {}

    def take(self, thread: int, size: int) -> Tensor:
        block = self._kept.get(thread)
        if block is None or block.numel() < size:
            block = _empty(1, size)
            if size * FLOAT < _HUGE:
                self._kept[thread] = block
        return block


_workspace = _Workspace()


def _positions(program: Program, call: Call) -> dict[Any, Tensor]:
    """The children's positions, and the indices that the cell makes of them."""
    position, plan = call.edges.position, call.plan
    if position.dtype != np.int64 or position.ndim != 1:
        raise Unsupported("position is not a vector of int64")
    pairs = zip(POSITIONS.values(), (plan.incoming, plan.outgoing), strict=True)
    known = {term: torch.from_numpy(position[edges.order]) for term, edges in pairs if edges}
    for term, limit in program.limits.items():
        if first_outside(term.evaluate(known).numpy(), limit) >= 0:
            raise Unsupported(f"a position lies outside the {limit} rows that it picks from")
    return known


def _empty(rows: int, width: int) -> Tensor:
    if rows * width * FLOAT < _HUGE:
        return torch.empty(rows, width, dtype=torch.float32, device=_CPU)
    flat = np.empty(rows * width + LANES, np.float32)
    skip = -flat.ctypes.data // FLOAT % LANES
    return torch.from_numpy(flat[skip : skip + rows * width].reshape(rows, width))
