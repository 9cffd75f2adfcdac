"""Whatever a parser is given, it gives valid trees or an error that says where."""

import ast
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tann_pyg import from_json, from_python
from tann_pyg.convert import FormatError, iter_brackets, iter_newick
from tests.convert.outlines import check_place

READERS = {
    "brackets": lambda text: [tree for _, tree in iter_brackets(text)],
    "targets": lambda text: [tree for _, tree in iter_brackets(text, labels="target")],
    "newick": lambda text: [tree for _, tree in iter_newick(text)],
    "json": lambda text: [from_json(text)],
}
SAMPLES = {
    "brackets": "( (S (NP (DT the) cat)\n (VP sat)) )\n(A b)",
    "targets": "(3 (2 a) (4.5 (1e9 rare) gem))\n(1 (x a))",
    "newick": "[&R] ((A:1,'B ''b':2e-1)80/95:0.5[&r=1,s={a,b}],\n\"C\"[&&NHX:S=h:B=9],(,)[7]);(D)",
    "json": json.dumps({"a": [1, -2.5e30, None, {"b": 'x\\"', "c": True}], "": [[]]}, indent=0),
}
PIECES = [*"()[]{},:;'\"\\/&= \n\r\t\0\xa0\ud800-.ea0", "", "9" * 400, "1e999", "NaN", "\ufeff"]
EDITS = st.lists(st.tuples(st.integers(0, 80), st.integers(0, 3), st.sampled_from(PIECES)))

# `E` is an expression, `N` a name, `T` a target, `P` a pattern and `B` a body.
GRAMMAR = {
    "N": "a|b|c",
    "E": "N|N|N|(1)|N(E, k=E)|E.N(*E)|(E or E and E)|(not E)|(E < E < E)|(E if E else E)|(N := E)"
    "|(lambda N=E: E)|[E for T in E if E for T in E]|{E: E async for T in E}|{**E, E: E}"
    "|(yield E)|(await E)|E[E:]|(E, E)|f'{N!r:{N}}'",
    "T": "N|N|N|(T, *N)|[T, T]|N.N|N[E]|()",
    "P": "N|_|1|[P, *N]|{1: P, **N}|N(P, k=P)|(P as N)|(1 ! P)",
    "B": "E|T = E|T = T = E, E|N += E|N: E = E|N.N: E|del N, N.N|return E|raise E|break|continue"
    "|assert E, E|global N|nonlocal N|import N.N as N|from N import *|B\nB|B\nB\nB|B\nB\nB\nB"
    "|if E:\n B|if E:\n B\nelif E:\n B\nelse:\n B|while E:\n B\nelse:\n B|while 1:\n B"
    "|for T in E:\n B|async with E as T, E:\n B|@E\ndef N(N=E, *N: E):\n B|class N(E):\n B"
    "|try:\n B\nfinally:\n B|try:\n B\nexcept E as N:\n B\nexcept:\n B\nelse:\n B"
    "|try:\n B\nexcept* E:\n B|match E:\n case P if E:\n  B\n case P:\n  B",
}


def damaged(text, edits):
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    return text


def program(rng, symbol="B", depth=5):
    """Any mixture of Python's constructs, also those that only the compiler would refuse."""
    choices = GRAMMAR[symbol].split("|")
    text = ""
    for letter in rng.choice(choices if depth > 0 else choices[:3]):
        part = program(rng, letter, depth - 1) if letter in GRAMMAR else letter
        text += part.replace("\n", "\n" + text.rpartition("\n")[2]) if letter == "B" else part
    return text.replace(" ! ", " | ")


@pytest.mark.parametrize("format", READERS)
@settings(max_examples=100)
@given(edits=EDITS)
def test_damaged_text_is_trees_or_an_error_with_a_place(format, edits):
    text = damaged(SAMPLES[format], edits)
    try:
        assert all(tree.validate() for tree in READERS[format](text))
    except FormatError as error:
        assert edits
        check_place(error, text)


def test_any_program_that_parses_has_a_valid_flow_tree_with_all_its_syntax():
    rng = random.Random(0)
    for _ in range(150):
        source = program(rng)
        tree = from_python(source, flow=True)
        assert tree.validate(), source
        assert tree["node"].num_nodes > len(list(ast.walk(ast.parse(source))))
