"""The memory of one call, under the names that its trace uses.

They are ``x``, ``attr``, ``sibling_attr``, ``table``, ``states`` and ``out``, each with its
gradient under ``grad_`` and that name; and the terms and stashes, each under itself.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.native.assembler import TOTAL, Code
from tann_pyg.nn.sweep.native.cpu.processor import Processor
from tann_pyg.nn.sweep.native.cpu.vectors import FLOAT, LANES
from tann_pyg.nn.sweep.native.layout import lay_out
from tann_pyg.nn.sweep.native.program import Program
from tann_pyg.nn.sweep.native.tracer import POSITIONS
from tann_pyg.nn.sweep.native.values import Stash, Unsupported
from tann_pyg.utils.arrays import first_outside


class Buffers:
    """One graph, laid out for one program.

    Attributes:
        stashes: The first row of each, and the end of its last.
    """

    def __init__(self, program: Program, call: Call, learns: bool, processor: Processor) -> None:
        self.program, self.processor, self.out_rows = program, processor, len(call.out_rows)
        cut = processor.cut(len(call.x_rows), program.work)
        self.layout = lay_out(call, len(program.kinds), learns, cut)
        spans = self.layout.spans.tolist()
        self.needs = program.needs(tuple([nodes[1] > 0 for nodes, *_ in spans]))
        self.stashes = {stash: spans[kind][stash.space] for kind, stash in self.needs.stashes}
        self._names: list[Any] = [
            "x",
            "attr",
            "sibling_attr",
            *program.weights,
            "states",
            *self.stashes,
        ]
        self._positions = _positions(program, call) if program.reads_positions else {}

    def forward(
        self, inputs: Sequence[Any], earlier: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """The result, and what the backward pass needs, from the ``inputs`` of ``Sweeping``.

        Random numbers are taken from what an ``earlier`` pass kept, if there was one.
        """
        program, empty = self.program, self.processor.empty
        kept = [empty(self.layout.state_rows, program.state_width)]
        for stash, (first, last) in self.stashes.items():
            if stash.draw is None:  # a product may read a little past the end
                kept.append(empty(last - first + -(-LANES // stash.width), stash.width))
            elif earlier:
                kept.append(earlier[len(kept)])
            else:
                kept.append(stash.draw(empty(last - first, stash.width)))
        if program.table_width:
            kept.append(empty(inputs[0].size(0), program.table_width))
        named = self.named(inputs, kept)
        named["out"] = out = empty(self.out_rows, program.out_width)
        self._run(program.forward, named, None)
        return out, kept

    def backward(
        self, inputs: Sequence[Any], kept: Sequence[Tensor], grad: Tensor, needs: Sequence[bool]
    ) -> list[Tensor | None]:
        """The inputs' gradients. It overwrites the states in ``kept``."""
        program, empty, named = self.program, self.processor.empty, self.named(inputs, kept)
        grads = [
            empty(*inputs[0].shape) if needs[0] else None,
            torch.zeros_like(inputs[1]) if needs[1] else None,
            torch.zeros_like(inputs[2]) if needs[2] else None,
        ]
        named["grad_x"], named["grad_attr"], named["grad_sibling_attr"] = grads
        named["grad_out"], named["grad_states"] = grad, kept[0]
        if program.table_width:
            named["grad_table"] = empty(self.layout.table_copies, program.table_width).zero_()
        named[TOTAL] = total = empty(1, program.totals_size)
        self._run(program.backward, named, total)
        for term, part in program.totals.items():
            named[term] = total.view(-1)[part]
        for views in self.needs.gradients:
            parts = [view.evaluate(named) for view in views]
            # Autograd takes this memory for the weight's own, but a term may serve several.
            if len(views) == 1 and views[0].term is not TOTAL:
                parts = [parts[0].clone()]
            grads.append(reduce(torch.add, parts) if parts else None)
        return grads

    def named(self, inputs: Sequence[Any], kept: Sequence[Tensor]) -> dict[Any, Any]:
        """The buffers of the forward pass. Where there is a table, it is kept last."""
        given = zip(self._names, (*inputs, *kept), strict=False)
        return dict(given, table=kept[-1]) | self._positions

    def _run(self, code: Code, named: dict[Any, Any], totals: Tensor | None) -> None:
        if code.terms:
            with torch.autocast("cpu", enabled=False):
                for term in code.terms:
                    term.evaluate(named)
        buffers = [
            self._origin(name, named) if type(name) is Stash else named[name].data_ptr()
            for name in code.buffers
        ]
        self.processor.run(code, self.layout, buffers, totals)

    def _origin(self, stash: Stash, named: dict[Any, Any]) -> int:
        """The address that row 0 would have."""
        if stash not in named:  # nor is its kind of step in this graph
            return 0
        return named[stash].data_ptr() - self.stashes[stash][0] * stash.width * FLOAT


def _positions(program: Program, call: Call) -> dict[Any, Tensor]:
    """The children's positions, and the indices that the cell makes of them."""
    position, plan = call.edges.position, call.plan
    if position.dtype.kind != "i" or position.ndim != 1:
        raise Unsupported("position is not a vector of integers")
    pairs = zip(POSITIONS.values(), (plan.incoming, plan.outgoing), strict=True)
    known: dict[Any, Tensor] = {
        term: torch.from_numpy(position[edges.order]).long() for term, edges in pairs if edges
    }
    for term, limit in program.limits.items():
        if first_outside(term.evaluate(known).numpy(), limit) >= 0:
            raise Unsupported(f"a position lies outside the {limit} rows that it picks from")
    return known
