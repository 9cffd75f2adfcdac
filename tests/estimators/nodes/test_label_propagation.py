import networkx as nx
import numpy as np
import pytest
from scipy.sparse.linalg import splu

from tann_pyg import from_networkx
from tann_pyg.estimators.nodes import label_propagation


@pytest.mark.parametrize(
    "graph",
    [
        nx.barabasi_albert_graph(900, 5, seed=0),
        nx.convert_node_labels_to_integers(nx.grid_graph([4, 4, 90])),
        nx.disjoint_union(nx.balanced_tree(3, 6), nx.empty_graph(600)),
    ],
)
def test_labels_spread_as_if_solved_exactly_with_no_large_factorisation(graph, monkeypatch):
    dag = nx.DiGraph(sorted(edge) for edge in graph.edges)
    dag.add_nodes_from(graph)
    sources, codes, size = np.array([0, 7, 300, 800]), np.array([0, 1, 2, 0]), len(dag)
    factorised = []

    def counted(matrix, **options):
        factorised.append(matrix.shape[0])
        return splu(matrix, **options)

    monkeypatch.setattr(label_propagation, "splu", counted)
    tree = from_networkx(dag, direction="parent_to_child")
    found = label_propagation.LabelPropagation(tree)(sources, codes, 3, np.arange(size))
    assert max(factorised, default=0) <= 500

    monkeypatch.setattr(label_propagation, "_SMALL", size)
    exact = label_propagation.LabelPropagation(tree)(sources, codes, 3, np.arange(size))
    assert factorised[-1] == size
    np.testing.assert_allclose(found, exact, atol=1e-3)
