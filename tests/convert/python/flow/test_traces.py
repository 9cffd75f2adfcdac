"""Flow trees against programs that are really run."""

import ast
import bisect
import contextlib
import difflib
import dis
import fnmatch
import heapq
import inspect
import itertools
import random
import shlex
import sys
import textwrap
import warnings
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings

from tests.convert.python.flow.programs import Flow, programs


@contextlib.contextmanager
def tracing(filename):
    """The lines that each frame of a file runs, with its code and its caller's line."""
    frames = {}

    def trace(frame, event, _):
        if frame.f_code.co_filename != filename:
            return None
        if frame not in frames:
            back = frame.f_back
            caller = back.f_lineno if back.f_code.co_filename == filename else None
            frames[frame] = frame.f_code, caller, []
        # CPython's own cleaning up after an exception borrows a line that may not have run.
        ahead = [dis.opname[op] for op in frame.f_code.co_code[frame.f_lasti :][:4:2]]
        if event == "line" and ahead[0] != "RERAISE" and ahead != ["COPY", "POP_EXCEPT"]:
            frames[frame][2].append(frame.f_lineno)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield frames.values()
    finally:
        sys.settrace(previous)


class E(Exception):
    pass


class F(Exception):
    pass


class Run:
    """Runs a generated program with choices of ours, and notes what it does."""

    def __init__(self, source):
        self.steps, self.values = set(), defaultdict(set)
        names = {name: getattr(self, name) for name in ("use", "each", "risk", "manager")}
        self.names = names | {"E": E, "F": F}
        with warnings.catch_warnings():
            # Python frowns on a jump out of a finally, which these programs make on purpose.
            warnings.filterwarnings("ignore", ".* in a 'finally' block", SyntaxWarning)
            code = compile(source, "<generated>", "exec")
        exec(code, self.names)

    def __call__(self, choose):
        self.choose = self.names["c"] = choose
        with tracing("<generated>") as frames, contextlib.suppress(E, F, AssertionError):
            list(self.names["f"]() or ())
        for code, _, lines in frames:
            if code.co_name == "f":
                self.steps |= {(a, b) for a, b in itertools.pairwise(lines) if a != b}

    def use(self, line, x, y):
        self.values["x", line].add(x)
        self.values["y", line].add(y)

    def each(self, value=None):
        return iter(lambda: value if self.choose() else "end", "end")

    def risk(self):
        if self.choose():
            raise E if self.choose() else F

    @contextlib.contextmanager
    def manager(self, value=None):
        self.risk()
        with contextlib.suppress(*[Exception] * self.choose()):
            yield value
        self.risk()


def leads(flow, steps, a, b):
    """An exception leaves a block from any of its lines, and a jump only from its last."""
    pairs = itertools.product(flow.blocks_at(a), flow.blocks_at(b))
    return (a, b) in steps or any(pair in flow.edges for pair in pairs)


@settings(max_examples=80)
@given(programs(exceptions=True))
def test_each_jump_taken_is_an_edge_and_each_value_read_is_a_source(source):
    flow, run, rng = Flow(source), Run(source), random.Random(0)
    for _ in range(40):
        run(lambda: rng.random() < 0.45)
    steps = flow.steps()
    assert [pair for pair in run.steps if not leads(flow, steps, *pair)] == []
    for read, lines in run.values.items():
        assert lines <= flow.value_lines(*read)


@settings(max_examples=60)
@given(programs(exceptions=False))
def test_without_exceptions_there_is_no_edge_or_source_that_no_run_takes(source):
    flow, run = Flow(source), Run(source)
    # Try both ways from each state, which covers all that the program can do.
    seen, tapes = set(), [[]]
    for tape in tapes:
        made = []

        def choose(tape=tape, made=made):
            if len(made) >= len(tape):
                frame, state = sys._getframe(1), []
                while frame.f_code.co_name != "f":
                    state.append(frame.f_lasti)
                    frame = frame.f_back
                names = frame.f_locals
                state = (*state, frame.f_lasti, names["x"], names["y"], *made[-1:])
                if state not in seen:
                    seen.add(state)
                    tapes.append([*made, True])
            made.append(len(made) < len(tape) and tape[len(made)])
            return made[-1]

        run(choose)
    ran = {line for pair in run.steps for line in pair}
    assert run.steps == {(a, b) for a, b in flow.steps() if a in ran and b not in (a, "exit")}
    assert run.values == {read: flow.value_lines(*read) for read in run.values}


WORK = {
    textwrap: lambda: textwrap.shorten(textwrap.fill("a-b c\td" * 9, 5, max_lines=6), 12),
    difflib: lambda: list(difflib.ndiff(["one", "two", "tree"], ["ore", "three", "emu", "one"])),
    shlex: lambda: shlex.split('a \'b c\' "d\\"" e\\ f # g', comments=True),
    heapq: lambda: (list(heapq.merge([1, 4], [2, 3], [], key=abs)), heapq.nsmallest(2, range(9))),
    fnmatch: lambda: fnmatch.translate("a*[!b-d]?**[z-a][x"),
}


@pytest.mark.parametrize("module", WORK, ids=lambda module: module.__name__)
def test_the_standard_library_takes_only_jumps_that_are_edges(module):
    source = Path(module.__file__).read_text()
    flow = Flow(source)
    # A statement may span lines, and is known by its first.
    kinds = (ast.stmt, ast.ExceptHandler)
    starts = sorted({n.lineno for n in ast.walk(ast.parse(source)) if isinstance(n, kinds)})
    flow.line = [starts[bisect.bisect(starts, line) - 1] for line in flow.line]
    with tracing(module.__file__) as frames:
        WORK[module]()
    taken = {
        pair
        for _, _, lines in frames
        for pair in itertools.pairwise(starts[bisect.bisect(starts, line) - 1] for line in lines)
        if pair[0] != pair[1]
    }
    steps = flow.steps()
    assert len(taken) > 20
    assert [pair for pair in taken if not leads(flow, steps, *pair)] == []


CALLS = """\
def twice(function):
    return function
def even(n):
    if n == 0:
        return True
    return odd(n - 1)
def odd(n):
    return n != 0 and even(n - 1)
class Base:
    def __init__(self):
        self.size = self.measure()
    def measure(self):
        return 1
class Derived(Base):
    def measure(self):
        return even(2)
def outer():
    def inner():
        return Derived()
    again = inner
    return again()
@twice
def unused():
    pass
count = lambda n: n and count(n - 1)
for _ in range(2):
    if _:
        late()
    def late():
        return outer()
count(1)
(lambda: Base())()
"""


def test_each_call_made_has_its_edges_there_and_back():
    flow = Flow(CALLS)
    with tracing("<calls>") as frames:
        exec(compile(CALLS, "<calls>", "exec"), {})
    made = {
        (caller, code.co_firstlineno)
        for code, caller, _ in frames
        if caller and code.co_flags & inspect.CO_OPTIMIZED
    }
    entries = {(flow.line[b], a) for a, b in flow.edges if flow.type[b] == "Entry"}
    ends = {
        node.lineno: node.end_lineno
        for node in ast.walk(ast.parse(CALLS))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    }
    assert len(made) == 14
    for caller, callee in made:
        blocks = flow.blocks_at(caller if caller != 22 else 23)  # a decorator runs in its def
        (block,) = {a for line, a in entries if line == callee and a in blocks}
        back = {flow.line[a] for a, b in flow.edges if b == block and flow.type[a] == "Exit"}
        assert ends[callee] in back
    assert {line for line, _ in entries} == {callee for _, callee in made}
