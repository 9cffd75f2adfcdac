import copy
import random
from contextlib import nullcontext

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data

from tann_pyg import NeuroNodeClassifier, from_networkx, load


def classifier(**options):
    return NeuroNodeClassifier(
        **{"hidden_channels": 16, "epochs": 20, "random_state": 0, "verbose": False} | options
    )


def company(seed=0, teams=12):
    """Teams of five. A team is "sales" if one of its members, the last, carries a phone."""
    rng, graph, truth = random.Random(seed), nx.DiGraph(), {}
    for team in range(teams):
        kind = rng.choice(["sales", "lab"])
        graph.add_edge("boss", lead := f"lead {team}")
        members = [(team, number) for number in range(4)]
        graph.add_edges_from((lead, member) for member in members)
        graph.nodes[members[-1]]["carries"] = "phone" if kind == "sales" else "flask"
        truth |= dict.fromkeys([lead, *members], kind)
    return graph, truth


def split(truth, count):
    shown = random.Random(0).sample(list(truth), count)
    return {key: truth[key] for key in shown}, {k: v for k, v in truth.items() if k not in shown}


@pytest.fixture(scope="module")
def model():
    graph, truth = company()
    return classifier().fit(graph, split(truth, 24)[0])


def test_a_siblings_attribute_decides_which_takes_both_sweeps(model):
    graph, truth = company()
    predicted = model.predict()
    assert list(predicted) == list(graph) == model.nodes_
    assert {key: predicted[key] for key in truth} == truth
    assert model.predict(graph) == predicted
    assert model.predict([(3, 1), "lead 0"]) == {key: truth[key] for key in [(3, 1), "lead 0"]}
    assert sum(model.predict_proba(["boss"])["boss"]) == pytest.approx(1)


def test_another_graph_with_the_same_keys_does_not_get_the_fitted_labels(model):
    graph, truth = company(seed=1)
    graph.nodes["boss"]["age"] = 50
    assert model.score(graph, truth) == 1
    assert model.predict(graph, known={(0, 0): "lab", (1, 0): "sales"})[1, 0] == "sales"


def test_a_hierarchy_that_lost_a_node_says_that_it_has_no_labels():
    graph = nx.balanced_tree(2, 3, nx.DiGraph)
    fitted = classifier(epochs=1).fit(graph, {7: "a", 14: "b"})
    graph.remove_node(8)
    with pytest.warns(UserWarning, match="no fitted label is used"):
        fitted.predict(graph)


def test_labels_spread_where_there_are_no_attributes():
    graph, truth = company(teams=30)
    bare = nx.DiGraph(list(graph.edges))
    shown = {key: label for key, label in truth.items() if key[1] in (0, 1)}
    hidden = {key: label for key, label in truth.items() if key not in shown}
    assert classifier(epochs=30).fit(bare, shown).score(None, hidden) > 0.95


@pytest.mark.parametrize("by_name", [True, False])
def test_random_labels_in_an_attribute_score_chance(by_name):
    graph, rng = nx.balanced_tree(3, 5, nx.DiGraph), random.Random(0)
    truth = {node: rng.choice("ab") for node in graph}
    shown, hidden = split(truth, 120)
    nx.set_node_attributes(graph, shown if by_name else truth, "label")
    with nullcontext() if by_name else pytest.warns(match="'label' is left out"):
        model = classifier(epochs=8).fit(
            graph if by_name else from_networkx(graph), "label" if by_name else shown
        )
    assert "label" not in model.network_.aan.encoders
    assert model.score(None, hidden) < 0.6


@pytest.mark.parametrize("seed", range(3))
def test_a_few_labels_name_their_branches_despite_noise(seed):
    graph, rng = nx.balanced_tree(3, 4, nx.DiGraph), random.Random(seed)
    truth = {node: top for top in (1, 2, 3) for node in nx.descendants(graph, top)}
    nx.set_node_attributes(graph, {node: rng.random() for node in graph}, "noise")
    shown = {
        node: top for top in (1, 2, 3) for node in rng.sample(sorted(nx.descendants(graph, top)), 4)
    }
    assert classifier(random_state=seed).fit(graph, shown).score(None, truth) > 0.9


