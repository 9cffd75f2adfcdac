from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from tann_pyg import NeuroTreeDataset, from_networkx
from tann_pyg.convert.graphs.graph import Graph
from tann_pyg.convert.graphs.unfolding import UNFOLDINGS, unfold_graph
from tann_pyg.data import find_roots
from tann_pyg.nn import AAN, DFCConv
from tests.helpers import CHILD_OF, SIBLING, SumCell


@st.composite
def graphs(draw):
    """A directed or undirected graph, with a label of 0 or 1 on each vertex and each edge."""
    size = draw(st.integers(1, 7))
    vertex, label = st.integers(0, size - 1), st.integers(0, 1)
    graph = nx.DiGraph() if draw(st.booleans()) else nx.Graph()
    graph.add_nodes_from((number, {"label": draw(label)}) for number in range(size))
    for first, second in draw(st.lists(st.tuples(vertex, vertex), max_size=12)):
        graph.add_edge(first, second, label=draw(label))
    return graph


def plain(graph):
    edges = list(graph.to_directed().edges(data="label", default=0))
    labels = torch.tensor([graph.nodes[number].get("label", 0) for number in range(len(graph))])
    columns = np.array(edges, dtype=np.int64).reshape(-1, 3).T
    return Graph(
        len(graph),
        columns[:2],
        {"label": (labels, torch.arange(len(graph)))},
        edge_payloads={"kind": (torch.tensor(columns[2]), torch.arange(len(edges)))},
    )


def values(tree, domain, usual=0):
    rows, owners = tree.payload(domain)
    return lambda owner: dict(zip(owners.tolist(), rows.tolist(), strict=True)).get(owner, usual)


def spelled_out(tree, node):
    """The subtree below ``node``, with shared nodes repeated."""
    own = [values(tree, name)(node) for name in ("label", "graph.degree", "path.shell")]
    own += [values(tree, "path.parents", 1)(node), values(tree, "path.peers")(node)]
    below = [
        (values(tree, "kind")(link), spelled_out(tree, child))
        for link, (child, parent) in enumerate(tree[CHILD_OF].edge_index.t().tolist())
        if parent == node
    ]
    return (*own, sorted(below))


def shortest_paths(graph, source, height):
    """The same, from networkx's distances."""
    graph = graph.to_directed()
    far = nx.single_source_shortest_path_length(graph, source, cutoff=height)

    def walk(vertex):
        shell = far[vertex]
        parents = sum(far.get(other) == shell - 1 for other in graph.pred[vertex])
        peers = sum(far.get(other) == shell for other in graph[vertex])
        below = [
            (edge["label"], walk(other))
            for other, edge in graph[vertex].items()
            if far.get(other) == shell + 1
        ]
        label, degree = graph.nodes[vertex]["label"], graph.out_degree(vertex)
        return label, degree, shell, parents or 1, peers, sorted(below)

    return walk(source)


@given(graphs(), st.integers(1, 4))
def test_paths_are_each_vertexs_shortest_paths(graph, height):
    tree = unfold_graph(plain(graph), "paths", height)
    assert tree.validate()
    assert find_roots(tree[CHILD_OF].edge_index).tolist() == [tree["node"].num_nodes - 1]
    for vertex in graph:
        assert spelled_out(tree, vertex) == shortest_paths(graph, vertex, height)


@given(graphs(), st.integers(1, 3))
def test_layers_count_the_walks_as_a_gnn_would(graph, height):
    tree = unfold_graph(plain(graph), "layers", height)
    h = DFCConv(1, 1, SumCell())(torch.ones(tree["node"].num_nodes, 1), tree[CHILD_OF].edge_index)
    adjacency = nx.to_numpy_array(graph, range(len(graph)), weight=None)
    walks = sum(np.linalg.matrix_power(adjacency, k) for k in range(height + 1)).sum(axis=1)
    assert h[: len(graph), 0].tolist() == walks.tolist()
    assert h[-1] == walks.sum() + 1


def test_siblings_keep_the_graph_as_the_roots_adjacency():
    graph = plain(nx.cycle_graph(3))._replace(edge_attr=torch.arange(12.0).view(6, 2))
    tree = unfold_graph(graph, "siblings")
    assert tree[CHILD_OF].edge_index.tolist() == [[0, 1, 2], [3, 3, 3]]
    assert tree[SIBLING].edge_index.tolist() == graph.edges.tolist()
    assert tree[SIBLING].edge_attr.equal(graph.edge_attr)
    assert Counter(tree.payload("kind")[1].tolist()) == {0: 2, 1: 2, 2: 2}


@pytest.mark.parametrize("unfold", UNFOLDINGS)
@settings(max_examples=15)
@given(graph=graphs(), random=st.randoms())
def test_renumbering_and_merging_change_nothing(unfold, graph, random):
    order = random.sample(list(graph), len(graph))
    shuffled = nx.relabel_nodes(graph, dict(enumerate(order)))
    trees = NeuroTreeDataset([unfold_graph(plain(each), unfold) for each in (graph, shuffled)])
    model = AAN.from_trees(trees, 4, aggr="position", pool=["root", "sum"]).double()
    merged = model(trees.batch())
    assert_close(merged[0], merged[1])
    model.merge = False
    assert_close(model(trees.batch()), merged)


def test_paths_tell_two_triangles_from_a_hexagon_which_layers_cannot():
    pair = [plain(nx.cycle_graph(6)), plain(nx.disjoint_union(*[nx.cycle_graph(3)] * 2))]
    for unfold, differ in (("paths", True), ("layers", False)):
        trees = NeuroTreeDataset([unfold_graph(graph, unfold) for graph in pair])
        first, second = AAN.from_trees(trees, 8, aggr="sum")(trees.batch())
        assert torch.allclose(first, second, atol=1e-6) != differ


@pytest.mark.parametrize("height", [None, 5])
def test_a_hub_is_not_crossed(height):
    tree = unfold_graph(plain(nx.star_graph(10_000)), "paths", height)
    assert tree["link"].num_nodes == 10_001 + 2 * 10_000


def test_by_default_a_vertex_has_few_links_beyond_its_edges():
    graph = nx.barabasi_albert_graph(1000, 3, seed=0)
    most = 1000 + sum(max(degree, 32) for _, degree in graph.degree)
    assert unfold_graph(plain(graph))["link"].num_nodes <= most
    assert unfold_graph(plain(graph), height=3)["link"].num_nodes > most


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"unfold": "rings"}, "paths, layers, siblings"),
        ({"height": 0}, "at least 1"),
        ({"unfold": "siblings", "height": 2}, "no height"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        from_networkx(nx.path_graph(2), **options)


@pytest.mark.parametrize("unfold", ["paths", "layers", "siblings"])
@pytest.mark.parametrize("edge", [(0, 2), (2, 0), (0, -1)])
def test_an_edge_to_no_vertex_is_an_error(unfold, edge):
    with pytest.raises(ValueError, match="out of range"):
        unfold_graph(Graph(2, np.array([edge]).T), unfold)
