import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tann_pyg import NeuroTreeClassifier
from tann_pyg.convert.newick import from_newick, iter_newick
from tests.convert.outlines import check_place, nodes_of, outline, texts

names = st.none() | st.text("a_ '\"()[]:;,中", min_size=1, max_size=4)
lengths = st.none() | st.floats(-1024, 1024, width=32)
trees = st.recursive(
    st.tuples(names, lengths),
    lambda inner: st.builds(
        lambda name, length, children: (name, length, *children),
        names,
        lengths,
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=8,
)


@given(trees, st.sampled_from(["", " ", "\r\n", "[it's (a, [b]);]"]))
def test_a_written_tree_is_read_back(subtree, gap):
    def write(name, length, *children):
        parts = ["(", ",".join(write(*child) for child in children), ")"] if children else []
        if name:
            parts.append(name if name.isalpha() else "'" + name.replace("'", "''") + "'")
        return gap.join(parts if length is None else [*parts, ":", repr(length)])

    expected = (None, None, subtree)
    tree = from_newick(f"{gap}{write(*expected)}{gap};{gap}".encode("utf-8-sig"))
    assert tree.validate()
    assert outline(tree, "name", "length") == expected


def test_a_node_has_only_what_the_text_gives_it():
    tree = from_newick("((A:1,B:2e0)C,\nD);")
    clade = ("clade", "C", None, ("leaf", "A", 1), ("leaf", "B", 2))
    assert outline(tree, "type", "name", "length") == (
        "clade",
        None,
        None,
        clade,
        ("leaf", "D", None),
    )
    assert tree["node"].line.tolist() == [1, 1, 1, 1, 2]
    assert from_newick("(,,(,));")["node"].num_nodes == 6
    assert outline(from_newick("A;"), "type", "name") == ("leaf", "A")


def test_order_counts_only_on_request():
    assert from_newick("(A,B,C);")["link"].position.tolist() == [0, 0, 0]
    assert from_newick("(A,B,C);", ordered=True)["link"].position.tolist() == [0, 1, 2]


def test_names_as_programs_write_them():
    tree = from_newick('(Homo sapiens ,Pan_paniscus,O\'Hara,"a, b",gi|1.1|x,7)')
    assert texts(tree, "name") == [
        "Homo sapiens",
        "Pan_paniscus",
        "O'Hara",
        "a, b",
        "gi|1.1|x",
        "7",
    ]


@pytest.mark.parametrize("clade", ["95:1", "95/100:1", ":1[95]", ":1[&&NHX:B=95]", "'95':1"])
def test_support_as_programs_write_it(clade):
    node = nodes_of(from_newick(f"((A,B){clade},C);"))[1]
    assert (node["support"], node["length"], node.get("name")) == (95, 1, None)


def test_annotations_are_kept_and_other_comments_dropped():
    text = '[&R] (A:1[&&NHX:S=human:D=N],B[&rate=0.26,set={1,2},host="x,y"]:[note]2);'
    root, first, second = nodes_of(from_newick(text))
    assert "annotation" not in root
    assert first["annotation"] == "S=human D=N"
    assert second["annotation"] == "rate=0.26 rate~0.3 set={1,2} host=x,y"
    assert second["length"] == 2
    nameless = set(from_newick(text, names=False).strings.texts())
    assert nameless == {"clade", "leaf", "S", "D", "rate=0.26", "rate~0.3", "set", "host"}


@pytest.mark.parametrize(
    "text",
    [
        "((ash,(oak)x#H1),(x#H1,elm));",
        "((ash,#LGT2),((oak)x#LGT2,elm));",
        "((ash,(oak)x#1),(#1,elm));",
        "((ash,(oak)#H1),(x##H1,elm));",
    ],
)
def test_a_hybrid_is_one_node_below_both_parents(text):
    tree, hybrid = from_newick(text), ("x", ("oak",))
    assert tree.validate() and tree["node"].num_nodes == len(tree["node"].line) == 7
    assert outline(tree, "name") == (None, (None, ("ash",), hybrid), (None, hybrid, ("elm",)))


def test_the_numbers_of_a_hybrids_branches_lie_on_its_links():
    tree = from_newick("((a:1:90,#H1:2::0.25):3,((b:4)#H1:5:80:0.75,c:6):7);")
    assert tree.validate()
    assert tree.payload("length")[0].tolist() == [3, 1, 7, 4, 6]
    assert tree.payload("support")[0].tolist() == [90]
    assert tree.payload("hybrid_length")[0].tolist() == [2, 5]
    assert tree.payload("hybrid_support")[0].tolist() == [80]
    shares, links = tree.payload("hybrid_probability")
    assert shares.tolist() == [0.25, 0.75]
    assert tree["node", "child_of", "node"].edge_index[:, links].tolist() == [[4, 4], [1, 3]]


def test_networks_and_trees_train_together():
    shapes = ["((a:1,(b)#H1:1::0.7),(#H1,c));", "((a:1,(b)),(b,c));"]
    trees = [from_newick(text) for text in shapes * 10]
    model = NeuroTreeClassifier(8, epochs=10, random_state=0, verbose=False)
    assert model.fit(trees, [0, 1] * 10).predict(trees[:2]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    ["(a#1,b#1,c);", "(a,(b)#1,(c)#1);", "((a)#1,b#1,c);", "('#H1','#H1',c);", "(1:1,2:3,'4');"],
)
def test_what_only_resembles_a_hybrid_or_a_decimal_comma_is_a_tree(text):
    tree = from_newick(text)
    assert texts(tree, "type").count("leaf") == 3
    assert tree["link"].num_nodes == tree["node"].num_nodes - 1


@pytest.mark.parametrize(
    ("clade", "expected"),
    [
        ("'97.0:g__A; s__B'", {"support": 97, "name": "g__A; s__B"}),
        ("'g__A:97'", {"name": "g__A:97"}),
        ("'[pp1=0.93;EN=x]'", {"annotation": "pp1=0.93 pp1~0.9 EN=x"}),
        ("[&path={{1,2},{3}},b=c]", {"annotation": "path={{1,2},{3}} b=c"}),
        ("-nan:2{7}", {"length": 2}),
        ("80/nan:NaN", {"support": 80}),
        ("/90:-nan", {"annotation": "support2=90.0 support2~9e+01"}),
    ],
)
def test_a_clade_in_other_dialects(clade, expected):
    node = nodes_of(from_newick(f" 3 1\n((A,B){clade},C);"))[1]
    assert node == {"type": "clade", "children": [2, 3], **expected}


@pytest.mark.parametrize(
    "bad", ["(x,(y);", "(x,y));", "(x,y)", "(x,(y", "(x,'y);", "(x[,y);", "(x:0,5,y);", "failed"]
)
def test_a_malformed_tree_costs_only_itself(bad):
    errors = []
    found = iter_newick(f"(A,\nB);\n{bad}\n('C');\n(D);(E);", on_error=errors.append)
    assert [name for _, tree in found for name in texts(tree, "name")] == [*"ABCDE"]
    assert len(errors) == 1


def test_malformed_trees_in_a_row_are_counted_one_by_one():
    errors = []
    found = iter_newick("(a,(b\n(c,d)\n\n(e, \n(f:x));\n(A,\nB);", on_error=errors.append)
    assert [line for line, _ in found] == [6] and len(errors) == 3


def test_many_trees_come_with_their_lines():
    found = iter_newick("[header]\r(A,\rB);\r\r(C);(D)\r")
    assert [(line, *texts(tree, "name")) for line, tree in found] == [
        (2, "A", "B"),
        (5, "C"),
        (5, "D"),
    ]
    assert list(iter_newick("[nothing]\n")) == []


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        ("(A,\n (B,(C);", 2, 2, r"'\(' is never closed"),
        ("(A,B", 1, 1, "never closed"),
        ("(A,B));", 1, 6, "closes nothing"),
        ("A,B;", 1, 2, "outside any brackets"),
        ("(A:x,B);", 1, 4, "branch length"),
        ("(A:1e999,B);", 1, 4, "branch length"),
        ("(A:1:2,B);", 1, 5, "second ':'"),
        ("((a:0,5,b:1,25):0,75,c:2,5);", 1, 6, "decimal comma"),
        ("(1:2,2:1,5e-3);", 1, 9, "decimal comma"),
        ("((a,b)0,95,c);", 1, 8, "decimal comma"),
        ("((a:0,1,b:0,2):0,3,c:0,4):0.0;", 1, 6, "decimal comma"),
        ("(a,b):0,5;", 1, 8, "decimal comma"),
        ("((#H1,a)#H1,b);", 1, 1, "below itself"),
        ("((a)#H1,(b)#H1);", 1, 1, "two places"),
        ("(A\nB);", 2, 1, "wrapped"),
        ("(A(x),B);", 1, 3, "single quotes"),
        ("(A,B)\n(C,D)", 2, 1, "Expected ';'"),
        ("(A,'B);", 1, 4, "quote is never closed"),
        ("(A[x,B);", 1, 3, "comment"),
        ("(A" + "[" * 9 + "]" * 9 + ");", 1, 3, "8 deep"),
        ("(A);\n (B);", 2, 2, "several trees.*iter_newick"),
        ("#NEXUS\nbegin trees;", 1, 1, "NEXUS"),
        ("some words", 1, 1, "no tree"),
        ("", 1, 1, "no tree"),
    ],
)
def test_malformed_text_is_refused_with_its_place(text, line, column, cause):
    with pytest.raises(SyntaxError, match=cause) as caught:
        from_newick(text, filename="a.nwk")
    assert str(caught.value).startswith(f"a.nwk, line {line}, column {column}: ")


