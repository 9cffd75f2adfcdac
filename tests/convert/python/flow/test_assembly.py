import ast
import json
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from tann_pyg import NeuroTreeClassifier, from_python
from tann_pyg.convert.python.flow.definitions import Definitions
from tann_pyg.convert.python.flow.statements import find_blocks
from tann_pyg.convert.python.syntax import list_syntax
from tann_pyg.data.levels import heights
from tests.convert.python.flow.programs import Flow
from tests.convert.python.test_convert import PROGRAMS
from tests.helpers import CHILD_OF, SIBLING, assert_same_tree

LIBRARY = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[5::25]
BODIES = ("body", "orelse", "handlers", "finalbody", "cases")
# ast.parse takes these, though they do not compile.
UNRUNNABLE = ["break", "continue", "return 1", "nonlocal a\na = a", "class A: yield a", "*a = *a"]


@pytest.mark.parametrize(
    "sources",
    [PROGRAMS, UNRUNNABLE, *([path.read_text("utf-8")] for path in LIBRARY)],
    ids=["small", "unrunnable", *(path.name for path in LIBRARY)],
)
def test_the_plain_tree_can_be_read_back_and_every_statement_is_in_a_block(sources):
    for source in sources:
        flow, plain = Flow(source), from_python(source)
        size = plain["node"].num_nodes
        assert flow.line[:size] == plain["node"].line.tolist()
        for domain in plain.domain_names:
            for found, wanted in zip(flow.tree.payload(domain), plain.payload(domain), strict=True):
                assert found[: len(wanted)].equal(wanted)

        outlines = [node for node, kind in flow.type.items() if kind.endswith("Outline")]
        header = {node: flow.children[node][0] for node in outlines[:-1]} | {outlines[-1]: 0}
        nested = {
            (header.get(child, child), header[node])
            for node in outlines
            for child in flow.children[node]
            if child != header[node]
        }
        kept = {
            (child, node)
            for node in range(1, size)
            for child in flow.children[node][: 1 if flow.type[node] == "Name" else None]
        }
        assert nested | kept == set(map(tuple, plain[CHILD_OF].edge_index.t().tolist()))
        assert all(flow.field[child] in BODIES for child, _ in nested)
        placed = {piece for block in flow.children[0] for piece in flow.children[block]}
        assert {child for child, _ in nested} <= placed


def numbered(template, n):
    return "".join(template.replace("@", str(i)) for i in range(n))


def nested_finally(n):
    opening = [f"{' ' * (i + 1)}try:\n{' ' * (i + 2)}if p: break\n" for i in range(n // 4)]
    closing = [f"{' ' * (i + 1)}finally: x = f(x)\n" for i in range(n // 4)]
    return "".join(["while p:\n", *opening, *reversed(closing)])


SHAPES = {
    "one name": lambda n: "if p: x = f(x)\ng(x)\n" * n,
    "one name in a loop": lambda n: "while p:\n" + " if p: x = 1\n g(x)\n" * n,
    "many names": lambda n: (
        numbered("x@ = 0\n", n) + numbered("if p: x@ = 1\n", n) + numbered("x@\n", n)
    ),
    "ladder": lambda n: "if p: pass\n" + numbered("elif p: x@ = 1\n", n) + numbered("x@\n", n),
    "breaks": lambda n: "while p:\n" + numbered(" x@ = 1\n if p: break\n", n) + numbered("x@\n", n),
    "try": lambda n: (
        "try:\n" + numbered(" x@ = f()\n", n) + numbered("except E@: x@\n", n) + "finally: pass"
    ),
    "nested finally": nested_finally,
    "returns": lambda n: "def f():\n" + " if p: return 1\n" * n + "if p: f()\n" * n,
    "methods": lambda n: "class A:\n def f(): pass\n" * n + "if p: x.f()\n" * n,
    "redefinitions": lambda n: "if p:\n def f(): f()\nf()\n" * n,
    "heirs": lambda n: "class A(A):\n def __new__(): pass\nif p: A()\n" * n,
    "globals": lambda n: numbered("def f@():\n global x\n x = x + 1\nx\n", n),
    "lambdas": lambda n: "x = lambda: x\n" * n,
    "chain": lambda n: "x = 1\n" + "x = x + x\n" * n,
    "operands": lambda n: " or ".join(["(x := f(x))"] * n),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_size_grows_linearly_and_depth_not_at_all(shape):
    small, large = (from_python(SHAPES[shape](n), flow=True) for n in (100, 300))
    assert large.validate()
    for store in (CHILD_OF, SIBLING):
        assert large[store].num_edges < 3.3 * small[store].num_edges
    depth = heights(*large[CHILD_OF].edge_index.numpy(), large["node"].num_nodes).max()
    assert depth < 120 or shape in ("ladder", "nested finally")  # whose syntax is as deep


def test_a_loops_own_variable_does_not_go_round_the_loops_outside_it():
    source = f"[a300 {''.join(f'for a{n + 1} in a{n} ' for n in range(300))}]"
    blocks = find_blocks(list_syntax(ast.parse(source), True))
    assert len(Definitions(blocks).proxies) < 300  # not one for each pair of loops


@pytest.mark.parametrize(
    "source",
    [
        " + ".join(["a"] * 1500),
        "if a: b\n" + "elif a: b\n" * 400,
        "a if b else " * 1200 + "c",
        "lambda: " * 1200 + "a",
        "if " + "not " * 1200 + "a: b",
        "a" + ".b()" * 600,
    ],
    ids=["sum", "ladder", "conditional", "lambda", "not", "calls"],
)
def test_a_deep_program_converts(source):
    assert from_python(source, flow=True).validate()


def test_long_chains_of_values_give_finite_predictions():
    sources = [f"x = 1\n{step * 150}" for step in ("x = x + x + x\n", "if x: x = x * x\n")] * 2
    trees = [from_python(source, flow=True) for source in sources]
    model = NeuroTreeClassifier(epochs=2, random_state=0, verbose=False).fit(trees, [0, 1, 0, 1])
    assert np.abs(model.transform(trees)).max() < 1e6
    assert model.predict(trees).tolist() == [0, 1, 0, 1]
    with pytest.raises(ValueError, match="flow"):
        model.predict([from_python("x = 1")])


def test_without_names_renaming_changes_nothing_but_rewiring_does():
    source = "def {0}({1}, {2}):\n while {1}: {2} = {0}({2}, 'text {0}')\n return {3}"
    first, renamed, rewired = (
        from_python(source.format(*names), names=False, flow=True)
        for names in ("fabb", "gzyy", "faba")
    )
    assert_same_tree(first, renamed)
    assert not first[CHILD_OF].edge_index.equal(rewired[CHILD_OF].edge_index)


def test_flow_is_recorded_only_when_it_is_on():
    assert json.loads(from_python("").converter)["options"] == {"names": True}
    assert json.loads(from_python("", flow=True).converter)["options"]["flow"] is True


def test_a_part_of_a_program_converts_as_a_program():
    (statement,) = ast.parse("a or b").body
    parts = [statement, statement.value, *(ast.parse("a or b", mode=m) for m in ("eval", "single"))]
    for part in parts:
        assert_same_tree(from_python(part, flow=True), from_python("a or b", flow=True))
    with pytest.raises(TypeError, match=r"ast\.Or"):
        from_python(statement.value.op, flow=True)
