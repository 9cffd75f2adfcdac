"""The memory of one call, under the names that its trace uses.

Rows of floats: ``x``, ``attr``, ``sibling_attr``, ``table``, ``states`` and ``out``, each with its
gradient under ``grad_`` and that name. Indices: under a space's name, where its rows come from;
and under ``owner of`` and that name, the row that each belongs to.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array
from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.native import kernel
from tann_pyg.nn.sweep.native.assembler import TOTAL, Code
from tann_pyg.nn.sweep.native.program import Program
from tann_pyg.nn.sweep.native.threads import available_threads
from tann_pyg.nn.sweep.native.tiles import make_tasks, separate_uses
from tann_pyg.nn.sweep.native.tracer import EDGES, NODES, OUTPUTS, POSITIONS, READS, SENT, SIBLINGS, USES
from tann_pyg.nn.sweep.native.values import Space, Stash, Term, Unsupported
from tann_pyg.nn.sweep.native.vectors import FLOAT, LANES
from tann_pyg.nn.sweep.schedule import Groups

TILE_LOAD = 192  # a node counts two, and an edge one
THREAD_WORK = 3_000_000  # multiplications that pay for waking another thread
PART_WORK = 500_000  # and those that pay for waiting for it once more
_HUGE = 2**22  # bytes from which NumPy asks for huge pages, which are much quicker to touch first


class Buffers:
    """One graph, laid out for one program."""

    def __init__(self, program: Program, call: Call, state_width: int, out_width: int) -> None:
        plan, self.program = call.plan, program
        self.state_width, self.out_width = state_width, out_width
        size, incoming = len(plan.order), plan.incoming
        self.starts = starts = np.zeros((len(Space), size + 1), np.int64)
        self.indices: dict[Hashable, Array] = {"x_rows": call.x_rows, "reads": plan.reads}
        self.indices |= {"starts": incoming.ptr, "edges": np.arange(len(plan.reads))}
        starts[NODES] = np.arange(size + 1)
        self.known: dict[Any, Tensor] = {}
        for space, edges in ((EDGES, incoming), (SENT, plan.outgoing)):
            if edges is not None:
                self._own(space, *edges)
                self.known[POSITIONS[space]] = torch.from_numpy(call.edges.position[edges.order])
        if call.edges.siblings is not None:
            pairs, order, starts[SIBLINGS] = (plan.outgoing or incoming).siblings(call.edges.siblings)
            self.indices |= {"sibling_sources": pairs[0], "sibling_targets": pairs[1]}
            self.indices["SIBLINGS"] = order
        self._own(OUTPUTS, *Groups.of(call.out_rows, size))
        self.kept_space = NODES if plan.outgoing is None else SENT
        self._check_positions()

        kinds, firsts, lasts = plan.kinds, plan.bounds[:-1], plan.bounds[1:]
        if call.is_table:
            self.table_size, table = call.x.size(0), len(program.kinds) - 1
            pairs = zip((table, 0, self.table_size), (kinds, firsts, lasts), strict=True)
            kinds, firsts, lasts = (np.concatenate([[one], others]) for one, others in pairs)
        self.threads = max(min(available_threads(), size * program.work // THREAD_WORK), 1)
        least = max(PART_WORK // program.work, 8)
        self.tasks, self.room = make_tasks(
            kinds, firsts, lasts, starts, self.threads, least, max(TILE_LOAD, least)
        )
        steps = list(zip(kinds.tolist(), firsts.tolist(), lasts.tolist(), strict=True))
        begins = {kind: first for kind, first, _ in reversed(steps)}
        self.spans = {kind: (begins[kind], last) for kind, _, last in steps}
        """For each kind of step that the graph has, its first node and the end of its last."""
        self.stashes = {
            stash: tuple(starts[stash.space, list(span)].tolist())
            for kind, span in self.spans.items()
            for stash in program.kinds[kind].stashes
        }

    def _own(self, space: Space, order: Array, ptr: Array, owner: Array) -> None:
        self.starts[space, : len(ptr)] = ptr
        self.indices[space.name], self.indices[f"owner of {space.name}"] = order, owner

    def _check_positions(self) -> None:
        for term, limit in self.program.limits.items():
            if (term.evaluate(self.known).numpy().view(np.uint64) >= limit).any():
                raise Unsupported(f"a position lies outside the {limit} rows that it picks from")

    def forward(
        self, inputs: Sequence[Any], learns: bool, earlier: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """The result, and what the backward pass needs, from the ``inputs`` of ``Sweeping``.

        Random numbers are taken from what an ``earlier`` pass kept, if there was one.
        """
        rows = int(self.starts[self.kept_space, -1])
        rows += self._lay_out_readers(rows) if learns else 0
        kept = [_empty(rows, self.state_width)]
        kept += [_empty(self.table_size, width) for width in [self.program.table_width] if width]
        for stash, (first, last) in self.stashes.items():
            if stash.draw and earlier:
                kept.append(earlier[len(kept)])
            elif stash.draw:
                kept.append(stash.draw(_empty(last - first, stash.width)))
            else:  # a product may read a little past the end
                kept.append(_empty(last - first + -(-LANES // stash.width), stash.width))
        out = _empty(len(self.indices["OUTPUTS"]), self.out_width)
        self._run(self.program.forward, self._named(inputs, kept) | {"out": out}, 0)
        return out, kept

    def _lay_out_readers(self, size: int) -> int:
        """The gradient that an edge passes back replaces the state that it alone read.

        Returns how many further rows the other edges need.
        """
        reads = self.indices["reads"]
        order, ptr, owner = Groups.of(reads, size)
        is_shared = (ptr[1:] - ptr[:-1] > 1)[reads]
        self.indices["grad_reads"] = rows = reads.copy()
        rows[is_shared] = further = np.arange(size, size + np.count_nonzero(is_shared))
        self._own(READS, rows[order], ptr[self.starts[self.kept_space]], owner)
        return len(further)

    def backward(
        self, inputs: Sequence[Any], kept: Sequence[Tensor], grad: Tensor, needs: Sequence[bool]
    ) -> list[Tensor | None]:
        """The inputs' gradients. It overwrites the states in ``kept``."""
        program, named = self.program, self._named(inputs, kept)
        x, *attrs = inputs[:3]
        grads = [_empty(*x.shape) if needs[0] else None]
        grads += [torch.zeros_like(each) if need else None for each, need in zip(attrs, needs[1:], strict=False)]
        named |= zip(("grad_x", "grad_attr", "grad_sibling_attr"), grads, strict=True)
        named |= {"grad_out": grad, "grad_states": kept[0]}
        if program.table_width:
            given = (self.indices["x_rows"], self.table_size, self.threads, len(program.kinds) - 1)
            self.indices["copies"], rows = separate_uses(self.tasks, *given)
            self._own(USES, *Groups.of(rows, self.table_size))
            named["grad_table"] = _empty(len(rows), program.table_width).zero_()
        totals = _empty(self.threads, program.totals_size).zero_()
        self._run(program.backward, named, totals.data_ptr())

        named[TOTAL] = total = totals[0] if self.threads == 1 else totals.sum(dim=0)
        named |= {term: total[part] for term, part in program.totals.items()}
        for number in range(len(program.weights)):
            views = dict.fromkeys(program.kinds[kind].gradients.get(number) for kind in self.spans)
            parts = [view.evaluate(named) for view in views if view is not None]
            grads.append(sum(parts[1:], parts[0]) if parts else None)
        return grads

    def by_stash(self, kept: Sequence[Tensor]) -> dict[Stash, Tensor]:
        return dict(zip(reversed(self.stashes), reversed(kept), strict=False))

    def _named(self, inputs: Sequence[Any], kept: Sequence[Tensor]) -> dict[Any, Any]:
        names = ["x", "attr", "sibling_attr", *self.program.weights, "states"]
        names += [*["table"] * bool(self.program.table_width), *self.stashes]
        return self.known | dict(zip(names, (*inputs, *kept), strict=True))

    def _run(self, code: Code, named: dict[Any, Any], totals: int) -> None:
        addresses, size = [], 0
        for rows, width in zip(self.room[-1].tolist(), code.scratch_widths, strict=True):
            addresses.append(size * FLOAT)
            size += rows * width
        scratch = _empty(1, size + code.packed_size + LANES)
        start = scratch.data_ptr()
        addresses = [start + offset for offset in addresses]
        addresses += [totals, start + size * FLOAT, code.constants.ctypes.data]
        addresses += [self._address(name, named) for name in code.buffers]
        layout = (self.tasks, self.starts, self.room, np.array(addresses, np.int64))
        sizes = (self.program.totals_size * FLOAT, self.threads, int(code is self.program.backward))
        kernel.run(kernel.Job(*code.records, *layout, *sizes))

    def _address(self, name: Hashable, named: dict[Any, Any]) -> int:
        if name in self.indices:
            return self.indices[name].ctypes.data
        if isinstance(name, Stash):  # it starts at the first row that its kind of step has
            if name not in self.stashes:
                return 0
            return named[name].data_ptr() - self.stashes[name][0] * name.width * FLOAT
        return (name.evaluate(named) if isinstance(name, Term) else named[name]).data_ptr()


def _empty(rows: int, width: int) -> Tensor:
    if rows * width * FLOAT < _HUGE:
        return torch.empty(rows, width, dtype=torch.float32, device="cpu")
    flat = np.empty(rows * width + LANES, np.float32)
    skip = -flat.ctypes.data // FLOAT % LANES
    return torch.from_numpy(flat[skip : skip + rows * width].reshape(rows, width))
