import sys

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch

import tann_pyg
from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset, Ragged, from_networkx, from_python
from tann_pyg.estimators.base.tree_explanation import TreeExplanation
from tann_pyg.utils.text import legible
from tann_pyg.viz import draw
from tann_pyg.viz.style import INK
from tests.strategies import dags
from tests.viz.svg import TEXTS, Drawn, texts_in


def below(*children, **options):
    return NeuroNode(children=[NeuroNode(each) for each in children], **options)


def of_parents(parents):
    """Node ``i + 1`` stands under ``parents[i]``."""
    parents = torch.as_tensor(parents)
    edge_index = torch.stack([torch.arange(1, len(parents) + 1), parents])
    return NeuroTree.assemble(len(parents) + 1, edge_index, torch.zeros_like(parents), {})


@given(dags(max_nodes=10))
def test_every_node_and_link_is_drawn_with_its_place(dag):
    tree = NeuroTree.from_edge_index(
        dag.edge_index, num_nodes=dag.num_nodes, sibling_index=dag.sibling_index
    )
    drawn = Drawn(draw(tree))
    child, parent = tree["child_of"].edge_index.tolist()
    assert sorted(drawn.nodes) == list(range(tree["node"].num_nodes))
    links = {tuple(map(int, link.name)): link for link in drawn.links}
    assert set(links) == set(zip(parent, child, strict=True))
    assert all(drawn.nodes[above].y < drawn.nodes[under].y for above, under in links)
    assert {node for node, box in drawn.nodes.items() if box.stroke == INK} == {
        node for node in child if child.count(node) > 1
    }
    assert {frozenset(map(int, arc.name)) for arc in drawn.arcs} == {
        frozenset((child[start], child[end])) for start, end in dag.siblings if start != end
    }
    for above in set(parent) & set(range(dag.num_nodes)):
        own = [under for under, each in zip(child, parent, strict=True) if each == above]
        in_order = sorted(set(own), key=lambda node: drawn.nodes[node].x) == [*dict.fromkeys(own)]
        assert in_order or all(str(own.index(n)) in links[above, n].texts for n in own)


def test_children_stand_in_their_order_whatever_their_numbers():
    tree = NeuroTree.from_edge_index(torch.tensor([[3, 1, 4, 2, 6, 5], [0, 0, 0, 0, 1, 1]]))
    nodes = Drawn(draw(tree)).nodes
    assert nodes[3].x < nodes[1].x < nodes[4].x < nodes[2].x and nodes[6].x < nodes[5].x


def test_a_c_has_weights_and_arrows_unless_it_is_symmetric():
    light, heavy = sorted(
        Drawn(draw(below("a", "b", adjacency=[[0, 0.5], [3, 0]]))).arcs, key=lambda arc: arc.name
    )
    assert (light.name, light.texts, heavy.texts) == (("0", "1"), ["0.5"], ["3"])
    assert light.has_arrow and float(light.width) < float(heavy.width)
    [arc] = Drawn(draw(below("a", "b", adjacency=[[0, 1], [1, 0]]))).arcs
    assert not arc.has_arrow


def test_payloads_are_readable():
    x = {
        "image": torch.zeros(3, 8, 8),
        "atom": torch.eye(7)[2],
        "point": [0.5, 2.0],
        "id": 12345678,
        "text": Ragged(["a", "cat"]),
        "sound": Ragged(torch.zeros(40, 2)),
    }
    drawn = Drawn(draw(NeuroNode(x, task="mood", target="glad").to_tree(y="pet")))
    assert set(drawn.nodes[0].texts) == {
        "image [3\xd78\xd78]",
        "atom one-hot 2 of 7",
        "point (0.5, 2)",
        "id 12345678",
        "a cat",
        "sound 40 steps of [2]",
        "mood → glad",
    }
    assert {*x, "A neurotree of 1 node, y = 'pet'"} <= set(drawn.texts)


