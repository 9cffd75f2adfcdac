import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data

from tann_pyg.cli.gin import GINClassifier, GINRegressor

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


def test_validation_goes_back_from_epochs_that_only_memorise():
    rng = np.random.default_rng(0)
    graphs = [
        graph_of(nx.path_graph(2), x=torch.tensor(rng.normal(size=(2, 30)))) for _ in range(100)
    ]
    model = GINRegressor(epochs=15, validation_fraction=0.5, **SMALL)
    assert model.fit(graphs, rng.normal(size=100)).epoch_ < 15


def test_misuse():
    with pytest.raises(NotFittedError):
        GINClassifier().predict([graph_of(nx.path_graph(2))])
    with pytest.raises(ValueError, match="2 graphs and 3 targets"):
        GINClassifier().fit([graph_of(nx.path_graph(2))] * 2, [0, 1, 0])