@settings(max_examples=300)
@given(st.text("(),:;[]'\"&= \na1", max_size=10))
def test_any_text_is_trees_or_an_error_with_a_place(inside):
    text = f"({inside});"
    try:
        assert all(tree.validate() for _, tree in iter_newick(text))
    except SyntaxError as error:
        check_place(error, text)


def test_deep_nesting_converts():
    assert from_newick("(" * 100_000 + "A" + ")" * 100_000 + ";")["node"].num_nodes == 100_001


def test_branch_lengths_are_learnt_where_some_are_missing():
    sizes = [number / 40 for number in range(40)]
    trees = [from_newick(f"((A:{size},B),C:0.5);") for size in sizes]
    model = NeuroTreeClassifier(16, bag=False, epochs=30, random_state=0, verbose=False)
    model.fit(trees, [size > 0.5 for size in sizes])
    shuffled = [from_newick(f"(C:0.5,(B,A:{size}));") for size in (0.11, 0.91)]
    assert model.predict(shuffled).tolist() == [False, True]


@pytest.mark.parametrize("start", ["", "[&R] "])
@pytest.mark.parametrize("cut", ["((a:1,b:2):3,", "((a:1,b:2", "(a,b)"])
def test_a_tree_that_was_cut_short_does_not_take_the_next_line_with_it(start, cut):
    text, errors = "".join(f"{start}{tree}\n" for tree in ("(A);", cut, "(B);", "(C);")), []
    assert [line for line, _ in iter_newick(text, on_error=errors.append)] == [1, 3, 4]
    assert len(errors) == 1


def test_a_support_of_zero_before_a_name_that_starts_with_digits_is_no_decimal_comma():
    assert texts(from_newick("((A,B)0,12_x,(C,D)100);"), "name") == ["A", "B", "12_x", "C", "D"]
