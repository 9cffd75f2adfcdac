"""Awkward but ordinary data, under the tree estimators' defaults."""

import json

import networkx as nx
import numpy as np
import pytest
import sklearn
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tann_pyg import (
    NeuroNode,
    NeuroTreeDataset,
    NeuroTreeRegressor,
    from_json,
    from_networkx,
    load,
)
from tann_pyg.data.reversal import reversed_tree
from tann_pyg.estimators.trees.inputs import tree_keys
from tann_pyg.nn import AAN, Autoencoder


def labelled(graph, labels):
    nx.set_node_attributes(graph, dict(zip(graph, labels, strict=False)), "op")
    return graph


def residual(blocks, top):
    edges = [(k + a, k + b) for k in range(0, 2 * blocks, 2) for a, b in ((0, 1), (1, 2), (0, 2))]
    graph = labelled(nx.DiGraph(edges), [top, *["conv", "add"] * blocks])
    return from_networkx(graph, direction="parent_to_child")


def vectors(x):
    return [NeuroNode(torch.tensor(row), "v").to_tree() for row in x]


def documents(x):
    return [from_json({f"f{at}": value for at, value in enumerate(row)}) for row in x.tolist()]


def test_deep_dags_train(quick):
    trees = [residual(200 + k, "ab"[k % 2]) for k in range(10)]
    y = np.array([0.7, 0.9] * 5)
    model = quick(NeuroTreeRegressor, epochs=4).fit(trees[:8], y[:8])
    assert model.predict(trees[8:]) == pytest.approx(y[8:], abs=0.12)
    assert Autoencoder.from_trees(trees, 8).loss(NeuroTreeDataset(trees).batch()) < 10


@pytest.mark.parametrize(
    ("make", "before", "after"),
    [
        (lambda a, b: NeuroNode({"a": a, "b": b}).to_tree(), 50_000.0, 51_000.0),
        (lambda a, b: NeuroNode({"a": a, "b": b}).to_tree(), "spring", "autumn"),
        (lambda a, b: from_json({"a": a, "b": b}), 2025, 2026),
        (lambda a, b: from_json({"a": a, "b": b}), None, 50_000),
        (lambda a, b: from_json({"a": a, "b": b}), 5.0, None),
        (lambda a, b: from_json({"a": a, "b": b}), "EU", 3),
        (lambda a, b: from_json({"a": a, "b": b, "c": "xy"[a > 0]}), "spring", "autumn"),
        (lambda a, b: labelled(nx.path_graph(2), [[a, b], [1.0, b]]), 5.0, 9.0),
    ],
)
def test_a_constant_input_has_no_effect(quick, tmp_path, make, before, after):
    a = np.random.default_rng(0).normal(size=50)
    old, new = ([make(each, b) for each in a.tolist()] for b in (before, after))
    model = quick(epochs=2).fit(old, a > 0)
    model.save(tmp_path / "model")
    found = load(tmp_path / "model").predict_proba(new)
    assert found == pytest.approx(model.predict_proba(old), abs=1e-6)
    assert found[:, 0].std() > 1e-4


def test_whether_a_constant_key_is_there_still_counts(quick):
    y = np.arange(60) % 3 > 0
    trees = [from_json({"a": 1} | ({"paid": True} if each else {})) for each in y]
    assert quick().fit(trees, y).score(trees, y) == 1


def test_an_encoder_ignores_a_constant_column():
    model = AAN.from_trees(vectors([[1.0, 7.0], [2.0, 7.0]]), 8)
    same, other, another = (model(tree) for tree in vectors([[1.0, 7.0], [1.0, 90.0], [2.0, 7.0]]))
    assert same.equal(other)
    assert not same.equal(another)


@pytest.mark.parametrize("stray", [1e15, -1e300])
def test_one_stray_value_does_not_ruin_a_column(quick, stray):
    x = np.random.default_rng(0).normal(40, 10, (160, 1))
    x[0] = stray
    model = quick().fit(vectors(x[:100]), x[:100, 0] > 40)
    assert model.score(vectors(x[100:]), x[100:, 0] > 40) > 0.9


@pytest.mark.parametrize("form", [vectors, documents])
def test_a_rare_class_is_ranked_as_by_logistic_regression(quick, tmp_path, form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1300, 4))
    y = rng.logistic(size=len(x)) + 2 * x[:, 0] - x[:, 1] > 6
    quick(epochs=4).fit(form(x[:700]), y[:700]).save(tmp_path / "model")
    model, trees = load(tmp_path / "model"), form(x[700:])
    best = LogisticRegression().fit(x[:700], y[:700]).predict_proba(x[700:])[:, 1]
    found = model.predict_proba(trees)[:, 1]
    assert roc_auc_score(y[700:], found) > roc_auc_score(y[700:], best) - 0.02
    [explanation] = model.explain(trees[found.argmax()], target=True)
    assert explanation.scores.argmax() == (form is documents)


