import pytest

from tests.convert.python.flow.programs import Flow
from tests.convert.versions import since

# The lines whose values reach the x on the line with the comment.
REACHING = [
    ("x = 1\nx = 2\nx #", {2}),
    ("x = 1\nif p:\n x = 2\nx #", {1, 3}),
    ("x = 1\nif p:\n x = 2\nelse:\n x = 3\nx #", {3, 5}),
    ("x #\nx = 1", set()),
    ("x = 1\ndel x\nx #", set()),
    ("x = 1\nx: int\nx #", {1}),
    ("x = 1\nx += 2 #", {1}),
    ("x = 1\nx[0] = x.a = 2\nx #", {1}),
    ("x, y = (1,\n 2)\nx #", {1}),
    ("y, x = (1,\n 2)\nx #", {2}),
    ("x = 1\nwhile p:\n x #\n x = 2", {1, 4}),
    ("x = 1\nwhile p:\n x #\n x = 2\n break", {1}),
    ("x = 1\nfor x in r:\n x #", {2}),
    ("x = 1\nfor x in r: pass\nx #", {1, 2}),
    ("x = 1\nif p:\n raise E\n x = 2\nx #", {1}),
    ("x = 1\ntry:\n x = f()\n x = g()\nexcept E:\n x #", {1, 3}),
    ("x = 1\ntry:\n x = f()\n x = g()\nexcept E:\n raise\nx #", {4}),
    ("x = 1\ntry: f()\nexcept E as x:\n x #", {3}),
    ("x = 1\ntry: f()\nexcept E as x: pass\nx #", {1}),
    ("x = 1\nwith c:\n x = f()\nx #", {1, 3}),
    ("x = 1\nwith c as (x, y):\n pass\nx #", {1, 2}),
    ("x = 1\nmatch v:\n case [*x] if g: pass\n case _:\n  x #", {1, 2}),
    ("x = 1\nmatch v:\n case {**x}: pass\n case _:\n  x #", {1}),
    ("import x.y\nx #", {1}),
    ("from a import x as y, b as x\nx #", {1}),
    ("x = 1\np and (x := 2)\nx #", {1, 2}),
    ("x = 1\nif p and (x := 2):\n x #", {2}),
    ("x = 1\na < b < (x := 2)\nx #", {1, 2}),
    ("x = 1\n{a: (x := 2),\n x: b} #", {2}),
    ("x = 1\n[x for x in r]\nx #", {1}),
    ("x = 1\n[0 for x in\n x] #", {1}),
    ("x = 1\n[x #\n for x in r]", {3}),
    ("x = 1\n[[x := 2 for a in b] for c in d]\nx #", {1, 2}),
    ("x = 1\ndef f(x):\n x #", {2}),
    ("x = 1\ndef f(\n x=x): pass #", {1}),
    ("x = 1\ndef f():\n x #\n x = 2", set()),
    ("x = 1\ndef f():\n x = 2\nx #", {1}),
    ("def f():\n x #\nx = 1\nx = 2", {3, 4}),
    ("x = 1\ndef f():\n global x\n x = x + 1\nx #", {1, 4}),
    ("x = 1\ndef f():\n global x\n x = x + 1 #", {1, 4}),
    ("x = 1\ndef f():\n x = 2\n def g():\n  nonlocal x\n  x = 3\n x #", {3, 6}),
    ("x = 1\ndef f():\n x = 2\n def g():\n  global x\n  def h():\n   x #", {1}),
    ("x = lambda: x() #", {1}),
    ("def x():\n x() #", {1}),
    ("x = 1\nf = lambda: (x := 2)\nx #", {1}),
    ("x = 1\nclass A:\n x #\n x = 2", {1}),
    ("x = 1\nclass A:\n x = 2\nx #", {1}),
    ("x = 1\nclass A:\n x = 2\n def f():\n  x #", {1}),
    ("x = 1\nclass A:\n x = 2\n [x for a in b] #", {1}),
    ("x = 1\nwhile p:\n class A:\n  x #\n  x = 2", {1}),
    ("class x:\n def f():\n  x #", {1}),
    ("x = 1\ndef f[x](a):\n x #", {2}),
    ("x = 1\nclass A[x]: pass\nx #", {1}),
    ("x = 1\nclass A:\n x = 2\n def f[T](a: x): pass #", {3}),
    ("x = 1\nclass A:\n x = 2\n def f[T]():\n  x #", {1}),
    ("x = 1\ntype x[T: int] = list[T]\nx #", {2}),
    ("type x = list[x] #", {1}),
    ("type A = list[x] #\nclass x: pass", {2}),
    ("x = 1\ntype A[\n x] = list[x] #", {3}),
    ("x = 1\nclass A:\n x = 2\n type B[T] = x #", {3}),
    ("def f[T: x](): pass #\nx = 1", {2}),
    ("x = 1\nclass A[T: x, #\n x]: pass", {3}),
    ("x = 1\ndef f[x](a=\n x): pass #", {1}),
    since("3.13", "class A[T = x]: pass #\nx = 1", {2}),
    since("3.13", "x = 1\ndef f[*T = *x, **P = x](): pass #", {1}),
    since("3.14", "x = 1\nt'{(x := 2)} {a:{x}}' #", {2}),
    since("3.14", "x = 1\ntry: f()\nexcept E, x: pass #", {1}),
    since("3.15", "lazy import x.y\nx #", {1}),
    since("3.15", "x = 1\nlazy from a import b as x\nx #", {2}),
    since("3.15", "x = 1\n[*x #\n for x in r]", {3}),
    since("3.15", "x = 1\n{**x #\n for x in r}", {3}),
]


@pytest.mark.parametrize(("source", "lines"), REACHING)
def test_exactly_these_values_reach_a_read(source, lines):
    line = source[: source.index("#")].count("\n") + 1
    assert Flow(source).value_lines("x", line) == lines


def test_a_value_is_one_node_with_several_parents():
    flow = Flow("x = a + 1\nf(x)\ng(x)")
    (value,) = (node for node, kind in flow.type.items() if kind == "BinOp")
    parents = [node for node, children in flow.children.items() if value in children]
    assert sorted(flow.type[node] for node in parents) == ["Assign", "Name", "Name"]


def test_a_definition_that_comes_round_a_loop_goes_in_a_c():
    flow = Flow("i = 0\nwhile i < n:\n i = i + 1")
    _, start, carried = flow.children[flow.read("i", 2)]
    assert (flow.constant[start], flow.type[carried]) == ("0", "Carried")
    assert [flow.type[node] for node in flow.carried[carried]] == ["BinOp"]
    assert flow.children[carried] == []


def test_many_values_are_gathered_and_none_is_lost():
    flow = Flow("if p: x = 1\nx\n" * 300)
    assert max(len(flow.children[node]) for node in flow.name) <= 10
    for line in (2, 18, 20, 346, 600):
        assert flow.value_lines("x", line) == set(range(1, line, 2))


def test_a_long_chain_is_cut_and_no_link_of_it_is_lost():
    flow = Flow("x = 0\n" + "x = x + 1\n" * 100)
    assert all(flow.value_lines("x", line) == {line - 1} for line in range(2, 102))
    assert 0 < list(flow.type.values()).count("Carried") <= 4