def test_several_payloads_of_a_domain_share_a_line():
    payloads = {"x": (torch.arange(9), torch.zeros(9, dtype=torch.long))}
    tree = NeuroTree.assemble(1, torch.empty(2, 0, dtype=torch.long), torch.arange(0), payloads)
    assert Drawn(draw(tree)).nodes[0].texts == ["0, 1, 2, …"]


def staff():
    graph = nx.DiGraph()
    graph.add_edge("chief", ("team", 1), role="leads", weight=2.5)
    return graph


CONVERTED = {
    "python": (lambda: from_python("a = 1\nb = a"), {"Assign", "b", "body · line 2"}),
    "flow": (
        lambda: from_python("while a: a -= 1", flow=True),
        {"Block", "sibling edge", "shared node"},
    ),
    "source": (lambda: tann_pyg.from_source("int f() { return 7; }", language="c"), {"f", "7"}),
    "json": (lambda: tann_pyg.from_json('{"a": [1999, -0.25, 0]}'), {"a", "1999", "-0.25", "0"}),
    "brackets": (lambda: tann_pyg.from_brackets("(S (NP it) (VP is))"), {"NP", "is", "word"}),
    "newick": (lambda: tann_pyg.from_newick("(A:1.5,B:2)C;"), {"A", "length 1.5"}),
    "networkx": (lambda: from_networkx(staff()), {"chief", "('team', 1)", "leads", "edge.role"}),
    "paths": (lambda: from_networkx(nx.cycle_graph(4)), {"vertex 3", "path.shell 2"}),
    "layers": (lambda: from_networkx(nx.cycle_graph(4), unfold="layers"), {"level 4"}),
    "siblings": (lambda: from_networkx(nx.cycle_graph(4), unfold="siblings"), {"sibling edge"}),
}


@pytest.mark.parametrize("name", CONVERTED)
def test_each_converters_tree_is_drawn_the_same_from_a_data_set(name):
    make, expected = CONVERTED[name]
    texts = texts_in(draw(make()))
    assert expected <= set(texts)
    dataset = NeuroTreeDataset([make(), NeuroNode(1.5, domain="other").to_tree()])
    assert sorted(texts_in(draw(dataset[0]))) == sorted(texts)


def test_a_batch_shows_its_trees_side_by_side():
    trees = [below("a", "b").to_tree(), below("c").to_tree()]
    for batch in (NeuroTreeDataset(trees).batch(), Batch.from_data_list(trees)):
        drawn = Drawn(draw(batch))
        assert {"A batch of 2 neurotrees, 5 nodes", "a", "c"} <= set(drawn.texts)
        assert drawn.nodes[2].y == pytest.approx(drawn.nodes[4].y, abs=0.1)
    drawn = Drawn(draw(NeuroTreeDataset(trees * 100).batch()))
    assert len(drawn.nodes) + sum(drawn.folds) == 500