def test_a_few_random_labels_give_no_confidence(quick):
    rng = np.random.default_rng(0)
    trees = vectors(rng.normal(size=(60, 20)))
    model = quick(epochs=60).fit(trees[:30], [0, 1] * 15)
    assert model.predict_proba(trees[30:]).max(axis=1).mean() < 0.65


def test_unfamiliar_samples_are_named(quick, recwarn):
    def make(keys, items=2):
        return from_json({key: [1] * items for key in keys})

    model = quick(epochs=1).fit([make("abc"), make("abd"), make("acd")] * 2, [0, 1, 1] * 2)
    model.predict([make("abz", 3)])
    assert not recwarn
    with pytest.warns(UserWarning, match=r"1 of 2 samples \(first sample 1\).* keys .* unknown"):
        model.predict([make("abc"), make("ABC")])
    with pytest.warns(UserWarning, match="size is far beyond .* 10 nodes"):
        model.predict([make("abc", 20)])


def test_another_grammar_is_named(fitted, programs):
    [tree, _], _ = programs(2)
    tree.converter = json.dumps(json.loads(tree.converter) | {"grammars": {"Python": "2.7"}})
    with pytest.warns(UserWarning, match=r"grammar Python 3\.\d+, .* version 2\.7"):
        fitted.predict([tree])


def random_dag(rng):
    """Two sources and two sinks at least, with labels on the nodes and weights on the edges."""
    graph = nx.DiGraph([(0, 2), (1, 2), (2, 3), (2, 4)])
    graph.add_edges_from((int(rng.integers(node)), node) for node in range(5, 9))
    nx.set_edge_attributes(graph, {edge: rng.random() for edge in graph.edges}, "weight")
    return labelled(graph, rng.choice(["a", "b"], 9).tolist())


@pytest.mark.parametrize("ordered", [False, True])
def test_reversal_gives_the_tree_of_the_other_direction(ordered):
    graph = random_dag(np.random.default_rng(0))
    down, up = (
        from_networkx(graph, direction=direction, ordered=ordered)
        for direction in (None, "child_to_parent")
    )
    keys = tree_keys(NeuroTreeDataset([down, up, reversed_tree(down)]).batch())
    assert keys[0] != keys[1] == keys[2]


def test_an_unstated_direction_costs_nothing(quick, tmp_path):
    rng = np.random.default_rng(0)
    graphs = [random_dag(rng) for _ in range(100)]
    y = [sum(g.nodes[v]["op"] == "a" for v in g if not g.in_degree(v)) for g in graphs]
    found = []
    for each in (graphs, [graph.reverse() for graph in graphs]):
        quick(NeuroTreeRegressor, epochs=6).fit(each, y).save(tmp_path / "model")
        model = load(tmp_path / "model")
        found.append((model.reversed_, model.score(each, y)))
    assert found[0][0] != found[1][0]
    assert found[0][1] == pytest.approx(found[1][1], abs=0.05)
    [explanation] = model.explain(each[0])
    assert len(explanation.scores) == explanation.tree["node"].num_nodes
    with pytest.raises(ValueError, match="child_to_parent"):
        model.predict([from_networkx(each[0], direction="child_to_parent")])


def test_a_direction_that_is_no_better_is_not_reversed(quick):
    graphs = [labelled(nx.DiGraph([(0, 1), (1, 2), (0, 2)]), "aaa")] * 60
    y = np.random.default_rng(0).normal(size=60)
    assert not quick(NeuroTreeRegressor, epochs=2).fit(graphs, y).reversed_


def test_one_top_above_several_leaves_is_trained_once(quick, capsys):
    graph = nx.DiGraph([(0, 1), (0, 2), (1, 3), (2, 3), (2, 4)])
    quick(epochs=1, verbose=True).fit([labelled(graph.copy(), top) for top in "ab"], [0, 1])
    assert capsys.readouterr().err.count("\n") == 1  # one progress bar


def test_each_column_of_an_embedding_has_a_name(fitted, programs):
    assert len(set(fitted.get_feature_names_out())) == fitted.transform(programs(2)[0]).shape[1]


def test_embeddings_come_as_a_data_frame_on_request(fitted, programs):
    pytest.importorskip("pandas")
    trees, labels = programs(4)
    with sklearn.config_context(transform_output="pandas"):
        assert fitted.transform(trees).columns[0] == "neurotreeclassifier0"
        assert fitted.predict(trees).tolist() == labels
