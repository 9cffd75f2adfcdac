"""The edges from a call to the functions that it may run, and back."""

from tann_pyg.convert.python.flow.blocks import BIND, Blocks
from tann_pyg.convert.python.flow.definitions import FAN, Definitions
from tann_pyg.convert.python.flow.scopes import Variable

Callees = list[tuple[int, int]]  # entries and exits


def link_calls(blocks: Blocks, definitions: Definitions) -> None:
    """Add the call and return edges to ``blocks``."""
    if len(blocks.frames) > 1:
        resolver = _Resolver(blocks, definitions)
        for callee, block in blocks.calls:
            for entry, last in resolver.callees(callee):
                blocks.edges += (block, entry), (last, block)


class _Resolver:
    """A name calls the values that reach it, and ``x.name`` every method of that name."""

    def __init__(self, blocks: Blocks, definitions: Definitions) -> None:
        self.blocks, self.definitions, self.syntax = blocks, definitions, blocks.syntax
        self.read_at = {node: index for index, node in enumerate(blocks.reads)}
        self.known = {node: [frame] for node, frame in blocks.frames.items()}
        self.by_variable: dict[Variable, Callees] = {}
        self.methods: dict[str, Callees] = {}
        self.functions: dict[Variable, list[int]] = {}
        for events in blocks.events:
            for action, scope, name, value in events:
                if action == BIND and (value[0] in self.known or value[0] in blocks.classes):
                    self.functions.setdefault(scope[name], []).append(value[0])
        for methods in blocks.classes.values():
            for name, nodes in methods.items():
                self.methods.setdefault(name, []).extend(blocks.frames[node] for node in nodes)
        for node, methods in blocks.classes.items():
            self.known[node] = self._constructors(node, methods)
        self.by_variable.clear()  # it was filled before all classes were known

    def callees(self, node: int) -> Callees:
        """What a call of this expression may run."""
        if node in self.known:
            return self.known[node]
        found: Callees = []
        kind = self.syntax.types[node]
        if kind == "Attribute":
            name = self.syntax.nodes[node].attr
            if name in self.methods:
                found = self.methods[name] = self._narrow(self.methods[name])
        elif kind == "Name" and node in self.read_at:
            index = self.read_at[node]
            # This recursion is as deep as a chain of reads, which ``Definitions`` limits.
            for source in self.definitions.reaching[index]:
                if source >= 0:
                    found += self.callees(source)
                else:
                    found += self._ever_bound(self.definitions.variables[index])
            if len(found) > 1:
                found = self._narrow(list(dict.fromkeys(found)))
        self.known[node] = found
        return found

    def _constructors(self, node: int, methods: dict[str, list[int]]) -> Callees:
        own = [*methods.get("__new__", ()), *methods.get("__init__", ())]
        found = [self.blocks.frames[method] for method in own]
        if "__init__" not in methods:
            for base in self.syntax.under(node, "bases"):
                found += self.callees(base) if self.syntax.types[base] == "Name" else []
        return self._narrow(found)

    def _ever_bound(self, variable: Variable) -> Callees:
        if variable not in self.by_variable:
            nodes = self.functions.get(variable, ())
            found = [callee for node in nodes for callee in self.known.get(node, ())]
            self.by_variable[variable] = self._narrow(found)
        return self.by_variable[variable]

    def _narrow(self, callees: Callees) -> Callees:
        """Many callees are reached through one block, or many calls would make all pairs."""
        if len(callees) <= FAN:
            return callees
        hub = self.blocks.add_block("Dispatch", 0)
        for entry, last in callees:
            self.blocks.edges += (hub, entry), (last, hub)
        return [(hub, hub)]
