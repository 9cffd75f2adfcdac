"""The control-flow graph, and the steps from which it is built."""

from typing import Any

from tann_pyg.convert.python.flow.scopes import Scope
from tann_pyg.convert.python.syntax import Syntax

# A value: its syntax node, and the range of ``Blocks.reads`` that lies below that node.
Value = tuple[int, int, int]
# What happens to ``scope[name]``, with an index into ``reads``, a ``Value``, or nothing.
READ, BIND, DELETE, INHERIT = range(4)
Event = tuple[int, Scope, str, Any]


class Blocks:
    """Basic blocks, each a run of *segments*.

    Values are followed from segment to segment. A block has several where a jump leaves it
    between two bindings, as an exception may. Segments are numbered so that only the jumps back
    to a loop's head go down; segment 0 stands above all that nothing leads to.

    A block is opened only when something runs in it. Until then ``ends`` holds the segments that
    lead to whatever comes next, so branches meet without an empty block.
    """

    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        self.kinds: list[str] = []
        self.lines: list[int] = []
        self.pieces: list[int] = []  # the syntax nodes that run, in order
        self.piece_blocks: list[int] = []
        self.edges: list[tuple[int, int]] = []

        self.block_of = [0]
        self.before: list[list[int]] = [[]]
        self.events: list[list[Event]] = [[]]
        self.reads: list[int] = []
        self.calls: list[tuple[int, int]] = []  # what is called, and in which block
        self.frames: dict[int, tuple[int, int]] = {}  # a function's entry and exit
        self.classes: dict[int, dict[str, list[int]]] = {}  # a class's methods, by name
        self.statements: list[int] = []

        self.scope = Scope("module")
        self.segment = 0  # the open one, or 0
        self.ends: list[int] = []
        self.raising: list[int] | None = None  # the segments that a handler guards
        self._last_raising = 0

    def add_block(self, kind: str, line: int) -> int:
        """A block that is joined to nothing yet."""
        self.kinds.append(kind)
        self.lines.append(line)
        return len(self.kinds) - 1

    def open(self, line: int, kind: str = "Block") -> None:
        """Start a block that the loose ends lead to."""
        before = self.leave()
        block = self.add_block(kind, line)
        self.lead(before, block)
        self.start_segment(block, before)

    def lead(self, ends: list[int], block: int) -> None:
        """Draw the edges from some segments' blocks to another."""
        for end in ends:
            self.edges.append((self.block_of[end], block))

    def start_segment(self, block: int, before: list[int]) -> None:
        """Continue in a new segment of ``block``, with the values that leave ``before``."""
        self.segment = len(self.before)
        self.block_of.append(block)
        self.before.append(before)
        self.events.append([])

    def fork(self) -> int:
        """Go on in the same block, and return the segment up to here, which may jump away."""
        segment = self.segment
        self.start_segment(self.block_of[segment], [segment])
        return segment

    def leave(self) -> list[int]:
        """Take the loose ends. What runs next has no way in, until ``resume`` gives it one."""
        ends = [self.segment] if self.segment else self.ends
        self.segment, self.ends = 0, []
        return ends

    def resume(self, ends: list[int]) -> None:
        """Add loose ends, so that what runs next starts a block. The list is used up."""
        others = self.leave()
        if len(others) > len(ends):  # extending the longer keeps a ladder of elif linear
            others, ends = ends, others
        ends += others
        self.ends = ends

    def loop_back(self, head: int) -> None:
        """Lead the loose ends to an earlier segment."""
        ends = self.leave()
        self.lead(ends, self.block_of[head])
        self.before[head] += ends

    def run(self, node: int, may_raise: bool = True) -> None:
        """Put a statement, or a part of one, into the open block or a new one."""
        if not self.segment:
            self.open(self.syntax.lines[node])
        self.pieces.append(node)
        self.piece_blocks.append(self.block_of[self.segment])
        if may_raise and self.raising is not None:
            self.may_raise()

    def may_raise(self) -> None:
        """Let the nearest handler see the variables as they are now."""
        if self.raising is not None:
            if not self.raising or self.raising[-1] != self.segment:
                self.raising.append(self.segment)
            self._last_raising = self.segment

    def bind(self, name: str, value: Value | None, scope: Scope | None = None) -> None:
        """Give a name a value, or delete it."""
        scope = self.scope if scope is None else scope
        if self._last_raising == self.segment:
            self.fork()
        scope.local[name] = None
        self.events[self.segment].append((DELETE if value is None else BIND, scope, name, value))