class Series(list):
    """Has keys, like that of pandas, but is no dictionary."""

    def items(self):
        return enumerate(self)


def test_marks_for_no_label():
    graph = nx.star_graph(4)
    rows = torch.tensor([-1, 0, 1, -1, 1])
    data = Data(edge_index=torch.tensor([[0, 0, 0, 0], [1, 2, 3, 4]]), y=rows, num_nodes=5)
    for given in ((graph, rows.numpy()), (graph, rows[:, None]), (graph, Series(rows)), (data,)):
        with pytest.warns(match="2 of 5 nodes have the label -1"):
            assert classifier(epochs=1).fit(*given).classes_.tolist() == [0, 1]
    signed = classifier(epochs=1).fit(graph, dict(enumerate(rows)))
    assert signed.classes_.tolist() == [-1, 0, 1]
    assert signed.score(graph, Series([-1, 0, 1, -1, -1])) == 0.8
    times = [np.timedelta64("NaT", "s"), 1, 1.0, np.nan, 0]
    assert classifier(epochs=1).fit(graph, times).classes_.tolist() == [0, 1]
    with pytest.warns(match="2 of 5 nodes have the label -1, which is a class"):
        assert classifier(epochs=1).fit(graph, [None, -1, 1, -1, 1]).classes_.tolist() == [-1, 1]
    with pytest.warns(match="1 of 5 nodes have the label -1, and count as unlabelled"):
        model = classifier(epochs=1).fit(graph, np.array([np.nan, -1, 1, 0, 1]))
    assert model.classes_.tolist() == [0, 1]
    nx.set_node_attributes(graph, {0: None, 1: True, 2: False}, "flag")
    model = classifier(epochs=1).fit(graph, "flag")
    assert model.predict([1])[1] is True
    assert model.score(graph, "flag") == 1


def test_it_comes_back_from_a_file_and_clones(model, tmp_path):
    model.save(tmp_path / "model")
    again, (other, _) = load(tmp_path / "model"), company(seed=2)
    for graph in (None, other):
        np.testing.assert_equal(again.predict_proba(graph), model.predict_proba(graph))
    with pytest.raises(NotFittedError):
        clone(again).predict()


def test_other_forms_of_a_hierarchy():
    graph, truth = company(teams=4)
    for X, options in (
        (graph.reverse(), {"direction": "child_to_parent"}),
        (graph.to_undirected(), {"root": "boss"}),
        (graph.to_undirected(), {}),
        (from_networkx(graph), {}),
    ):
        assert list(classifier(epochs=1, **options).fit(X, truth).predict()) == list(graph)


def test_a_train_mask_hides_the_other_labels():
    edge_index, mask = torch.tensor([[0, 0, 0], [1, 2, 3]]), torch.tensor([0, 1, 1, 0]).bool()
    data = Data(torch.randn(4, 2), edge_index, y=torch.tensor([8, 1, 2, 9]), train_mask=mask)
    assert classifier(epochs=1).fit(data).classes_.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ({"nobody": 1, "boss": 2}, "'nobody' is not a node"),
        ("rank", "No node has a label 'rank'"),
        (None, "fit needs labels"),
        ([1, 2], "6 nodes, but 2 labels"),
        ({"boss": ["a"], "lead 0": ["a", "b"]}, "several labels for a sample"),
        ({"boss": None}, "No node has a label"),
        ({"boss": 1, "lead 0": "one"}, "all strings or all integers"),
    ],
)
def test_bad_labels_are_named(y, cause):
    with pytest.raises(ValueError, match=cause):
        classifier().fit(company(teams=1)[0], y)


def test_a_cycle_gets_advice_that_the_classifier_can_follow():
    with pytest.raises(ValueError, match=r"is one\. Remove an edge, or pass the graph undirected"):
        classifier().fit(nx.cycle_graph(3, nx.DiGraph), {0: "a", 1: "b"})


