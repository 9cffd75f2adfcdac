import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tann_pyg.cli.duplicates import graph_keys, tree_keys
from tann_pyg.cli.gin_inputs import for_gin, plain_graph
from tann_pyg.convert.json import from_json
from tann_pyg.convert.newick import from_newick
from tann_pyg.data import NeuroTreeDataset


def keys_of(graphs, **options):
    return graph_keys([plain_graph(None, graph, options) for graph in graphs])


def shuffled(graph, rng):
    other = type(graph)()
    nodes, edges = list(graph.nodes(data=True)), list(graph.edges(data=True))
    other.add_nodes_from(nodes[at] for at in rng.permutation(len(nodes)))
    other.add_edges_from(edges[at] for at in rng.permutation(len(edges)))
    return other


@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(st.integers(0, 999), st.integers(1, 5), st.booleans())
def test_keys_agree_with_networkx(seed, size, directed):
    rng = np.random.default_rng(seed)
    graphs = [nx.gnp_random_graph(size, 0.4, seed + at, directed) for at in range(4)]
    for graph in graphs:
        nx.set_node_attributes(graph, {at: "aab"[rng.integers(3)] for at in graph}, "kind")
    graphs += [shuffled(graph, rng) for graph in graphs]
    keys = keys_of(graphs)
    for first, first_key in zip(graphs, keys, strict=True):
        expected = [nx.is_isomorphic(first, each, dict.__eq__) for each in graphs]
        assert [key == first_key for key in keys] == expected


def test_graphs_that_colour_refinement_confuses():
    hexagon, triangles = nx.cycle_graph(6), nx.disjoint_union(*[nx.cycle_graph(3)] * 2)
    keys = keys_of([hexagon, triangles, shuffled(hexagon, np.random.default_rng(0))])
    assert keys[0] == keys[2] != keys[1]


def test_regular_graphs_are_told_apart():
    rng = np.random.default_rng(0)
    graphs = [nx.random_regular_graph(degree, 30, seed) for degree in (3, 6) for seed in range(5)]
    graphs += [nx.circulant_graph(41, [1, skip]) for skip in (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)]
    graphs += [nx.cycle_graph(60), nx.disjoint_union(*[nx.cycle_graph(30)] * 2)]
    keys = keys_of([*graphs, *(shuffled(graph, rng) for graph in graphs)])
    assert keys[:22] == keys[22:] and len(set(keys)) == 22


def test_edge_labels_count_but_a_target_does_not():
    graphs = [nx.Graph([(0, 1, {"bond": bond})]) for bond in "aab"]
    graphs[0].nodes[0]["answer"] = 1
    keys = keys_of(graphs, target="answer")
    assert keys[0] == keys[1] != keys[2]
    data = for_gin([plain_graph(None, graph, {"target": "answer"}) for graph in graphs])
    assert data[0].x.size(1) == data[0].tokens.size(1) == 0
    assert data[0].edge_attr.tolist() == data[1].edge_attr.tolist() != data[2].edge_attr.tolist()


def test_the_order_of_unordered_children_does_not_count():
    trees = [from_newick(text) for text in ("((a,b),c);", "(c,(b,a));", "((a,c),b);")]
    trees += [from_json(value) for value in ([1, 2], [2, 1])]
    keys = tree_keys(NeuroTreeDataset(trees))
    assert keys[0] == keys[1] and len(set(keys)) == 4


def test_gin_gets_a_trees_edges_in_both_directions():
    [data] = for_gin([plain_graph(from_newick("(a,b);"), None, {})])
    assert sorted(data.edge_index.T.tolist()) == [[0, 1], [0, 2], [1, 0], [2, 0]]
    assert len({tuple(row) for row in data.tokens.tolist()}) == 3