@pytest.mark.parametrize(
    "parents",
    [np.arange(20_000), np.zeros(20_000, dtype=int), np.arange(20_000) // 3],
    ids=["deep", "wide", "bushy"],
)
def test_a_large_tree_folds_and_keeps_its_top_nodes(parents):
    tree, scores = of_parents(parents), torch.zeros(20_001, requires_grad=True).clone()
    scores[[15_000, 777, 9000]] = torch.tensor([2, 1, -1.5])
    for drawn in (Drawn(draw(tree)), Drawn(draw(tree, scores=scores))):
        assert len(drawn.boxes) <= 60 and len(drawn.nodes) + sum(drawn.folds) == 20_001
    red, _, blue = zip(
        *(bytes.fromhex(drawn.nodes[n].fill[1:]) for n in (15_000, 777, 9000)), strict=True
    )
    assert blue[0] < blue[1] < red[1] and red[2] < blue[2] and drawn.nodes[0].fill == "#ffffff"
    assert drawn.nodes[15_000].texts == ["+2"]


def test_a_tangle_is_thinned_and_says_so():
    drawn = Drawn(draw(NeuroTree.from_edge_index(torch.triu_indices(20, 20, 1)), max_nodes=20))
    assert len(drawn.links) == 60 and len({link.name[1] for link in drawn.links}) == 19
    assert "60 of the 190 links between them are shown" in drawn.texts
    drawn = Drawn(draw(below(*"abcdefghijklmno", adjacency=np.ones((15, 15))), max_nodes=20))
    assert not any(arc.has_arrow for arc in drawn.arcs)
    assert f"{2 * len(drawn.arcs)} of 210 sibling edges are shown" in drawn.texts
    [link] = Drawn(draw(NeuroNode(children=[NeuroNode()] * 1000))).links
    assert link.texts == ["1,000 times"]


def test_users_text_stays_text():
    for text, shown in TEXTS.items():
        graph = nx.DiGraph()
        graph.add_node("top", **{text or "x": text})
        graph.add_edge("top", text, role=text)
        drawn = Drawn(draw(from_networkx(graph), title=text))
        assert [drawn.nodes[0].texts[0], *drawn.nodes[1].texts, *drawn.links[0].texts] == [
            shown
        ] * 3
        assert not text or drawn.texts.count(shown) == 5  # with the title and the legend
    long = Drawn(draw(NeuroNode("start" + "x" * 10**6 + "end"))).nodes[0].texts[0]
    assert len(long) < 40 and long.startswith("start") and long.endswith("end")


@given(st.text(st.characters(), max_size=12))
def test_any_text_gives_well_formed_svg(text):
    [shown] = Drawn(draw(NeuroNode(text))).nodes[0].texts
    assert shown == legible(text)


def test_an_explanation_brings_its_scores_and_its_keys():
    tree = from_networkx(nx.cycle_graph(3), unfold="siblings")
    drawn = Drawn(draw(TreeExplanation("ring", "ring", np.array([0, 2.0, 0, 0]), tree, "abc")))
    assert "predicts 'ring'" in drawn.texts and {"b", "+2"} <= set(drawn.nodes[1].texts)


def test_a_regressors_heading_has_six_digits():
    tree = NeuroNode("a").to_tree()
    for value, shown in [(1 / 3, "0.333333"), ([2 / 3], "[0.666667]"), (1234567.0, "1234567.0")]:
        drawn = Drawn(draw(TreeExplanation(value, None, np.ones(1), tree)))
        assert f"predicts {shown}" in drawn.texts


def test_given_keys_replace_the_known_ones():
    tree = from_networkx(nx.DiGraph([("boss", "clerk")]))
    for subject in (tree, TreeExplanation(0, 0, np.zeros(2), tree, ["boss", "clerk"])):
        assert Drawn(draw(subject, keys=np.array(["Ann", "Bo"]))).nodes[1].texts[0] == "Bo"
    with pytest.raises(ValueError, match="each of 2 vertices"):
        draw(tree, keys=["Ann"])


def test_scores_may_be_a_reversed_array():
    tree = NeuroNode("a", children=[NeuroNode("b")]).to_tree()
    assert Drawn(draw(tree, scores=np.array([1.0, 2.0])[::-1])).nodes[0].texts == ["b", "+2"]


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "each of the 2 nodes", {"scores": [1.0]}),
        (ValueError, "at node 1", {"scores": [1.0, np.nan]}),
        (ValueError, "max_nodes", {"max_nodes": 0}),
        (TypeError, "for a trie", {"sample": 1}),
    ],
)
def test_bad_arguments_are_named(error, message, options):
    with pytest.raises(error, match=message):
        draw(below("a"), **options)


def test_many_trees_are_refused():
    with pytest.raises(TypeError, match=r"draw one: trees\[0\]"):
        draw(NeuroTreeDataset([below("a").to_tree()]))


def test_a_notebook_gets_a_picture_or_else_text(monkeypatch):
    tree = below("a").to_tree()
    assert tree._repr_svg_() == draw(tree)._repr_svg_()
    assert NeuroTree()._repr_svg_() is None
    monkeypatch.delitem(sys.modules, "tann_pyg.viz")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert tree._repr_svg_() is None
    with pytest.raises(ImportError, match=r"pip install 'tann-pyg\[plot\]'"):
        __import__("tann_pyg.viz")