def test_a_branch_with_one_label_is_not_outvoted_by_larger_classes():
    graph, rng = nx.balanced_tree(4, 4, nx.DiGraph), random.Random(2)
    branches = {top: sorted(nx.descendants(graph, top)) for top in (1, 2, 3, 4)}
    counts = {1: 5, 2: 3, 3: 3, 4: 1}
    shown = {node: top for top in counts for node in rng.sample(branches[top], counts[top])}
    truth = {node: top for top, nodes in branches.items() for node in nodes}
    assert classifier(epochs=4).fit(graph, shown).score(None, truth) == 1


def test_a_nodes_label_is_explained_by_its_own_team(model, tmp_path):
    model.save(tmp_path / "model")
    members = [(team, 0) for team in range(4)]
    for graph in (company()[0], company(seed=1)[0]):
        found = load(tmp_path / "model").explain(graph, members)
        predicted = model.predict(graph)
        for (team, _), each in found.items():
            assert each.prediction == each.target == predicted[team, 0]
            assert list(each.by_vertex()) == list(graph)
            assert each.top(1)[0].vertex in (f"lead {team}", *((team, n) for n in range(4)))


def test_known_labels_speak_for_their_class_and_against_others(model):
    graph, known = (
        nx.DiGraph([("top", "a"), ("top", "b"), ("a", "new")]),
        {"a": "lab", "b": "sales"},
    )
    spread = copy.deepcopy(model)
    spread.network_.blend.copy_(torch.tensor([1, 0]))
    scores = spread.explain(graph, ["new"], known, target="lab")["new"].by_vertex()
    lab, sales = np.log(spread.predict_proba(graph, known)["new"]) - spread.network_.prior.numpy()
    assert scores["a"] > scores["top"] == 0 > scores["b"]
    assert sum(scores.values()) == pytest.approx(lab - sales, abs=1e-5)


def chart():
    """Twelve staff under three teams, and random labels for ten of them."""
    graph = nx.DiGraph([(f"team {n % 3}", n) for n in range(12)])
    nx.set_node_attributes(graph, {n: n % 4 for n in range(12)}, "pay")
    return graph, dict(enumerate("abbabaabba"))


def known_to(model, graph, **options):
    """The labels that the model is certain of."""
    rows = model.predict_proba(graph, **options)
    return {key: model.classes_[row.argmax()] for key, row in rows.items() if row.min() == 0}


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph])
def test_only_a_grown_hierarchy_keeps_its_labels(kind, tmp_path):
    graph, labels = chart()
    classifier(epochs=1).fit(graph := kind(graph), labels).save(tmp_path / "model")
    model, grown = load(tmp_path / "model"), kind()
    grown.add_edges_from([("board", "team 0"), ("team 1", "new"), ("team 1", 0)])
    grown.add_node("new", pay=0.25, desk="window")
    grown.update(graph)
    assert known_to(model, grown) == labels
    assert known_to(model, grown, known={0: "b"}) == {0: "b"}
    assert model.explain(grown, [0])[0].prediction == "a"
    cut, paid = grown.copy(), grown.copy()
    cut.remove_edge("team 2", 11)
    paid.nodes[11]["pay"] = 2
    assert known_to(model, cut) == known_to(model, paid) == {}


def test_edited_labels_count_but_scored_ones_do_not():
    graph, labels = chart()
    nx.set_node_attributes(graph, labels, "kind")
    model = classifier(epochs=1).fit(graph, "kind")
    assert known_to(model, chart()[0]) == labels
    graph.nodes[0]["kind"] = labels[0] = "b"
    del graph.nodes[1]["kind"], labels[1]
    assert known_to(model, graph) == labels
    graph.nodes[11]["kind"] = wrong = "b" if model.predict(graph)[11] == "a" else "a"
    assert model.score(graph, {11: wrong}) == 0
    with pytest.warns(match="1 of the labels in 'kind' are new"):
        assert model.predict(graph)[11] == wrong


