import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tann_pyg import NeuroTreeClassifier, NeuroTreeDataset
from tann_pyg.convert.brackets import from_brackets, iter_brackets
from tests.convert.outlines import check_place, nodes_of, outline, texts

tokens = st.text("aB1-'\\/é\xa0\u2003", min_size=1, max_size=3)
trees = st.recursive(
    st.tuples(tokens, tokens),
    lambda inner: st.builds(
        lambda label, children: (label, None, *children),
        tokens,
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=8,
)


@given(trees, st.sampled_from(["", " ", "\n  ", "\r\n\t"]), st.booleans())
def test_a_written_tree_is_read_back(expected, gap, wrapped):
    def write(label, word, *children):
        return f"({gap}{label} {word or gap.join(write(*child) for child in children)}{gap})"

    text = f"({gap}{write(*expected)})" if wrapped else write(*expected)
    tree = from_brackets(text.encode("utf-8-sig"))
    assert tree.validate()
    assert outline(tree, "label", "word") == expected


def test_nodes_keep_their_order_and_line():
    tree = from_brackets("( (S\n  (NP the cat)\n  (VP sat)) )")
    phrase = ("NP", None, (None, "the"), (None, "cat"))
    assert outline(tree, "label", "word") == ("S", None, phrase, ("VP", "sat"))
    assert tree["link"].position.tolist() == [0, 0, 1, 1]
    assert tree["node"].line.tolist() == [1, 2, 2, 2, 3]


def test_an_unlabelled_bracket_round_several_trees_is_their_root():
    assert outline(from_brackets("((A a) (B b))"), "label") == (None, ("A",), ("B",))
    tree = from_brackets("((1 a) (2 b))", labels="target")
    assert "y" not in tree
    assert tree.targets("label")[1].tolist() == [1, 2]


def test_labels_as_targets_leave_the_input():
    tree = from_brackets("(3 (0 8\xa01/2) (4 good))", labels="target")
    other = from_brackets("(1 (2 8\xa01/2) (2 good))", labels="target")
    assert (nodes_of(tree), tree.strings) == (nodes_of(other), other.strings)
    assert texts(tree, "word") == ["8\xa01/2", "good"]
    values, nodes = tree.targets("label")
    assert (values.tolist(), nodes.tolist()) == ([3, 0, 4], [0, 1, 2])
    assert not values.is_floating_point()
    assert NeuroTreeDataset([tree, other]).batch().y.tolist() == [3, 1]


def test_random_labels_as_targets_score_chance():
    labels = random.Random(0).choices("ab", k=120)
    trees = [from_brackets(f"({y} ({y} w) ({y} w))", labels="target") for y in labels]
    model = NeuroTreeClassifier(8, epochs=3, random_state=0, verbose=False).fit(trees[:60])
    assert 0.3 < model.score(trees[60:], labels[60:]) < 0.7


def test_targets_may_be_text_or_decimals():
    tree = from_brackets("( (S (NP a) (2 b)))", labels="target")
    assert [tree.strings[label] for label in tree.targets("label")[0]] == ["S", "NP", "2"]
    assert tree.y == "S"
    assert from_brackets("(0.5 (-1 a))", labels="target").targets("label")[0].tolist() == [0.5, -1]
    with pytest.raises(ValueError, match="'input' or 'target'"):
        iter_brackets("(A a)", labels="targets")


@pytest.mark.parametrize(
    "text",
    [
        "( (S (N rain) (ID card)) (ID GENRE,.1))",
        "/*\n(a search\n*/\n/~*\nrain\n*~/\n( (CODE <P_1>) (S (N rain) (ID card))\n (ID 1))",
        "( (METADATA (AUTHOR x)) (S (N rain) (ID card)) (ID 1))",
        "(S\n(N rain)\n(ID card)\n)",
    ],
)
def test_a_corpus_notes_are_no_part_of_the_sentence(text):
    expected = ("S", None, ("N", "rain"), ("ID", "card"))
    assert outline(from_brackets(text), "label", "word") == expected
    assert from_brackets(text, labels="target").y == "S"


@pytest.mark.parametrize("margin", ["", "  "])
@pytest.mark.parametrize(
    "bad", ["(())", "(X (Y y)", "(X (Y y)) (Z z))", "X (Y y))", "(X\n (Y y)\n (Z", "no parse"]
)
def test_a_malformed_tree_costs_only_itself(bad, margin):
    text = margin + f"(S\n (N a))\n{bad}\n(S\n (N b)\n)\n(S \\)".replace("\n", f"\n{margin}")
    errors = []
    found = iter_brackets(text, on_error=errors.append)
    assert [texts(tree, "word") for _, tree in found] == [["a"], ["b"], ["\\"]]
    assert [error.lineno for error in errors] == [3]


def test_many_trees_come_with_their_lines():
    found = iter_brackets("\r\n(A a)\r\n\r\n(\r\n(B\r\n b)) (C c)")
    assert [(line, *texts(tree, "label")) for line, tree in found] == [(2, "A"), (4, "B"), (6, "C")]
    assert list(iter_brackets(" \n")) == []


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        ("\n (S (A a)\n(S (B b))", 2, 2, r"lacks 1 '\)'"),
        ("(S\n (A a)))", 2, 8, "closes nothing"),
        ("(S ( ))", 1, 6, "empty"),
        ("(S (A ;\\)))", 1, 8, "escaped with a backslash"),
        ("(S (A \\(a\\)))", 1, 7, "escaped with a backslash"),
        ("Title\n(S a)", 1, 1, "'Title' stands outside"),
        ("(A a)\n (B b)", 2, 2, "several trees.*iter_brackets"),
        (" ", 1, 1, "no tree"),
        ("(A a)".encode("utf-16"), 1, 1, "UTF-8"),
    ],
)
def test_malformed_text_is_refused_with_its_place(text, line, column, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        from_brackets(text, filename="a.mrg")
    assert str(caught.value).startswith(f"a.mrg, line {line}, column {column}: ")


@settings(max_examples=300)
@given(st.text("(() )\na1", max_size=12), st.sampled_from(["input", "target"]))
def test_any_text_is_trees_or_an_error_with_a_place(inside, labels):
    text = f"({inside})"
    try:
        assert all(tree.validate() for _, tree in iter_brackets(text, labels=labels))
        assert text.count("(") == text.count(")")
    except SyntaxError as error:
        check_place(error, text)


def test_deep_nesting_converts():
    assert from_brackets("(A " * 100_000 + "a" + ")" * 100_000)["node"].num_nodes == 100_000


@pytest.mark.parametrize(
    ("first", "second"), [("(S (E :( ))", "(S (E :) ))"), ("(S (N a)", "(S b))")]
)
def test_two_faults_that_balance_each_other_cost_no_tree_between_them(first, second):
    good, errors = "(S (N a))", []
    text = "\n".join([good, first, good, good, second, good])
    assert [line for line, _ in iter_brackets(text, on_error=errors.append)] == [1, 3, 4, 6]
    assert [error.lineno for error in errors] == [2, 5]
