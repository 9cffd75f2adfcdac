import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tann_pyg.viz.folding import fold
from tests.strategies import dags


@given(dags(max_nodes=16), st.integers(1, 12), st.integers(0, 15))
def test_a_view_accounts_for_every_node(dag, most, wanted):
    child, parent = dag.edge_index.numpy()
    wanted, weights = wanted % dag.num_nodes, np.arange(dag.num_nodes) ** 2.0
    view = fold(child, parent, weights, most, [wanted])

    graph = nx.DiGraph((above, below) for below, above in dag.edges)
    graph.add_nodes_from(range(dag.num_nodes))
    graph.add_edges_from([(-1, node) for node, parents in graph.in_degree if not parents])
    depths = {
        node: d - 1 for d, row in enumerate(nx.topological_generations(graph)) for node in row
    }
    assert view.depths == {node: depths[node] for node in view.depths}
    assert wanted in view.depths
    assert dag.num_nodes > most or not view.folds

    hidden = set(range(dag.num_nodes)) - set(view.depths)
    assert view.links.tolist() == [at for at, edge in enumerate(dag.edges) if not hidden & {*edge}]
    below = {n: nx.descendants(graph.subgraph({n, *hidden}), n) for n in [-1, *view.depths]}
    assert {node: (box.size, box.total) for node, box in view.folds.items()} == {
        node: (len(nodes), weights[list(nodes)].sum()) for node, nodes in below.items() if nodes
    }
    orphans = [node for node in view.depths if set(graph.pred[node]) <= hidden]
    assert sorted(node for box in view.folds.values() for node in box.leads_to) == orphans