@pytest.mark.parametrize("mask", ["train_mask", "test_mask"])
def test_a_networkx_mask_hides_labels_and_is_no_input(mask):
    graph, labels = chart()
    nx.set_node_attributes(graph, labels, "kind")
    nx.set_node_attributes(graph, {n: (n < 6) == (mask == "train_mask") for n in labels}, mask)
    model = classifier(epochs=1).fit(graph, "kind")
    shown = {n: labels[n] for n in range(6)}
    assert known_to(model, graph) == known_to(model, graph, known="kind") == shown
    assert mask not in model.network_.aan.encoders


def test_a_column_that_nearly_repeats_the_label_is_never_read(tmp_path):
    y, size = torch.arange(40) % 3, 40
    x = torch.stack([torch.linspace(0, 1, size), y.float()], dim=1)
    x[0, 1] = 2
    data = Data(x, torch.stack([torch.zeros(size - 1).long(), torch.arange(1, size)]))
    with pytest.warns(match=r"'x\[1\]' is left out"):
        classifier(epochs=2).fit(data, y).save(tmp_path / "model")
    model, other = load(tmp_path / "model"), data.clone()
    other.x[:, 1] = 7
    np.testing.assert_equal(model.predict_proba(other, {}), model.predict_proba(data, {}))
    assert known_to(model, other) == dict(enumerate(y.tolist()))
    assert not classifier(epochs=1, node_attrs=["x"]).fit(data, y).left_out_


def test_a_change_to_a_left_out_attribute_keeps_the_fitted_labels():
    graph, truth = company()
    nx.set_node_attributes(graph, truth, "department")
    with pytest.warns(match="'department' is left out"):
        model = classifier(epochs=1).fit(graph, truth)
    graph.add_edge("lead 0", "new")
    graph.nodes["lead 0"]["department"] = "another"
    assert known_to(model, graph) == truth


def test_a_direction_that_was_not_stated_is_found(tmp_path):
    graph, truth = company(teams=60)
    graph.remove_node("boss")
    shown, hidden = split({(team, 0): truth[team, 0] for team in range(60)}, 50)
    tree = from_networkx(graph.reverse())
    classifier(epochs=12).fit(tree, shown).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.reversed_
    assert model.score(None, hidden) == model.score(tree, hidden, known={}) == 1
    assert model.explain(tree, [(3, 0)])[3, 0].by_vertex()[3, 3] > 0
    with pytest.raises(ValueError, match="these with direction='child_to_parent'"):
        model.predict(from_networkx(graph.reverse(), direction="child_to_parent"))


def test_a_deep_dag_trains():
    steps = ((0, 1), (1, 2), (0, 2))
    graph = nx.DiGraph((top + a, top + b) for top in range(0, 400, 2) for a, b in steps)
    rng = random.Random(0)
    nx.set_node_attributes(graph, {node: rng.choice("pq") for node in graph}, "op")
    shown, hidden = split({node: op == "p" for node, op in graph.nodes(data="op")}, 200)
    model = classifier(epochs=10, direction="parent_to_child").fit(graph, shown)
    assert model.score(None, hidden) > 0.95


def test_unknown_texts_are_named(model):
    graph, _ = company()
    for _, row in graph.nodes(data=True):
        row.update({name: text.upper() for name, text in row.items()})
    with pytest.warns(match="tokens in the domain 'carries' are unknown"):
        model.predict(graph)


def test_an_input_that_was_constant_has_no_effect():
    graph, labels = chart()
    nx.set_node_attributes(graph, 1.5, "version")
    nx.set_node_attributes(graph, "here", "site")
    model = classifier(epochs=2).fit(graph, labels)
    nx.set_node_attributes(graph, 900.0, "version")
    nx.set_node_attributes(graph, "there", "site")
    found = model.predict_proba(graph, labels)[11]
    assert found == pytest.approx(model.predict_proba()[11], abs=1e-6)
