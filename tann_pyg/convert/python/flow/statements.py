"""The control flow of statements."""

from collections import deque
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from tann_pyg.convert.python.flow.blocks import INHERIT, Blocks, Value
from tann_pyg.convert.python.flow.expressions import Expressions, Rules, Step, finish
from tann_pyg.convert.python.flow.scopes import Scope
from tann_pyg.convert.python.syntax import Syntax

_FUNCTIONS = ("FunctionDef", "AsyncFunctionDef")
_SAFE = frozenset({"Pass", "Break", "Continue", "Global", "Nonlocal", "Try", "TryStar"})


class Jumps(NamedTuple):
    """The segments that jump out of a construct, which leads them on when it ends."""

    breaks: list[int]
    continues: list[int]
    returns: list[int]
    raises: list[int]


def find_blocks(syntax: Syntax) -> Blocks:
    """The control flow of a module and of each function in it."""
    program = Statements(syntax)
    finish(program.module())
    return program


class Statements(Expressions):
    """Lays statements into blocks. A compound statement stands where its header runs."""

    def __init__(self, syntax: Syntax) -> None:
        super().__init__(syntax)
        self.jumps = Jumps([], [], [], [])
        self._functions: deque[tuple[Value, Scope]] = deque()
        self._methods: dict[str, list[int]] = {}

    def module(self) -> Step:
        """Functions come last, so that they find the variables round them already bound."""
        self.open(0, "Entry")
        self.resume([])
        yield self._frame(0, 0)
        while self._functions:
            header, self.scope = self._functions.popleft()
            function = header[0]
            self.open(self.syntax.lines[function], "Entry")
            parameters = self.children(self.syntax.under(function, "args")[0])
            yield self._frame(function, self.enter(function, parameters, header))

    def _frame(self, node: int, entry: int) -> Step:
        leaving: list[int] = []  # ast.parse also takes a break outside any loop
        self.jumps = Jumps(leaving, leaving, leaving, leaving)
        yield self._suite(node, "body")
        self.resume(leaving)
        self.close(node, entry)

    def _suite(self, owner: int, field: str) -> Step:
        types, rules = self.syntax.types, self._statements
        suite = self.syntax.under(owner, field)
        self.statements += suite
        for node in suite:
            kind = types[node]
            self.statement = node
            if kind == "While":
                self.resume([])
            elif kind in ("For", "AsyncFor"):
                yield self._for(node)
                continue
            self.run(node, kind not in _SAFE)
            yield rules[kind](self, node) if kind in rules else self.evaluate(*self.children(node))

    # Bindings

    def _assign(self, node: int) -> Step:
        nodes, types = self.syntax.nodes, self.syntax.types
        *targets, whole = self.children(node)
        parts = self._elements(whole) if types[targets[0]] != "Name" else []
        values, start = [], len(self.reads)
        for part in parts or [whole]:
            since = len(self.reads)
            yield self.evaluate(part)
            values.append(self.value(part, since))
        for target in targets:
            if types[target] == "Name":
                self.bind(nodes[target].id, self.value(whole, start))
            elif parts and len(elements := self._elements(target)) == len(parts):
                for element, value in zip(elements, values, strict=True):
                    yield self.assign(element, value)
            else:
                yield self.assign(target, self.value(whole, start))

    def _elements(self, node: int) -> list[int]:
        """The elements of a tuple or list, if their places are certain."""
        types = self.syntax.types
        elements = self.syntax.under(node, "elts") if types[node] in ("Tuple", "List") else []
        return [] if any(types[element] == "Starred" for element in elements) else elements

    def _augment(self, node: int) -> Step:
        target, _, value = self.children(node)
        start = len(self.reads)
        yield self.evaluate(target, value)
        if self.syntax.types[target] == "Name":
            self.bind(self.syntax.nodes[target].id, self.value(node, start))

    def _annotate(self, node: int) -> Step:
        target, annotation, *value = self.children(node)
        if value:
            start = len(self.reads)
            yield self.evaluate(*value)
            yield self.assign(target, self.value(value[0], start))
        elif self.syntax.types[target] == "Name":
            self.scope.local[self.syntax.nodes[target].id] = None
        else:
            yield self.evaluate(target)
        yield self.evaluate(annotation)

    def _delete(self, node: int) -> Step:
        for target in self.children(node):
            yield self.assign(target, None)

    def _import(self, node: int) -> Step:
        for child in self.children(node):
            alias = self.syntax.nodes[child]
            self.may_raise()
            self.bind(alias.asname or alias.name.partition(".")[0], (child, 0, 0))
        yield from ()

    def _declare(self, node: int) -> Step:
        for name in self.syntax.nodes[node].names:
            self.scope.declared[name] = self.syntax.types[node]
        yield from ()

    def _define(self, node: int) -> Step:
        """A function, a class or a type alias."""
        nodes, types, fields = self.syntax[:3]
        outer, start = self.scope, len(self.reads)
        parts: dict[str, list[int]] = {"decorator_list": [], "type_params": [], "name": []}
        parts["body"], header = [], list[int]()
        for child in self.children(node):
            parts.get(fields[child], header).append(child)
        if parts["decorator_list"]:
            yield self.evaluate(*parts["decorator_list"])
        if parts["type_params"]:
            if types[node] in _FUNCTIONS:  # Its annotations see them, but not its defaults.
                inside = self.children(header.pop(0))
                yield self.evaluate(*(part for part in inside if types[part] != "arg"))
                header[:0] = (part for part in inside if types[part] == "arg")
            self.scope = Scope("type parameters", outer)
            for parameter in parts["type_params"]:
                since = len(self.reads)
                yield self._evaluate_lazily(parameter, parameter)
                self.bind(nodes[parameter].name, self.value(parameter, since))
        yield self._evaluate_lazily(node, *header) if parts["name"] else self.evaluate(*header)
        value, name = self.value(node, start), nodes[node].name
        if types[node] == "ClassDef":
            yield self._class_body(node)
        elif types[node] in _FUNCTIONS:
            self._functions.append((value, self.scope))
            if outer.kind == "class":
                self._methods.setdefault(name, []).append(node)
        self.scope = outer
        self.calls += [(child, self.block_of[self.segment]) for child in parts["decorator_list"]]
        self.bind(name.id if parts["name"] else name, value)

    def _evaluate_lazily(self, owner: int, *parts: int) -> Step:
        """An alias's value, a bound or a default, which may name what is bound after it."""
        outer, self.scope = self.scope, Scope("type parameters", self.scope, owner)
        yield self.evaluate(*parts)
        self.scope = outer

    def _class_body(self, node: int) -> Step:
        scope = self.scope = Scope("class", self.scope)
        methods, self._methods = self._methods, self.classes.setdefault(node, {})
        self.fork()
        opening = self.events[self.segment]
        self.fork()
        yield self._suite(node, "body")
        # Until a class binds one of its names, the name means the global one.
        opening += [
            (INHERIT, scope, name, None) for name in scope.local if name not in scope.declared
        ]
        self._methods = methods
        self.run(node)

    # Branches and loops

    def _if(self, node: int) -> Step:
        failed: list[int] = []
        yield self.branch(self.syntax.first[node], failed)
        yield self._suite(node, "body")
        if self.syntax.nodes[node].orelse:
            taken = self.leave()
            self.resume(failed)
            yield self._suite(node, "orelse")
            self.resume(taken)
        else:
            self.resume(failed)

    def _assert(self, node: int) -> Step:
        test, *message = self.children(node)
        failed: list[int] = []
        yield self.branch(test, failed)
        if message:
            passed = self.leave()
            self.resume(failed)
            self.run(message[0])
            yield self.evaluate(*message)
            failed = self.leave()
            self.resume(passed)
        self.jumps.raises.extend(failed)

    def _while(self, node: int) -> Step:
        head, test = self.segment, self.syntax.first[node]
        failed: list[int] = []
        yield self.branch(test, failed)
        endless = self.syntax.types[test] == "Constant" and self.syntax.nodes[test].value
        yield self._loop(node, head, [] if endless else failed)

    def _for(self, node: int) -> Step:
        target, iterable = self.children(node)[:2]
        start = len(self.reads)
        self.run(iterable)
        yield self.evaluate(iterable)
        self.resume([])
        head = len(self.before)
        yield self.next_item(node, target, self.value(iterable, start))
        yield self._loop(node, head, [head])

    def _loop(self, node: int, head: int, finished: list[int]) -> Step:
        outer = self.jumps
        inner = self.jumps = Jumps([], [], outer.returns, outer.raises)
        yield self._suite(node, "body")
        self.jumps = outer
        self.resume(inner.continues)
        self.loop_back(head)
        self.resume(finished)
        if self.syntax.nodes[node].orelse:
            yield self._suite(node, "orelse")
        self.resume(inner.breaks)

    def _match(self, node: int) -> Step:
        subject, *cases = self.children(node)
        self.statements += cases
        start = len(self.reads)
        yield self.evaluate(subject)
        value = self.value(subject, start)
        failed, done = self.leave(), []
        for case in cases:
            self.resume(failed)
            self.statement, pattern = case, self.syntax.first[case]
            self.run(case)
            yield self.evaluate(pattern)
            failed = [] if self._always_matches(pattern) else [self.fork()]
            for name in self._captures(pattern):
                self.bind(name, value)
            for guard in self.syntax.under(case, "guard"):
                yield self.branch(guard, failed)
            self.resume([])
            yield self._suite(case, "body")
            done += self.leave()
        self.resume(done + failed)

    def _always_matches(self, pattern: int) -> bool:
        while self.syntax.types[pattern] in ("MatchAs", "MatchOr"):
            if not self.children(pattern):
                return True
            pattern = self.children(pattern)[-1]
        return False

    def _captures(self, pattern: int) -> Iterable[str]:
        parts = [pattern]
        for part in parts:
            parts += self.children(part)
            node = self.syntax.nodes[part]
            if name := getattr(node, "name", None) or getattr(node, "rest", None):
                yield name

    # Jumps, and what catches them

    def _jump(self, node: int) -> Step:
        if parts := self.children(node):
            yield self.evaluate(*parts)
        way = ("Break", "Continue", "Return", "Raise").index(self.syntax.types[node])
        self.jumps[way].extend(self.leave())

    def _guard(self, jumps: Jumps) -> tuple[Jumps, list[int] | None]:
        """Collect the jumps and exceptions from here on. Returns the state to go back to."""
        outside = self.jumps, self.raising
        self.jumps, self.raising = jumps, jumps.raises
        return outside

    def _try(self, node: int) -> Step:
        self.resume([])
        if not self.syntax.nodes[node].finalbody:
            yield self._handle(node)
            return
        # One copy serves all ways out: a copy for each would double with every nested finally.
        outside = self._guard(caught := Jumps([], [], [], []))
        yield self._handle(node)
        self.jumps, self.raising = outside
        completes = self.leave()
        self.resume([*completes, *(end for ends in caught for end in ends)])
        yield self._suite(node, "finalbody")
        ends = self.leave()
        for way, onwards in zip(caught, self.jumps, strict=True):
            if way:
                onwards.extend(ends)
        self.resume(ends if completes else [])

    def _handle(self, node: int) -> Step:
        """``try``, ``except`` and ``else``."""
        handlers = self.syntax.under(node, "handlers")
        if not handlers:
            yield self._suite(node, "body")
            return
        self.statements += handlers
        pending: list[int] = []
        outside = self._guard(self.jumps._replace(raises=pending))
        yield self._suite(node, "body")
        self.jumps, self.raising = outside
        self.resume([])
        yield self._suite(node, "orelse")
        done = self.leave()
        grouped = self.syntax.types[node] == "TryStar"
        for handler in handlers:
            self.resume(pending)
            self.statement, start = handler, len(self.reads)
            self.run(handler)
            kind = self.syntax.under(handler, "type")
            yield self.evaluate(*kind)
            pending = [self.fork()] if kind else []
            if name := self.syntax.nodes[handler].name:
                self.bind(name, self.value(handler, start))
            if kind:
                self.resume([])
            if grouped:  # whatever this clause does, the next gets the rest of the group
                self._guard(self.jumps._replace(raises=pending))
            yield self._suite(handler, "body")
            self.jumps, self.raising = outside
            if name and self.segment:
                self.bind(name, None)
            (pending if grouped else done).extend(self.leave())
        self.jumps.raises.extend(pending)
        self.resume(done + pending if grouped else done)

    def _with(self, node: int) -> Step:
        items = self.syntax.under(node, "items")
        outside, caught = (self.jumps, self.raising), Jumps([], [], [], [])
        for item in items:
            manager, *target = self.children(item)
            start = len(self.reads)
            yield self.evaluate(manager)
            self._guard(caught)
            if target:
                yield self.assign(target[0], self.value(manager, start))
        self.resume([])
        yield self._suite(node, "body")
        self.jumps, self.raising = outside
        # The header runs again on each way out. A manager may swallow an exception, even one
        # that a later manager raises as it is left.
        after = self.leave() + caught.raises
        for way, onwards in zip(caught[:3], self.jumps, strict=False):
            if way:
                self.resume(way)
                self.run(node)
                after += [self.segment] * (len(items) > 1)
                onwards.extend(self.leave())
        if after:
            self.resume(after)
            self.run(node)

    _statements: ClassVar[Rules] = {
        "Assign": _assign,
        "AugAssign": _augment,
        "AnnAssign": _annotate,
        "Delete": _delete,
        "If": _if,
        "Assert": _assert,
        "While": _while,
        "Match": _match,
        **dict.fromkeys(("Import", "ImportFrom"), _import),
        **dict.fromkeys(("Global", "Nonlocal"), _declare),
        **dict.fromkeys((*_FUNCTIONS, "ClassDef", "TypeAlias"), _define),
        **dict.fromkeys(("Break", "Continue", "Return", "Raise"), _jump),
        **dict.fromkeys(("Try", "TryStar"), _try),
        **dict.fromkeys(("With", "AsyncWith"), _with),
    }
