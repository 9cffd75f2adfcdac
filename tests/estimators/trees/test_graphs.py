import random
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_score
from torch.nn.functional import normalize
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_networkx as to_data

from tann_pyg import (
    NeuroNode,
    NeuroTreeClassifier,
    NeuroTreeDataset,
    NeuroTreeRegressor,
    from_json,
    from_networkx,
    from_python,
    load,
)
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.trees import kernel_ridge
from tann_pyg.estimators.trees.kernel_ridge import KernelRidge
from tann_pyg.transforms import ToNeuroTree


def rings(count, seed=0):
    """Rings of carbon with one oxygen and one nitrogen, which are neighbours or not."""
    rng, graphs = random.Random(seed), []
    for number in range(count):
        graph = nx.cycle_graph(rng.randrange(6, 12))
        nx.set_node_attributes(graph, "C", "atom")
        graph.nodes[0]["atom"], graph.nodes[1 + number % 2 * 2]["atom"] = "O", "N"
        graphs.append(graph)
    return graphs, ["near", "far"] * (count // 2)


def renumbered(graph, seed=0):
    rng, copy = random.Random(seed), nx.Graph()
    copy.add_nodes_from(rng.sample(list(graph.nodes(data=True)), len(graph)))
    copy.add_edges_from(rng.sample(list(graph.edges(data=True)), graph.number_of_edges()))
    return copy


@pytest.fixture(scope="module")
def ring_model(quick):
    return quick(epochs=6).fit(*rings(60))


def test_networkx_graphs_are_learned_saved_and_renumbered(ring_model, tmp_path):
    graphs, labels = rings(20, seed=1)
    assert ring_model.score(graphs, labels) == 1
    ring_model.save(tmp_path / "model")
    expected = ring_model.predict_proba(graphs)
    assert np.array_equal(load(tmp_path / "model").predict_proba(graphs), expected)
    assert_close(ring_model.predict_proba(map(renumbered, graphs)), expected, atol=1e-5, rtol=0)
    assert_close(ring_model.predict_proba(graphs[3]), expected[3:4], atol=1e-5, rtol=0)


def test_the_sweep_alone_learns_graphs(quick):
    model = quick(bag=False, epochs=30).fit(*rings(40))
    assert list(model.member_weights_) == ["network"]
    assert model.score(*rings(20, seed=1)) == 1


def test_new_attributes_and_graphs_with_no_edges_are_taken(ring_model):
    [graph, _], _ = rings(2)
    expected = ring_model.predict_proba([graph])
    graph.nodes[0]["charge"], graph.edges[0, 1]["bond"] = 1.5, "double"
    assert np.array_equal(ring_model.predict_proba([graph]), expected)
    assert len(ring_model.predict([graph.subgraph([0]), graph.subgraph([0, 2])])) == 2


def test_graphs_that_lack_what_all_had_are_refused(ring_model, quick):
    with pytest.raises(ValueError, match="Every training graph had the input 'atom'"):
        ring_model.predict([nx.cycle_graph(4)])
    directed = [nx.path_graph(size, nx.DiGraph) for size in (2, 3, 4)]
    with pytest.raises(ValueError, match="fitted on unfolded graphs, but is given hierarchies"):
        ring_model.predict(directed)
    model = quick(epochs=1).fit([*directed, nx.empty_graph(1)], [0, 1, 0, 1])
    assert "wl_kernel" not in model.member_weights_
    with pytest.raises(ValueError, match="fitted on hierarchies, but is given unfolded graphs"):
        model.predict([nx.path_graph(3)])


def test_mistakes_that_only_a_whole_data_set_shows_are_named(quick):
    graphs, labels = rings(4)
    for options in ({"target": "atoms"}, {"node_attrs": ["element"]}):
        with pytest.raises(ValueError, match=f"{next(iter(options))} names .*no graph has"):
            quick().fit([from_networkx(graph, **options) for graph in graphs], labels)
    nx.set_node_attributes(graphs[2], 6, "atom")
    with pytest.raises(ValueError, match=r"'atom' holds text in graph \d and numbers in graph 2"):
        quick().fit(graphs, labels)
    with pytest.raises(ValueError, match="a row for each vertex"):
        quick(NeuroTreeRegressor).fit(
            [Data(torch.ones(3, 1), torch.tensor([[0], [1]]), y=torch.rand(3))] * 4
        )


@pytest.mark.parametrize("extra", [{}, {"edge_type": torch.tensor([0, 0])}])
@pytest.mark.parametrize("shape", [(2,), (2, 3)])
def test_edge_features_that_some_graphs_lack_leave_predictions_to_themselves(quick, shape, extra):
    edge_index = torch.tensor([[0, 1], [1, 0]])
    data = [Data(torch.randn(2, 1), edge_index, y=float(n), **extra) for n in range(8)]
    for each in data[::2]:
        each.edge_attr = torch.rand(shape)
    model = quick(NeuroTreeRegressor, epochs=2).fit(data)
    assert model.predict(data[1:2]) == pytest.approx(model.predict(data)[1], abs=1e-4)
    assert model.score(data) == model.score(data, range(8))


@pytest.mark.parametrize("unfold", ["paths", "layers", "siblings"])
@pytest.mark.parametrize("values", [("single", "double"), (0.5, 2.5)])
def test_edge_attributes_are_learned(quick, unfold, values):
    graphs, labels = [nx.cycle_graph(4 + number % 5) for number in range(24)], [0, 1] * 12
    for graph, label in zip(graphs, labels, strict=True):
        graph.edges[0, 1]["bond"] = values[label]
    trees = [from_networkx(graph, unfold=unfold) for graph in graphs[:16]]
    model = quick(epochs=10).fit(trees, labels[:16])
    assert model.score(graphs[16:], labels[16:]) == 1  # unfolded as the training graphs were


def test_pyg_graphs_bring_their_own_targets(quick):
    rng = np.random.default_rng(0)
    graphs = [nx.gnp_random_graph(8, rng.uniform(0.2, 0.8), seed) for seed in range(120)]
    data = [to_data(graph) for graph in graphs]
    for each, graph in zip(data, graphs, strict=True):
        each.y = torch.tensor([sum(nx.triangles(graph).values()) / 3])
    model = quick(NeuroTreeRegressor, epochs=4).fit(data[:100])
    truth = [float(each.y) for each in data[100:]]
    assert model.score(Batch.from_data_list(data[100:]), truth) > 0.9


def test_a_lone_graph_with_no_edges_needs_no_edge_features(quick):
    edge_index = torch.tensor([[0, 1], [1, 0]])
    data = [Data(torch.randn(2, 3), edge_index, torch.randn(2, 2), y=n % 2) for n in range(6)]
    assert len(quick(epochs=1).fit(data).predict([Data(torch.randn(2, 3), edge_index[:, :0])])) == 1


def test_random_labels_score_chance(quick):
    graphs = [nx.gnp_random_graph(7, 0.5, seed) for seed in range(120)]
    labels = np.random.default_rng(0).permutation([0, 1] * 60)
    assert cross_val_score(quick(epochs=2), graphs, labels, cv=2).mean() < 0.64


def test_an_error_names_the_graph_and_the_way_out(quick):
    graphs = [nx.path_graph(3, nx.DiGraph), nx.cycle_graph(3, nx.DiGraph)]
    with pytest.raises(ValueError, match=r"Graph 1: .*cycle.*unfold="):
        quick().fit(graphs, [0, 1])


def test_a_model_names_the_option_that_differs(quick, programs):
    with pytest.raises(ValueError, match=r"flow=True.*from_python\(names=True\)"):
        quick(epochs=1).fit(*programs(4, flow=True)).predict([from_python("a")])
    with pytest.raises(ValueError, match=r"from_python\(names=True\).*flow=True"):
        quick(epochs=1).fit(*programs(4)).predict([from_python("a", flow=True)])


def test_a_model_of_two_converters_takes_the_trees_of_both(quick):
    trees = [from_python("a"), from_json("[1]")]
    model = quick(epochs=1).fit(trees, [0, 1])
    assert model.converter_ == {"name": "from_json+from_python", "options": {"names": True}}
    assert len(model.predict(trees)) == 2
    with pytest.raises(ValueError, match="names=False"):
        model.predict([from_json("[1]", names=False)])


def objective_of(y, weights):
    def loss(outputs, targets, smoothing):
        return (outputs - targets).square().sum(dim=1)

    return Objective(y[:, None], weights, torch.zeros(1), loss, np.zeros(len(y)), 0.5, "linear")


def fit_kernel(trees, y, weights=None):
    objective = objective_of(y, torch.ones(len(y)) if weights is None else weights)
    return KernelRidge.fit(NeuroTreeDataset(trees), objective, *[np.arange(len(y))] * 2)


def test_the_kernel_counts_shared_subtrees():
    def star(*words):
        return NeuroNode("top", children=map(NeuroNode, words), ordered=False).to_tree()

    stars = ["aab", "abb", "ab", "cc"]
    kernel, _ = fit_kernel([star(*words) for words in stars], torch.randn(4))
    found = (kernel.holders.T @ kernel.holders).toarray()
    # A leaf is the same at all six heights; tops agree only at height 0, unless the stars do.
    for i, first in enumerate(stars):
        for j, second in enumerate(stars):
            shared = 6 * (Counter(first) & Counter(second)).total() + (6 if i == j else 1)
            sizes = 36 * (len(first) + 1) * (len(second) + 1)
            assert found[i, j] == pytest.approx(shared / sizes**0.5, rel=1e-5)


def test_a_training_graphs_output_is_that_of_a_ridge_fitted_without_it(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_RIDGES", [0.5])
    trees = NeuroTreeDataset(rings(8)[0], from_networkx)
    y, weights = torch.tensor([1.0, -1.0] * 4), torch.linspace(0.5, 1.5, 8)
    kernel, left_out = fit_kernel(trees, y, weights)
    similarity = replace(kernel, coefficients=torch.eye(8)).encode(trees.batch())
    expected = torch.zeros(8)
    for sample in range(8):
        rest = torch.arange(8) != sample
        system = similarity[rest][:, rest] + torch.diag(0.5 / weights[rest])
        expected[sample] = similarity[sample, rest] @ torch.linalg.solve(system, y[rest])
    # The member calibrates its outputs by one factor.
    assert_close(normalize(left_out[:, 0], dim=0), normalize(expected, dim=0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("common", [0, 10**6], ids=["sparse", "dense"])
def test_both_products_give_the_kernels_equation(monkeypatch, common):
    monkeypatch.setattr(kernel_ridge, "_COMMON", common)
    monkeypatch.setattr(kernel_ridge, "_DENSE_COLUMNS", 50)
    trees = NeuroTreeDataset(rings(10)[0], from_networkx)
    kernel, _ = fit_kernel(trees, torch.tensor([1.0, -1.0] * 5))
    statistics = kernel.statistics.numpy()
    ranks = np.sign(statistics[:, None] - statistics).mean(axis=1)
    distances = np.abs(ranks[:, None] - ranks).sum(axis=2)
    shared = (kernel.holders.T @ kernel.holders).toarray()
    similarity = np.exp(-1.5 * distances / distances.mean()) * (1 + shared) / 2
    expected = torch.tensor(similarity).float() @ kernel.coefficients
    assert_close(kernel.encode(trees.batch()), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("fraction", [0, 0.2])
def test_a_large_data_set_gives_the_kernel_a_sample(quick, monkeypatch, fraction):
    monkeypatch.setattr(kernel_ridge, "_MOST_REFERENCES", 30)
    model = quick(epochs=2, validation_fraction=fraction).fit(*rings(60))
    assert len(model.network_.members["wl_kernel"].statistics) == 30
    assert model.score(*rings(20, seed=1)) > 0.8


def test_real_attributes_in_any_order_give_the_same_prediction(quick):
    graph = to_data(nx.cycle_graph(9))
    points = torch.randn(12, 9, 2, dtype=torch.double)
    points -= points.mean(dim=1, keepdim=True)  # a mean of 0 is all rounding error
    data = [Data(x, graph.edge_index, y=n % 2) for n, x in enumerate(points)]
    model = quick(epochs=2).fit(NeuroTreeDataset(data, ToNeuroTree()))
    shuffled = [each.subgraph(torch.randperm(9)) for each in data]
    assert_close(model.predict_proba(shuffled), model.predict_proba(data), atol=1e-5, rtol=0)


def test_copies_of_graphs_with_random_labels_make_no_member_confident():
    graphs = [nx.gnm_random_graph(8, 12, seed=seed) for seed in range(230)]
    labels = np.random.default_rng(0).integers(2, size=200).tolist()
    model = NeuroTreeClassifier(4, epochs=1, validation_fraction=0.5, random_state=0, verbose=False)
    model.fit(graphs[:200] * 3, labels * 3)
    assert model.predict_proba(graphs[200:]).max(axis=1).mean() < 0.6
