import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tann_pyg import NeuroTreeDataset, from_networkx, from_python
from tann_pyg.cli.folds import sample_keys
from tann_pyg.convert import from_json, from_newick


def keys_of(samples, convert=from_networkx, **options):
    return sample_keys(NeuroTreeDataset([convert(each, **options) for each in samples]))


def shuffled(graph, rng):
    other = type(graph)()
    nodes, edges = list(graph.nodes(data=True)), list(graph.edges(data=True))
    other.add_nodes_from(nodes[at] for at in rng.permutation(len(nodes)))
    other.add_edges_from(edges[at] for at in rng.permutation(len(edges)))
    return other


@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(st.integers(0, 999), st.integers(1, 5))
def test_keys_agree_with_networkx(seed, size):
    rng = np.random.default_rng(seed)
    graphs = [nx.gnp_random_graph(size, 0.4, seed + at) for at in range(4)]
    for graph in graphs:
        nx.set_node_attributes(graph, {at: "aab"[rng.integers(3)] for at in graph}, "kind")
    graphs += [shuffled(graph, rng) for graph in graphs]
    keys = keys_of(graphs, unfold="paths")
    for first, first_key in zip(graphs, keys, strict=True):
        expected = [nx.is_isomorphic(first, each, dict.__eq__) for each in graphs]
        assert [key == first_key for key in keys] == expected


def test_graphs_that_colour_refinement_confuses():
    hexagon, triangles = nx.cycle_graph(6), nx.disjoint_union(*[nx.cycle_graph(3)] * 2)
    keys = keys_of([hexagon, triangles, shuffled(hexagon, np.random.default_rng(0))])
    assert keys[0] == keys[2] != keys[1]


def test_a_repeat_is_an_equal_tree_not_an_equal_text():
    keys = keys_of(["a - b", "(a-b)  # again", "b - a"], from_python)
    assert keys[0] == keys[1] != keys[2]


def test_edge_labels_count_but_a_target_does_not():
    graphs = [nx.Graph([(0, 1, {"bond": bond})]) for bond in "aab"]
    for number, graph in enumerate(graphs):
        graph.graph["answer"] = number
    keys = keys_of(graphs, target="answer")
    assert keys[0] == keys[1] != keys[2]


def test_the_order_of_unordered_children_does_not_count():
    trees = [from_newick(text) for text in ("((a,b),c);", "(c,(b,a));", "((a,c),b);")]
    trees += [from_json(value) for value in ([1, 2], [2, 1])]
    keys = sample_keys(NeuroTreeDataset(trees))
    assert keys[0] == keys[1] and len(set(keys)) == 4
