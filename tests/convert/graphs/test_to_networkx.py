import copy
import datetime
import pickle
from unittest import mock

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

from tann_pyg import NeuroNode, NeuroTreeDataset, from_python
from tann_pyg.convert.graphs.from_networkx import from_networkx
from tann_pyg.convert.graphs.to_networkx import to_networkx
from tann_pyg.transforms import MergeSubtrees
from tann_pyg.transforms.to_neuro_tree import ToNeuroTree

VALUES = [0.1 + 0.2, 1, 1.0, True, None, float("nan"), "é\0", (1, [2]), {"a": {1}}, b"x", 2**80]
VALUES += [np.float32(0.1), np.int16(3), np.str_("s"), np.eye(2), np.arange(0), np.array(1.5)]
VALUES += [torch.tensor([0.1], dtype=torch.double), torch.ones(2, dtype=torch.bfloat16)]
KEYS = [30, "a", (0, 1), 2.5, frozenset({1}), np.int64(7)]


class Chart(nx.DiGraph):
    pass


def spelled(graph, upward=False):
    """Everything about a graph, with types. ``repr`` tells ``1`` from ``1.0`` and ``True``."""

    def attributes(row):
        return sorted(map(repr, row.items()))

    def children(node):
        found = (graph.pred if upward else graph.adj)[node].items()
        if graph.is_multigraph():
            return [(repr(to), k, attributes(row)) for to, rows in found for k, row in rows.items()]
        return [(repr(to), attributes(row)) for to, row in found]

    nodes = [(repr(node), attributes(row), children(node)) for node, row in graph.nodes.items()]
    return type(graph), attributes(graph.graph), nodes


@st.composite
def hierarchies(draw):
    graph = draw(st.sampled_from([nx.DiGraph, nx.MultiDiGraph]))()
    row = st.dictionaries(st.sampled_from(["w", "node", 4]), st.sampled_from(VALUES), max_size=2)
    keys = draw(st.permutations(KEYS))[: draw(st.integers(1, len(KEYS)))]
    graph.add_nodes_from((key, draw(row)) for key in draw(st.permutations(keys)))
    graph.graph.update(draw(row))
    for first, second in draw(st.lists(st.tuples(*[st.integers(0, len(keys) - 1)] * 2))):
        if first < second:
            name = [draw(st.sampled_from([0, 5, "k"]))] * graph.is_multigraph()
            graph.add_edges_from([(keys[first], keys[second], *name, draw(row))])
    return graph


@settings(derandomize=True, max_examples=60, deadline=None)
@given(hierarchies(), st.sampled_from(["parent_to_child", "child_to_parent"]))
def test_a_hierarchy_comes_back_exactly(graph, direction):
    with mock.patch(
        "tann_pyg.convert.graphs.from_networkx.encoded", return_value=None
    ):  # any mix of values
        tree = from_networkx(graph, direction=direction)
    upward = direction == "child_to_parent"
    assert spelled(to_networkx(tree), upward) == spelled(graph, upward)


def example():
    graph = nx.MultiDiGraph(name="example")
    for number, key in enumerate(KEYS):
        graph.add_node(key, w=number / 7, v=np.full(2, number, np.float32), n=np.int8(number))
        graph.nodes[key]["t"] = torch.full([2], number)
    graph.add_edges_from([("a", (0, 1), "k", {"w": 1}), ("a", 30), ("a", (0, 1), 3, {"w": 0.1})])
    return graph


def test_a_record_survives_what_is_done_to_trees(tmp_path):
    graph = example()
    tree = from_networkx(graph, target="n")
    trees = [from_python("a = 1"), tree, from_networkx(nx.cycle_graph(3))]
    NeuroTreeDataset(trees).save(tmp_path / "trees.pt")
    loaded = NeuroTreeDataset.load(tmp_path / "trees.pt")
    for copied in (
        loaded[1],
        loaded.batch().to_data_list()[1],
        Batch.from_data_list([tree, tree])[1],
        tree.clone().to("cpu"),
        pickle.loads(pickle.dumps(tree)),
    ):
        assert spelled(to_networkx(copied)) == spelled(graph)
    for number in (0, 2):
        assert spelled(to_networkx(loaded[number])) == spelled(to_networkx(trees[number]))


def test_a_saved_data_set_holds_nothing_that_was_left_out(tmp_path):
    graph = nx.DiGraph([(0, 1, {"note": "secret note", "w": 2})])
    graph.add_node(1, name="secret name", role="clerk", grade="good")
    tree = from_networkx(graph, node_attrs=["role"], edge_attrs=["w"], target="grade")
    back = to_networkx(tree)
    assert (back.nodes[1], back.edges[0, 1]) == ({"role": "clerk", "grade": "good"}, {"w": 2})
    NeuroTreeDataset([from_networkx(graph)]).save(tmp_path / "all.pt")
    assert b"secret" in (tmp_path / "all.pt").read_bytes()
    whole = [NeuroTreeDataset([from_networkx(graph)]), NeuroTreeDataset.load(tmp_path / "all.pt")]
    for dataset in (NeuroTreeDataset([tree]), *(each.only(["role"]) for each in whole)):
        dataset.save(tmp_path / "trees.pt")
        content = (tmp_path / "trees.pt").read_bytes()
        assert b"clerk" in content and b"secret" not in content


