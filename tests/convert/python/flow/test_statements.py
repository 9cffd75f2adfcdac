"""Whole control-flow graphs of small programs: an edge too many fails as well."""

import pytest

from tests.convert.python.flow.programs import Flow
from tests.convert.versions import since

GRAPHS = {
    "with": (
        """
        with c:
            if p:
                a()
            b()
        """,
        "entry>1 1>2 2>3 2>4 3>4 2>1 3>1 4>1 1>exit",
    ),
    "loop else": (
        """
        for i in r:
            if p:
                break
            if q:
                return
        else:
            e()
        z()
        """,
        "entry>1 1>2 1>7 2>3 2>4 3>8 4>5 4>1 5>exit 7>8 8>exit",
    ),
    "break through finally": (
        """
        for i in r:
            try:
                break
            finally:
                f()
        z()
        """,
        "entry>1 1>2 1>6 2>3 3>5 5>6 6>exit",
    ),
    "async match": (
        """
        async def g():
            match v:
                case 0:
                    raise E
            z()
        """,
        "entry>1 1>exit entry>2 2>3 3>4 3>5 4>exit 5>exit",
    ),
    "a case that cannot fail": (
        """
        match v:
            case 1 | _ if g:
                a()
            case (1 | _) as w:
                return
        z()
        """,
        "entry>1 1>2 2>3 2>4 3>6 4>5 5>exit 6>exit",
    ),
    "endless loop": (
        """
        while True:
            if p:
                continue
            break
        else:
            e()
        z()
        """,
        "entry>1 1>2 2>3 2>4 3>1 4>7 6>7 7>exit",
    ),
    "else is not guarded": (
        """
        try:
            a()
        except E:
            b()
        except:
            c()
        else:
            d()
        """,
        "entry>1 1>2 2>3 2>8 3>4 3>5 4>exit 5>6 6>exit 8>exit",
    ),
    "all clauses of a group may run": (
        """
        try:
            a()
        except* E:
            b()
        except* F:
            c()
        z()
        """,
        "entry>1 1>2 2>3 2>7 3>4 3>5 4>5 5>6 5>7 5>exit 6>7 6>exit 7>exit",
    ),
    "finally overrides": (
        """
        while p:
            try:
                return
            finally:
                continue
        """,
        "entry>1 1>2 1>exit 2>3 3>5 5>1",
    ),
    "async loops and managers": (
        """
        async for i in r:
            async with c:
                break
        z()
        """,
        "entry>1 1>2 1>4 2>3 3>2 2>4 4>exit",
    ),
    "a class runs in place": (
        """
        class A:
            b = 1
        assert p
        z()
        """,
        "entry>1 1>2 2>1 1>3 3>4 3>exit 4>exit",
    ),
    "operands": (
        """
        if (p
            and q
            or not r):
            a()
        """,
        "entry>1 1>2 1>3 2>3 2>4 3>4 3>exit 4>exit",
    ),
    "comprehension": (
        """
        [
            a
            for i in r
            if p
            for j in s
        ]
        """,
        "entry>1 1>3 3>4 3>1 4>3 4>5 5>2 2>5 5>3 1>exit",
    ),
    "unpacking comprehension": since(
        "3.15",
        """
        {
            **a
            for i in r
        }
        """,
        "entry>1 1>3 3>2 2>3 3>1 1>exit",
    ),
    "nothing": ("", "entry>exit"),
}


@pytest.mark.parametrize(("source", "jumps"), GRAPHS.values(), ids=GRAPHS)
def test_the_graph_has_exactly_these_jumps(source, jumps):
    assert Flow(source).jumps() == set(jumps.split())


def test_statements_that_run_in_a_row_share_a_block():
    flow = Flow("a()\nb = 1\nif p:\n c()\n d()\ne()")
    runs = [flow.lines(block) for block in flow.children[0]]
    assert runs == [["entry"], [1, 2, 3], [4, 5], [6], ["exit"]]
    header = flow.children[flow.children[0][1]][-1]
    assert [flow.field[child] for child in flow.children[header]] == ["test"]


def callees(flow, line):
    """The first lines of the functions that a line calls."""
    blocks = flow.blocks_at(line)
    blocks |= {b for a, b in flow.edges if a in blocks and flow.type[b] == "Dispatch"}
    return {flow.line[b] for a, b in flow.edges if a in blocks and flow.type[b] == "Entry"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def f(): pass\ndef f(): pass\nf()", {2}),
        ("def f(): pass\nf = 1\nf()", set()),
        ("def f(): pass\ndef g(f):\n f()", set()),
        ("def f(): pass\nx.f()", set()),
        ("def f(): pass\nprint(f)", set()),
        ("class A:\n def f(): pass\nf()", set()),
        ("class A:\n def __init__(): pass\nclass B(E): pass\nB()", set()),
        ("if p:\n def f(): pass\nelse:\n f = lambda: 1\nf()", {2, 4}),
        ("class A:\n def f(): pass\n" * 20 + "x.f()", set(range(2, 41, 2))),
        ("if p:\n def f(): pass\n" * 20 + "f()", set(range(2, 41, 2))),
    ],
)
def test_a_call_leads_to_what_its_name_can_mean(source, expected):
    assert callees(Flow(source), source.count("\n") + 1) == expected
