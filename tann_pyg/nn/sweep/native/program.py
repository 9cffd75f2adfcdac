"""From a trace to the kernel's instructions: what runs when, what is kept, and where it lies."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import compress
from typing import Any, NamedTuple

from tann_pyg.nn.sweep.native.assembler import TOTAL, Assembler, Code
from tann_pyg.nn.sweep.native.cpu.vectors import LANES
from tann_pyg.nn.sweep.native.tracer import POSITIONS, Step, Tracer
from tann_pyg.nn.sweep.native.values import ZERO, Space, Stash, Term, Value, View, ancestry


class Kind(NamedTuple):
    """What a call needs to know of one kind of step."""

    stashes: list[Stash]
    """The random numbers come first, in the order in which the cell asks for them."""
    gradients: dict[int, View]


class Needs(NamedTuple):
    """What the kinds of step in one graph need between them."""

    stashes: list[tuple[int, Stash]]
    gradients: list[list[View]]
    """The parts of each weight's gradient. One that no step reaches has none, as in torch."""


class Program:
    """A layer's two passes.

    Attributes:
        totals: Where each sum over rows stands in ``TOTAL``, if it is no gradient as it is.
        work: About the multiplications that one node costs.
    """

    def __init__(self, trace: Tracer, recompute: bool) -> None:
        self.weights, self.limits = trace.terms, trace.low.limits
        self.table_width = trace.table_width if trace.signature.is_table else 0
        self.state_width, self.out_width = trace.layer.cell.state_width, trace.layer.out_channels
        self.kinds: list[Kind] = []
        self.totals: dict[Term, slice] = {}
        self.totals_size = 0
        self._places: dict[Hashable, int] = {}
        self._shared: dict[int, View] = {}
        forward, backward = Assembler(self._places), Assembler(self._places)
        for step in trace.steps:
            sinks = step.backward + self._place_totals(step, trace.low.totals)
            _fuse_additions(ancestry(step.forward + sinks, set()))
            # Nodes without children are many, and computing them again costs no more than memory.
            kept = _products_needed(step.forward, sinks) if step.receives and not recompute else []
            stashes = list(step.draws)
            for value in kept:
                assert value.space is not None
                stashes.append(stash := Stash(value.space, value.width))
                value.buffer = stash
            forward.add(_phases(step.forward, "states", set()))
            backward.add(_phases(sinks, "grad_states", set(kept)))
            self.kinds.append(Kind(stashes, step.gradients))
        self.forward: Code = forward.finish()
        self.backward: Code = backward.finish()
        self.reads_positions = not {*POSITIONS.values()}.isdisjoint(
            _terms_in(self.forward.buffers + self.backward.buffers)
        )
        self._chosen: dict[tuple[bool, ...], Needs] = {}
        self.work = max(_work(ancestry(step.forward, set())) for step in trace.steps)

    def needs(self, present: tuple[bool, ...]) -> Needs:
        """For a graph with these kinds of step."""
        if present not in self._chosen:
            kinds = dict(compress(enumerate(self.kinds), present))
            parts = [
                dict.fromkeys(
                    kind.gradients[number] for kind in kinds.values() if number in kind.gradients
                )
                for number in range(len(self.weights))
            ]
            stashes = [(number, stash) for number, kind in kinds.items() for stash in kind.stashes]
            self._chosen[present] = Needs(stashes, list(map(list, parts)))
        return self._chosen[present]

    def _place_totals(self, step: Step, totals: dict[Term, Value]) -> list[Value]:
        """All kinds of step add to one total where that is a weight's gradient as it stands."""
        uses = Counter(term for term in _terms_in(list(step.gradients.values())) if term in totals)
        direct = {
            view.term: number
            for number, view in step.gradients.items()
            if uses[view.term] == 1 and _is_all(view, totals[view.term].width)
        }
        for term in uses:
            size, start = totals[term].width, self.totals_size
            if term in direct:
                number = direct[term]
                whole = step.gradients[number]._replace(term=TOTAL, offset=start)
                step.gradients[number] = self._shared.setdefault(number, whole)
                start = step.gradients[number].offset
            else:
                self.totals[term] = slice(start, start + size)
            self._places[term] = start
            self.totals_size = max(self.totals_size, start + -(-size // LANES) * LANES)
        return [totals[term] for term in uses]


def _terms_in(given: Any) -> Iterator[Term]:
    if isinstance(given, Term):
        yield given
        yield from _terms_in(given.arguments)
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _terms_in(each)


def _is_all(view: View, size: int) -> bool:
    """Whether it shows that many elements in their own order."""
    strides = [math.prod(view.shape[dim + 1 :]) for dim in range(len(view.shape))]
    pairs = zip(view.shape, view.strides, strides, strict=True)
    return math.prod(view.shape) == size and all(n == 1 or a == b for n, a, b in pairs)


def _is_product(value: Value) -> bool:
    return bool(value.instructions) and value.instructions[0].operation == "product"


def _fuse_additions(values: list[Value]) -> None:
    """A product that is only added to something starts from that, in place of zero."""
    uses = Counter(source for value in values for source in value.sources())
    for value in values:
        if value.buffer is not None or [each.operation for each in value.instructions] != ["add"]:
            continue
        a, b = value.instructions[0].sources
        for other, part in ((a, b), (b, a)):
            product = part.value
            is_whole = product.width == value.width and part.step and other.step
            if is_whole and _is_product(product) and uses[product] == 1:
                (instruction,) = product.instructions
                left, right, addend = instruction.sources
                if addend.value is ZERO.value:
                    target, sources = value.instructions[0].target, (left, right, other)
                    value.instructions = [instruction._replace(target=target, sources=sources)]
                    break


def _products_needed(forward: list[Value], backward: list[Value]) -> list[Value]:
    """The backward pass computes all else again, which is quicker than reading it from memory."""
    products = [value for value in ancestry(forward, set()) if _is_product(value)]
    users = ancestry(backward, set(products))
    needed = {source for value in users for source in value.sources()}
    return [product for product in products if product in needed]


def _phases(sinks: list[Value], carried: str, done: set[Value]) -> list[list[Value]]:
    """The values to compute before a tile's levels, for each level, and after them.

    Only the buffer ``carried`` passes from level to level.
    """
    waits, early = set[Value](), []
    for value in ancestry(sinks, set(done)):
        sources = list(value.sources())
        if any(each in waits or each.buffer == carried for each in sources):
            waits.add(value)
        # The states' gradients overwrite the states, so those are read first.
        elif _is_product(value) or any(each.buffer == "states" for each in sources):
            early.append(value)
    passed_on = [value for value in sinks if value.buffer == carried]
    return [ancestry(values, done) for values in (early, passed_on, sinks)]


def _work(values: list[Value]) -> int:
    """Another operation costs about as much as a product with sixteen rows of weights."""
    instructions = (each for value in values for each in value.instructions)
    return sum(
        each.width * (each.depth or 16) * (1 + (each.space != Space.NODES)) for each in instructions
    )
