"""What a trace is made of: values with a row for each node or edge, and terms of the weights."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, NamedTuple

from torch import Tensor


class Unsupported(Exception):
    """The native sweep cannot run this. The message tells the user why."""


class Space(IntEnum):
    """What has rows. Each is sorted by node, so that a run of nodes owns a run of rows."""

    NODES = 0
    EDGES = 1
    """Those that the nodes receive."""
    SENT = 2
    """The edges that they send along, where A_c mixes those."""
    SIBLINGS = 3
    READS = 4
    """The edges that read what the nodes have computed."""
    OUTPUTS = 5
    """The rows of the result."""
    USES = 6
    """The threads' copies of each row of a table."""


class Index(Enum):
    """The buffers of row numbers. For most spaces they say whence a row comes, and whose it is."""

    X_ROW, FIRST_EDGE, EDGE_COLUMN, EDGE_OWNER, EDGE_STATE, SENT_COLUMN, SENT_OWNER = range(7)
    SIBLING_COLUMN, SIBLING_SOURCE, SIBLING_TARGET = range(7, 10)
    TABLE_COPY = 10
    """For each node, the row of the table's gradient that it adds to."""
    EDGE_GRADIENT = 11
    """For each edge, the row in which it passes back the gradient of the state that it has read."""
    READ_GRADIENT, READ_OWNER, OUTPUT_ROW, OUTPUT_OWNER, USE_COPY, USE_OWNER = range(12, 18)


@dataclass(eq=False)
class Term:
    """A tensor that torch computes outside the kernel: before it, or from its totals after it.

    One without a function is given: a weight, the positions, or a total over rows.
    """

    function: Callable[..., Any] | None = None
    arguments: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    is_late: bool = False

    def evaluate(self, known: dict[Any, Any]) -> Tensor:
        if self not in known:
            assert self.function is not None
            known[self] = self.function(*_evaluated(self.arguments, known), **self.options)
        return known[self]


class View(NamedTuple):
    """Part of a term's memory."""

    term: Term
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def evaluate(self, known: dict[Any, Any]) -> Tensor:
        base = self.term.evaluate(known)
        return base.as_strided(self.shape, self.strides, base.storage_offset() + self.offset)


def _evaluated(given: Any, known: dict[Any, Any]) -> Any:
    if isinstance(given, Term | View):
        return given.evaluate(known)
    return [_evaluated(each, known) for each in given] if isinstance(given, list | tuple) else given


@dataclass(eq=False)
class Stash:
    """Rows that last from the forward pass to the backward one: a product, or random numbers."""

    space: Space
    width: int
    draw: Callable[[Tensor], Tensor] | None = None


@dataclass(eq=False)
class Value:
    """``width`` columns for each row of a space; or, with no space, the same for all rows."""

    space: Space | None
    width: int
    buffer: Hashable = None
    """Where it lies, unless in a tile's scratch: a name, a ``Term``, a ``Stash`` or a number."""
    instructions: list["Instruction"] = field(default_factory=list)
    """Those that write it."""
    points_into: Space | None = None
    """Set for row numbers."""
    is_integer: bool = False

    def sources(self) -> Iterator["Value"]:
        for instruction in self.instructions:
            yield from (each.value for each in instruction.sources if each.value is not self)


class Operand(NamedTuple):
    """Columns of a value, from ``column`` on; with a ``step`` of 0, that one column repeated."""

    value: Value
    column: int = 0
    step: int = 1
    picks: Hashable = None
    """The buffer that says which row to take for each row of the instruction."""
    stride: int | None = None
    """From row to row, where the value is a matrix of weights."""


class Instruction(NamedTuple):
    """An operation of the kernel, on ``width`` columns of each row in the ``space``."""

    operation: str
    space: Space
    width: int
    target: Operand
    sources: tuple[Operand, ...]
    depth: int = 0
    """A product's inner width; the other width of outer products."""


ZERO = Operand(Value(None, 1, 0.0), step=0)


def written(target: Operand, operation: str, space: Space, width: int, *sources: Operand) -> Value:
    """The target's value, after one more instruction that writes it."""
    target.value.instructions.append(Instruction(operation, space, width, target, sources))
    return target.value


def ancestry(values: Iterable[Value], done: set[Value]) -> list[Value]:
    """These values and all that they need, each after its sources. They join those ``done``."""
    found = []
    for value in values:
        if value not in done:
            done.add(value)
            found += [*ancestry(value.sources(), done), value]
    return found
