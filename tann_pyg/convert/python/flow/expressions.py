"""The control flow inside expressions, and the names that they read and bind."""

from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar

from tann_pyg.convert.python.flow.blocks import READ, Blocks, Value
from tann_pyg.convert.python.flow.scopes import Scope

# A step yields each step that it would otherwise call, so that nesting needs no stack of Python's.
Step = Iterator["Step"]
Rules = dict[str, Callable[..., Step]]


def finish(step: Step) -> None:
    """Run a step, and all that it yields, depth first."""
    waiting = [step]
    while waiting:
        inner = next(waiting[-1], None)
        if inner is None:
            waiting.pop()
        else:
            waiting.append(inner)


class Expressions(Blocks):
    """Lays expressions into blocks, in the order in which Python evaluates them.

    An operand that may be skipped gets a block. Where the branches meet, the statement goes on in
    a new block, so a block is open before and after ``evaluate``.
    """

    statement = 0  # the one that is running

    def evaluate(self, *roots: int) -> Step:
        """Evaluate some nodes, one after the other."""
        nodes, types, _, _, first, _, _ = self.syntax
        reads, scope, rules = self.reads, self.scope, self._expressions
        if self.raising is not None:
            self.may_raise()
        events = self.events[self.segment]
        waiting = list(roots[::-1])
        while waiting:
            node = waiting.pop()
            if node < 0:  # a call whose arguments are ready
                self.calls.append((~node, self.block_of[self.segment]))
                continue
            kind = types[node]
            if kind == "Name":
                events.append((READ, scope, nodes[node].id, len(reads)))
                reads.append(node)
            elif kind == "Attribute":
                waiting.append(first[node])
            elif kind in rules and (kind != "Compare" or len(nodes[node].ops) > 1):
                yield rules[kind](self, node)
                events = self.events[self.segment]
            elif first[node] != first[node + 1]:
                if kind == "Call":
                    waiting.append(~first[node])
                waiting += range(first[node + 1] - 1, first[node] - 1, -1)

    def branch(self, test: int, otherwise: list[int]) -> Step:
        """Go on where ``test`` holds, and add the ends where it fails to ``otherwise``."""
        kind, start = self.syntax.types[test], self.syntax.first[test]
        operator = self.syntax.types[start] if kind in ("BoolOp", "UnaryOp") else None
        if operator == "Not":
            failed: list[int] = []
            yield self.branch(start + 1, failed)
            otherwise += self.leave()
            self.resume(failed)
        elif operator in ("And", "Or"):
            passed: list[int] = []
            for operand in range(start + 1, self.syntax.first[test + 1]):
                if operand > start + 1:
                    self.run(operand)
                if operator == "And" or operand + 1 == self.syntax.first[test + 1]:
                    yield self.branch(operand, otherwise)
                else:
                    failed = []
                    yield self.branch(operand, failed)
                    passed += self.leave()
                    self.resume(failed)
            self.resume(passed)
        else:
            yield self.evaluate(test)
            self.ends = self.leave()
            otherwise += self.ends

    def assign(self, target: int, value: Value | None) -> Step:
        """Bind the names in a target to a value, or with ``None`` delete them."""
        nodes, types, _, _, first, _, _ = self.syntax
        waiting = [target]
        while waiting:
            node = waiting.pop()
            if types[node] == "Name":
                if value is None:
                    self.may_raise()
                self.bind(nodes[node].id, value)
            elif types[node] in ("Tuple", "List", "Starred"):
                self.may_raise()
                waiting += range(first[node + 1] - 2, first[node] - 1, -1)  # all but the context
            else:
                yield self.evaluate(node)

    def value(self, node: int, start: int) -> Value:
        """A node that has just been evaluated, from the time when there were ``start`` reads."""
        return node, start, len(self.reads)

    def next_item(self, loop: int, target: int, items: Value) -> Step:
        """Fill a loop's head, which is the next segment. Only the way on binds the target."""
        self.run(loop)
        self.fork()
        yield self.assign(target, items)
        self.resume([])

    def enter(self, function: int, parameters: Iterable[int], header: Value) -> int:
        """Bind a function's parameters in its entry, which is open, and return that block."""
        self.scope = Scope("function", self.scope, function)
        for node in parameters:
            if self.syntax.types[node] == "arg":
                self.bind(self.syntax.nodes[node].arg, (node, header[1], header[2]))
        return self.block_of[self.segment]

    def close(self, function: int, entry: int) -> None:
        """Lead the loose ends to a function's exit."""
        node = self.syntax.nodes[function]
        last = self.add_block("Exit", getattr(node, "end_lineno", 0) or 0)
        self.lead(self.leave(), last)
        self.frames[function] = entry, last

    def children(self, node: int) -> range:
        """The numbers of a node's children."""
        return range(self.syntax.first[node], self.syntax.first[node + 1])

    def _meet(self, ends: list[int]) -> None:
        self.resume(ends)
        self.run(self.statement)

    def _short_circuit(self, node: int) -> Step:
        """``a and b``, ``a or b`` and ``a < b < c``."""
        operands = [c for c in self.children(node) if self.syntax.fields[c] not in ("op", "ops")]
        certain = 2 if self.syntax.types[node] == "Compare" else 1
        yield self.evaluate(*operands[:certain])
        skipping = []
        for operand in operands[certain:]:
            skipping.append(self.segment)
            self.resume([])
            self.run(operand)
            yield self.evaluate(operand)
        self._meet(skipping)

    def _conditional(self, node: int) -> Step:
        ends: list[int] = []
        while self.syntax.types[node] == "IfExp":
            test, chosen, node = self.children(node)
            failed: list[int] = []
            yield self.branch(test, failed)
            self.run(chosen)
            yield self.evaluate(chosen)
            ends += self.leave()
            self.resume(failed)
            self.run(node)
        yield self.evaluate(node)
        self._meet(ends)

    def _comprehension(self, node: int) -> Step:
        loops = self.syntax.under(node, "generators")
        outer, inner = self.scope, Scope("comprehension", self.scope)
        heads: list[tuple[int, list[int]]] = []
        for loop in loops:
            target, iterable, *tests = self.children(loop)
            if heads:
                self.run(iterable)
            start = len(self.reads)
            yield self.evaluate(iterable)
            self.scope = inner  # only now: the first iterable belongs to the scope outside
            self.resume([])
            skipped: list[int] = []
            heads.append((len(self.before), skipped))
            yield self.next_item(loop, target, self.value(iterable, start))
            for test in tests:
                self.run(test)
                yield self.branch(test, skipped)
        for element in range(self.syntax.first[node], loops[0]):
            self.run(element)
            yield self.evaluate(element)
        for head, skipped in reversed(heads):
            self.resume(skipped)
            self.loop_back(head)
            self.resume([head])
        self.scope = outer
        self._meet([])

    def _walrus(self, node: int) -> Step:
        target, value = self.children(node)
        start = len(self.reads)
        yield self.evaluate(value)
        scope = self.scope.outside_comprehensions()
        self.bind(self.syntax.nodes[target].id, self.value(value, start), scope)
        self.may_raise()

    def _dictionary(self, node: int) -> Step:
        parts = self.children(node)
        pairs = zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True)
        yield self.evaluate(*(part for pair in pairs for part in pair))

    def _lambda(self, node: int) -> Step:
        arguments, body = self.children(node)
        yield self.evaluate(arguments)
        here, outside = self.segment, (self.scope, self.statement, self.raising)
        # The body lies below the lambda, so its reads must be settled before the lambda is bound.
        # It therefore hangs from this segment, though no jump leads there.
        self.start_segment(self.add_block("Entry", self.syntax.lines[node]), [here])
        self.statement, self.raising = body, None
        entry = self.enter(node, self.children(arguments), (node, 0, 0))
        self.run(body)
        yield self.evaluate(body)
        self.close(node, entry)
        self.scope, self.statement, self.raising = outside
        self.start_segment(self.block_of[here], [here])
        self.may_raise()

    _expressions: ClassVar[Rules] = {
        "BoolOp": _short_circuit,
        "Compare": _short_circuit,
        "IfExp": _conditional,
        "NamedExpr": _walrus,
        "Dict": _dictionary,
        "Lambda": _lambda,
        **dict.fromkeys(("ListComp", "SetComp", "DictComp", "GeneratorExp"), _comprehension),
    }
