"""The eager sweep: torch runs the cell once for each step, under autograd."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from tann_pyg.data.schedule import Groups
from tann_pyg.nn.cells import Projection
from tann_pyg.nn.links import Edges, Links
from tann_pyg.nn.ops import Runs
from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.state_buffer import Tape, recomputed
from tann_pyg.utils.arrays import Array, ranges, take_rows, to_tensor

# A wider level takes several steps on a CPU, so that a step's tensors stay in the cache.
STEP_ROWS = 1024


class _Step(NamedTuple):
    """Some nodes of one level, and their places on the tape."""

    kind: int
    first: int
    last: int
    reads: Tensor
    links: Links
    leaving: Links | None
    """The edges that leave the nodes, where those are stored too."""
    first_sent: int


def run(layer: Any, call: Call, announce: Callable[[int, int, int], None] | None = None) -> Tensor:
    """The layer's result. ``announce`` hears each step's kind and nodes before any of its work."""
    plan, x, cell = call.plan, call.x, layer.cell
    x_rows, out_rows = (to_tensor(rows, x.device) for rows in (call.x_rows, call.out_rows))
    if announce and call.is_table:
        announce(-1, 0, x.size(0))
    source = cell.project(x) if call.is_table else x
    is_one = isinstance(source, Tensor)
    stored_edges = 0 if plan.outgoing is None else len(plan.reads)
    tapes = [Tape(x.new_empty(len(x_rows) + stored_edges, cell.state_width))]
    tapes += map(Tape.holding, [source] if is_one else source)

    def run_block(steps: list[_Step], tapes: list[Tape]) -> None:
        """Their inputs are read and projected together."""
        if announce:
            announce(*steps[0][:3])
        own = cell.at_depth(steps[0].kind // 2)
        read = tuple(tape.read(x_rows[steps[0].first : steps[-1].last]) for tape in tapes[1:])
        projected = (read[0] if is_one else read) if call.is_table else own.project(read[0])
        for step, rows in zip(steps, _split_rows(projected, steps), strict=True):
            received = tapes[0].read(step.reads) if step.reads.size(0) else None
            state, sent = layer.step(own, rows, received, step.links, step.leaving)
            tapes[0].write(state, step.first)
            if sent is not None:
                tapes[0].write(sent, step.first_sent)

    # Lazy weights draw random numbers in their first pass alone.
    recompute = layer.recompute and torch.is_grad_enabled()
    recompute = recompute and not any(map(is_lazy, layer.parameters()))
    for steps in _blocks(_steps(call), 0 if announce else STEP_ROWS):
        if recompute:
            tapes = recomputed(partial(run_block, steps), tapes)
        else:
            run_block(steps, tapes)
    return tapes[0].read(out_rows, layer.out_channels)


def _steps(call: Call) -> Iterator[_Step]:
    plan, edges, device = call.plan, call.edges, call.x.device
    size, kinds, bounds = len(plan.order), plan.kinds, plan.bounds
    if device.type == "cpu":
        pieces = -(-np.diff(bounds) // STEP_ROWS)
        firsts = bounds[:-1].repeat(pieces) + STEP_ROWS * ranges(np.zeros_like(pieces), pieces)
        kinds, bounds = kinds.repeat(pieces), np.append(firsts, size)
    reads = plan.reads
    leaving: Iterator[Any] = repeat(None)
    firsts_sent: Any = repeat(0)
    if plan.outgoing is not None:
        reads, firsts_sent = reads + size, (plan.outgoing.ptr[bounds] + size).tolist()
        leaving = _links(edges, plan.outgoing, bounds, device)
        edges = edges._replace(siblings=None, sibling_attr=None)
    counts = np.diff(plan.incoming.ptr[bounds]).tolist()
    return map(
        _Step,
        kinds.tolist(),
        bounds.tolist(),
        bounds[1:].tolist(),
        to_tensor(reads, device).split_with_sizes(counts),
        _links(edges, plan.incoming, bounds, device),
        leaving,
        firsts_sent,
    )


def _blocks(steps: Iterator[_Step], most: int) -> Iterator[list[_Step]]:
    """Runs of steps with the same weights and at most that many nodes, or single steps."""
    block = [next(steps)]
    for step in steps:
        if step.last > block[0].first + most or step.kind // 2 != block[0].kind // 2:
            yield block
            block = []
        block.append(step)
    yield block


def _links(edges: Edges, groups: Groups, bounds: Array, device: torch.device) -> Iterator[Links]:
    """Each tensor is reordered once and split: a slice per step would cost a full-size gradient."""

    def split(rows: Array, owners: Array, origins: Any = 0) -> Sequence[Tensor]:
        """By the steps' first ``owners``, and counted from each step's origin."""
        counts = np.diff(owners)
        local = rows - np.broadcast_to(origins, owners.shape)[:-1].repeat(counts)
        return to_tensor(local, device).split_with_sizes(counts.tolist(), dim=-1)

    starts = groups.ptr[bounds]
    places = split(np.arange(len(groups.order)), starts, starts)
    runs = map(
        Runs, places, split(groups.owner, starts, bounds), split(groups.ptr[:-1], bounds, starts)
    )
    siblings: list[Iterator[Tensor | None]] = [repeat(None), repeat(None)]
    if edges.siblings is not None:
        pairs, order, ptr = groups.siblings(edges.siblings)
        siblings[0] = _unless_empty(split(pairs, ptr[bounds], starts))
        siblings[1] = _split(edges.sibling_attr, order, ptr[bounds])
    position = split(edges.position[groups.order], starts)
    attr, mask = (_split(each, groups.order, starts) for each in (edges.attr, edges.mask))
    return map(Links, runs, position, attr, *siblings, mask)


def _split(value: Tensor | None, order: Array, starts: Array) -> Iterator[Tensor | None]:
    if value is None:
        return repeat(None)
    rows = take_rows(value, order)
    return _unless_empty(rows.split_with_sizes(np.diff(starts).tolist()))


def _unless_empty(parts: Sequence[Tensor]) -> Iterator[Tensor | None]:
    return (part if part.numel() else None for part in parts)


def _split_rows(rows: Projection, steps: list[_Step]) -> Iterator[Projection]:
    if len(steps) == 1:
        return iter([rows])
    sizes = [step.last - step.first for step in steps]
    if isinstance(rows, Tensor):
        return iter(rows.split_with_sizes(sizes))
    return zip(*(part.split_with_sizes(sizes) for part in rows), strict=True)
