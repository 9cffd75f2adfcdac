"""Reading a flow tree back by line, and programs to run against it."""

import functools
import itertools
import textwrap
from collections import defaultdict

from hypothesis import strategies as st

from tann_pyg import from_python
from tests.helpers import CHILD_OF, SIBLING


class Flow:
    """What ``from_python(source, flow=True)`` says, through the tree's stores alone."""

    def __init__(self, source):
        self.tree = tree = from_python(textwrap.dedent(source).lstrip("\n"), flow=True)
        assert tree.validate()
        self.line = tree["node"].line.tolist()
        self.type, self.field, self.name, self.constant = (
            {
                node: tree.strings[label]
                for label, node in zip(*(part.tolist() for part in tree.payload(key)), strict=True)
            }
            for key in ("type", "field", "name", "constant")
        )
        child, parent = tree[CHILD_OF].edge_index.tolist()
        assert set(child) == set(range(1, len(self.line)))
        self.children = defaultdict(list)
        for below, above in zip(child, parent, strict=True):
            self.children[above].append(below)
        self.edges, self.carried = set(), defaultdict(list)
        for start, end in tree[SIBLING].edge_index.t().tolist():
            if parent[start] == 0:
                self.edges.add((child[start], child[end]))
            else:
                self.carried[child[end]].append(child[start])

    def lines(self, block):
        """The lines that run in a block, in order. ``"entry"`` and ``"exit"`` stand for those."""
        pieces = [c for c in self.children[block] if self.type[c] not in ("Carry", "ModuleOutline")]
        own = [] if self.type[block] == "Block" else [self.type[block].lower()]
        return own + [self.line[piece] for piece in pieces]

    def steps(self):
        """Each pair of lines of which the second may run right after the first."""
        lines = {block: self.lines(block) for block in self.children[0]}
        inside = {pair for run in lines.values() for pair in itertools.pairwise(run)}
        return inside | {(lines[a][-1], lines[b][0]) for a, b in self.edges}

    def jumps(self):
        """The steps between different lines, as in ``"1>2 2>exit"``."""
        return {f"{a}>{b}" for a, b in self.steps() if a != b}

    def blocks_at(self, line):
        return {block for block in self.children[0] if line in self.lines(block)}

    def read(self, name, line):
        """The last place on a line where a name is read."""
        return max(
            node
            for node, text in self.name.items()
            if (text, self.type[node], self.line[node]) == (name, "Name", line)
            and (self.type[self.children[node][0]] == "Load" or len(self.children[node]) > 1)
        )

    def values(self, name, line):
        """The nodes that reach a read, as children or through A_c."""
        found, waiting = set(), self.children[self.read(name, line)][1:]
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += self.children[node] if self.type[node] == "Join" else self.carried[node]
        return {node for node in found if self.type[node] not in ("Join", "Carried")}

    def value_lines(self, name, line):
        return {self.line[node] for node in self.values(name, line)}


@functools.cache
def bodies(exceptions, depth=3, in_loop=False):
    """Lines of code. Each ``@`` is to become its line's number, and ``c()`` makes every choice."""
    simple = ["x = @", "y = @", "x = @", "use(@, x, y)", "use(@, x, y)", "x, y = @, @", "return"]
    simple += ["c() and (x := @)", "use(@, x, y) if c() else (y := @)", "pass"]
    simple += ["[(use(@, x, y), (x := @)) for _ in each() if c()]"]
    simple += ["break", "continue"] * in_loop
    simple += ["raise E", "risk()", "x = risk() or @", "assert c()", "yield"] * exceptions
    statement = st.sampled_from(simple).map(lambda line: [line])
    if depth:
        inner = st.deferred(lambda: bodies(exceptions, depth - 1, in_loop))
        looped = st.deferred(lambda: bodies(exceptions, depth - 1, True))

        def compound(*clauses):
            parts = [
                body.map(lambda lines, head=head: [head, *(f" {line}" for line in lines)])
                for head, body in clauses
            ]
            return st.tuples(*parts).map(_flatten)

        cases = compound(("case 0:", inner), ("case 1 if c():", inner))
        kinds = [
            compound(("if c():", inner)),
            compound(("if c() or not (c() and (y := @) and c()):", inner), ("else:", inner)),
            compound(("if c():", inner), ("elif c():", inner), ("else:", inner)),
            compound(("while c():", looped)),
            compound(("while c():", looped), ("else:", inner)),
            compound(("for _ in each():", looped), ("else:", inner)),
            compound(("for y in each(@):", looped)),
            compound(("match c() + c():", cases)),
        ]
        if exceptions:
            kinds += [
                compound(("try:", inner), ("except E:", inner)),
                compound(("try:", inner), ("finally:", inner)),
                compound(("try:", inner), ("except F:", inner), ("except:", inner)),
                compound(
                    ("try:", inner),
                    ("except E as e:", inner),
                    ("else:", inner),
                    ("finally:", inner),
                ),
                compound(("with manager():", inner)),
                compound(("with manager(@) as x, manager():", inner)),
            ] * 2
        statement = st.booleans().flatmap(lambda nest, s=statement: st.one_of(kinds) if nest else s)
    return st.lists(statement, min_size=1, max_size=3).map(_flatten)


def programs(exceptions):
    """A function ``f``, in which each value of ``x`` and ``y`` is the line that gave it."""

    def write(body):
        lines = ["def f():", *(f" {line}" for line in ["x = y = @", *body, "use(@, x, y)"])]
        return "\n".join(line.replace("@", str(n)) for n, line in enumerate(lines, 1))

    return bodies(exceptions).map(write)


def _flatten(parts):
    return [line for part in parts for line in part]
