import warnings

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data

from tann_pyg import NeuroTreeClassifier, NeuroTreeDataset, from_networkx
from tann_pyg.cli.gin import GINClassifier, GINEstimator, GINRegressor
from tann_pyg.cli.gin_inputs import gin_inputs
from tann_pyg.convert import from_newick
from tann_pyg.transforms import ToNeuroTree

SMALL = {"hidden_channels": 16, "num_layers": 2, "batch_size": 16, "random_state": 0}


def graph_of(graph, **attributes):
    edge_index = torch.tensor(list(graph.to_directed().edges)).reshape(-1, 2).T.long()
    return Data(edge_index=edge_index, num_nodes=len(graph), **attributes)


@pytest.mark.parametrize("kind", ["degrees", "floats", "integers", "edges"])
def test_each_kind_of_input_is_learned(kind):
    def sample(size, bit):
        ring = nx.cycle_graph(size)
        return {
            "degrees": graph_of(nx.star_graph(size - 1) if bit else ring),
            "floats": graph_of(ring, x=torch.full((size, 2), 1e3 + bit)),
            "integers": graph_of(ring, x=torch.full((size,), 7 * bit)),
            "edges": graph_of(ring, edge_attr=torch.full((2 * size,), float(bit))),
        }[kind]

    graphs = [sample(4 + number % 5, number % 2) for number in range(60)]
    labels = ["no", "yes"] * 30
    model = GINClassifier(epochs=60, **SMALL).fit(graphs[:40], labels[:40])
    assert model.predict(graphs[40:]).tolist() == labels[40:]


def test_regression_in_the_targets_scale_repeats_under_a_seed():
    graphs = [graph_of(nx.path_graph(1 + number % 8)) for number in range(48)]
    y = np.array([[1000 + 10 * graph.num_nodes, -graph.num_nodes] for graph in graphs])
    assert GINRegressor(epochs=25, **SMALL).fit(graphs, y).score(graphs, y) > 0.9
    first, second = (GINRegressor(epochs=1, **SMALL).fit(graphs, y[:, 0]) for _ in range(2))
    assert first.predict(graphs).shape == (48,)
    assert np.array_equal(first.predict(graphs), second.predict(graphs))


def inputs_of(graphs, labels):
    """GIN's inputs, without what our estimator leaves out."""
    convert = ToNeuroTree() if isinstance(graphs[0], Data) else from_networkx
    trees = NeuroTreeDataset([convert(graph) for graph in graphs])
    with pytest.warns(match="is left out"):
        model = NeuroTreeClassifier(4, epochs=1, verbose=False).fit(trees, labels)
    return gin_inputs(trees, graphs, {}, model.left_out_)


def test_gin_sees_no_attribute_or_column_that_repeats_the_label():
    labels = [0, 1] * 20
    graphs = [nx.Graph([(0, 1, {"bond": "aabb"[n % 4], "kind": n % 2})]) for n in range(40)]
    first, second, third, *_ = inputs_of(graphs, labels)
    assert first.edge_attr.tolist() == second.edge_attr.tolist() != third.edge_attr.tolist()
    rows = [torch.tensor([[n // 2 % 3 + 0.5, n % 2]] * 2) for n in range(40)]
    first, second, third, *_ = inputs_of([graph_of(nx.path_graph(2), x=x) for x in rows], labels)
    assert first.x.tolist() == second.x.tolist() != third.x.tolist()


def test_evaluate_hides_a_leaking_key_from_gin(run, tmp_path, monkeypatch):
    monkeypatch.setitem(GINEstimator.__init__.__kwdefaults__, "epochs", 15)
    for number in range(40):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        (folder / f"{number}.json").write_text(f'{{"copy": "{folder.name}", "same": 1}}')
    options = ["evaluate", tmp_path, "--gin", "--epochs", 1, "--hidden-channels", 4, "-q"]
    for more, expected in (([], "50.0%"), (["--keep", "copy"], "100.0%")):
        with warnings.catch_warnings(action="ignore"):
            [line] = [line for line in run(*options, *more)[1] if line.startswith("GIN accuracy")]
        assert line.endswith(f" {expected}")


def test_gin_gets_a_trees_edges_in_both_directions():
    [data] = gin_inputs(NeuroTreeDataset([from_newick("(a,b);")]), [None], {}, {})
    assert sorted(data.edge_index.T.tolist()) == [[0, 1], [0, 2], [1, 0], [2, 0]]
    assert len({tuple(row) for row in data.tokens.tolist()}) == 3


def test_misuse():
    with pytest.raises(NotFittedError):
        GINClassifier().predict([graph_of(nx.path_graph(2))])
    with pytest.raises(ValueError, match="2 graphs and 3 targets"):
        GINClassifier().fit([graph_of(nx.path_graph(2))] * 2, [0, 1, 0])