def test_the_graph_and_the_tree_share_nothing():
    graph = nx.DiGraph([(0, 1, {"v": [1, 2]})])
    tree, before = from_networkx(graph), copy.deepcopy(graph)
    assert spelled(graph) == spelled(before)
    graph.edges[0, 1]["v"].append(3)
    to_networkx(tree).edges[0, 1]["v"].append(4)
    assert spelled(to_networkx(tree)) == spelled(before)


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiGraph])
def test_an_undirected_tree_comes_back_undirected(kind):
    graph = kind([("r", "z", {"w": 1}), ("r", "a", {"w": 2}), ("a", "b"), ("r", "z", {"w": 3})])
    assert spelled(to_networkx(from_networkx(graph, root="r"))) == spelled(graph)


def test_a_view_converts_like_its_copy():
    view = example().subgraph(["a", (0, 1)])
    assert spelled(to_networkx(from_networkx(view))) == spelled(view.copy())


def test_objects_come_back_from_the_tree_and_as_text_from_a_file(tmp_path):
    day = datetime.date(2020, 1, 2)
    graph = Chart([(day, "b")])
    tree = from_networkx(graph)
    assert spelled(to_networkx(tree.clone())) == spelled(graph)
    NeuroTreeDataset([tree]).save(tmp_path / "trees.pt")
    back = to_networkx(NeuroTreeDataset.load(tmp_path / "trees.pt")[0])
    assert spelled(back) == spelled(nx.DiGraph([(repr(day), "b")]))


def test_a_record_can_call_nothing(capsys):
    class Loud:
        def __reduce__(self):
            return print, ("called",)

    tree = from_networkx(example())
    tree.networkx = [pickle.dumps(Loud()).decode("latin-1")]
    with pytest.raises(ValueError, match=r"damaged: it names builtins\.print"):
        to_networkx(tree)
    assert capsys.readouterr().out == ""


def test_a_changed_tree_is_given_as_it_is_now():
    graph = nx.DiGraph([("r", "a"), ("r", "b")])
    nx.set_node_attributes(graph, {"r": "top", "a": "leaf", "b": "leaf"}, "kind")
    merged = to_networkx(MergeSubtrees()(from_networkx(graph)))
    assert dict(merged.nodes(data="kind")) == {0: "top", 1: "leaf"}
    assert list(merged.edges) == [(0, 1, 0), (0, 1, 1)]


def test_a_program_has_its_domains_as_attributes():
    graph = to_networkx(from_python("a - b"))
    assert nx.is_arborescence(graph)
    (operation,) = (node for node, kind in graph.nodes(data="type") if kind == "BinOp")
    assert [graph.nodes[node].get("name") for node in graph[operation]] == ["a", None, "b"]
    assert [edge["position"] for edge in graph[operation].values()] == [0, 1, 2]


def test_siblings_and_vectors_are_kept():
    children = [NeuroNode(torch.full([2], value), "v") for value in (1.0, 2.0)]
    root = NeuroNode(children=children, adjacency=torch.tensor([[0, 0.5], [0, 0]]))
    graph = to_networkx(root.to_tree())
    ((parent, first, second, attributes),) = graph.graph["siblings"]
    assert list(graph[parent]) == [first, second]
    assert graph.nodes[second]["v"].tolist() == [2, 2]
    assert attributes == {"weight": 0.5}


def test_an_unfolded_graph_tells_what_each_node_copies():
    graph = nx.Graph([("a", "b", {"bond": "double"})])
    unfolded = to_networkx(from_networkx(graph, unfold="layers", height=1))
    assert dict(unfolded.nodes(data="vertex")) == {0: 0, 1: 1, 2: 0, 3: 1, 4: None}
    assert list(unfolded.edges(data="bond"))[:2] == [(0, 3, "double"), (1, 2, "double")]


def test_the_root_above_a_forest_does_not_come_back():
    data = Data(x=torch.arange(4), edge_index=torch.tensor([[0, 2], [1, 3]]), y=torch.arange(4) * 2)
    graph = to_networkx(ToNeuroTree()(data))
    assert list(graph.edges) == [(0, 1), (2, 3)]
    assert dict(graph.nodes.items()) == {node: {"x": node, "y": 2 * node} for node in range(4)}


def test_a_batch_is_refused():
    with pytest.raises(TypeError, match="one NeuroTree"):
        to_networkx(NeuroTreeDataset([from_python("a")]).batch())


def test_the_default_of_an_attribute_that_was_left_out_is_left_out_too():
    graph = nx.DiGraph([(0, 1)], node_default={"a": 1, "b": 2}, edge_default={"c": 3})
    back = to_networkx(from_networkx(graph, node_attrs=["a"], edge_attrs=[]))
    assert back.graph == {"node_default": {"a": 1}, "edge_default": {}}
