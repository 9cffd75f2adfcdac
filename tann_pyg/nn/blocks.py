"""A plan's steps, gathered into blocks whose inputs are read and projected together."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from torch import Tensor

from tann_pyg.nn.cells import Projection
from tann_pyg.nn.links import Edges, Links
from tann_pyg.nn.schedule import STEP_ROWS, Plan


class PlannedStep(NamedTuple):
    """Some nodes of one level, and their places on the tape."""

    start: int
    size: int
    depth: int
    reads: Tensor
    links: Links
    sent: Links | None
    """The edges that leave the nodes, where those are stored too."""
    sent_start: int


class Block(NamedTuple):
    """Steps that together have at most ``STEP_ROWS`` nodes, or one step."""

    steps: list[PlannedStep]
    inputs: Tensor
    """Each node's row of ``x``."""

    @property
    def sizes(self) -> list[int]:
        return [step.size for step in self.steps]

    def split(self, rows: Projection) -> Iterator[Projection]:
        """From a row for each node of the block to those of each step."""
        if len(self.steps) == 1:
            return iter([rows])
        if isinstance(rows, Tensor):
            return iter(rows.split_with_sizes(self.sizes))
        return zip(*(part.split_with_sizes(self.sizes) for part in rows), strict=True)


def make_blocks(plan: Plan, edges: Edges, inputs: Tensor) -> Iterator[Block]:
    """``inputs`` holds each node's row of ``x``, in the plan's order."""
    leaving: Iterator[Links | None] = repeat(None)
    if plan.outgoing is not None:
        leaving = edges.split(plan.outgoing)
        edges = edges._replace(siblings=None, sibling_attr=None)
    steps: list[PlannedStep] = []
    first, start, sent_start = 0, 0, len(plan.order)
    for size, depth, reads, links, sent in zip(
        plan.sizes, plan.depths, plan.reads, edges.split(plan.incoming), leaving, strict=False
    ):
        if steps and start + size > first + STEP_ROWS:
            yield Block(steps, inputs[first:start])
            steps, first = [], start
        steps.append(PlannedStep(start, size, depth, reads, links, sent, sent_start))
        start += size
        sent_start += 0 if sent is None else sent.target.size(0)
    yield Block(steps, inputs[first:])
