import random

import networkx as nx
import numpy as np
import pytest
import torch

from tann_pyg import (
    NeuroNode,
    NeuroTreeDataset,
    NeuroTreeRegressor,
    Ragged,
    from_json,
    from_networkx,
    from_python,
    load,
)
from tann_pyg.estimators import TreeExplanation
from tann_pyg.estimators.base import attribution


def scripts(count, seed):
    """Eight assignments. In every second script one of them calls ``eval``, on the given line."""
    rng, made = random.Random(seed), []
    for number in range(count):
        calls, line = rng.choices(["len", "abs", "max", "sum"], k=8), rng.randrange(8)
        calls[line] = "eval" if number % 2 else calls[line]
        lines = [f"{rng.choice('abc')} = {call}({rng.choice('xyz')})" for call in calls]
        made.append((lines, line + 1))
    return made


def parse(lines):
    return from_python("\n".join(lines))


def molecules(count, seed):
    """Random trees of carbon and oxygen. In every second one, the vertex "cause" is nitrogen."""
    rng, graphs = random.Random(seed), []
    for number in range(count):
        graph = nx.Graph((f"v{n}", f"v{rng.randrange(n)}") for n in range(1, rng.randrange(10, 14)))
        graph = nx.relabel_nodes(graph, {rng.choice(list(graph)): "cause"})
        nx.set_node_attributes(graph, {node: rng.choice("CCO") for node in graph}, "atom")
        if number % 2:
            graph.nodes["cause"]["atom"] = "N"
        graphs.append(graph)
    return graphs


def best(scores):
    return max(scores, key=scores.get)


@pytest.fixture(scope="module")
def reviewer(quick):
    return quick(epochs=20).fit([parse(each) for each, _ in scripts(80, 0)], ["safe", "risky"] * 40)


@pytest.fixture(scope="module")
def chemist(quick):
    return quick(epochs=20).fit(molecules(60, 0), ["inert", "active"] * 30)


@pytest.mark.parametrize("member", [None, "network", "token_ngrams", "subtrees"])
def test_deleting_the_top_line_hurts_more_than_a_random_one(reviewer, member):
    model = reviewer.member(member) if member else reviewer
    risky, rng = scripts(20, 1)[1::2], random.Random(0)
    tops = [best(each.by_line()) for each in model.explain([parse(s) for s, _ in risky], "risky")]
    assert tops == [line for _, line in risky]

    def without(numbers):
        trees = [parse(s[: n - 1] + s[n:]) for (s, _), n in zip(risky, numbers, strict=True)]
        return model.predict_proba(trees)[:, 0].mean()

    assert without(tops) < without([rng.randint(1, 8) for _ in risky]) - 0.05


@pytest.mark.parametrize("member", [None, "network", "wl_kernel"])
def test_deleting_the_top_vertex_hurts_more_than_a_random_one(chemist, member):
    model = chemist.member(member) if member else chemist
    active, rng = molecules(20, 1)[1::2], random.Random(0)
    tops = [each.top(1)[0].vertex for each in model.explain(active, "active")]
    assert tops.count("cause") >= 9

    def without(nodes):
        graphs = [g.subgraph(set(g) - {n}).copy() for g, n in zip(active, nodes, strict=True)]
        return model.predict_proba(graphs)[:, 0].mean()

    assert without(tops) < without([rng.choice(list(graph)) for graph in active]) - 0.1


def test_the_scores_are_the_members_weighted_sum_also_after_loading(reviewer, chemist, tmp_path):
    for model, X in ((reviewer, [parse(s) for s, _ in scripts(4, 2)]), (chemist, molecules(4, 2))):
        model.save(tmp_path / "model")
        found, label = load(tmp_path / "model").explain(X), model.classes_[0]
        assert [each.prediction for each in found] == model.predict(X).tolist()
        assert [each.target for each in found] == model.predict(X).tolist()
        expected = sum(
            weight * model.member(name).explain(X[3:], label)[0].scores
            for name, weight in model.member_weights_.items()
        )
        sign = 1 if found[3].prediction == label else -1
        np.testing.assert_allclose(found[3].scores, sign * expected, atol=1e-4)


@pytest.mark.parametrize("member", ["token_ngrams", "subtrees"])
def test_a_linear_members_scores_add_up_to_its_log_odds(reviewer, member):
    model, trees = reviewer.member(member), [parse(s) for s, _ in scripts(3, 3)]
    risky, safe = np.log(model.predict_proba(trees)).T  # the classes were equally common
    sums = [each.scores.sum() for each in model.explain(trees, "risky")]
    np.testing.assert_allclose(sums, risky - safe, atol=1e-5)


def test_a_regressors_scores_are_in_its_units_and_add_up(quick, monkeypatch):
    def tree(*values):
        return NeuroNode(children=map(NeuroNode, values), ordered=False).to_tree()

    x = np.random.default_rng(0).normal(size=(120, 3))
    y = np.stack([1000 * x.sum(axis=1), -x.sum(axis=1)], axis=1)
    model = quick(NeuroTreeRegressor, epochs=8).fit([tree(*row) for row in x], y)
    monkeypatch.setattr(attribution, "_STEPS", 60)
    trees = [tree(1.5, 0.0, -1.0), tree(0.5, 0.5, 1.0)]
    first, second = model.explain(trees, target=0)
    assert first.prediction == model.predict(trees)[0].tolist()
    assert first.top(1)[0].text.endswith("=1.5")
    assert model.explain(trees, target=1)[0].top(1)[0].text.endswith("=-1")
    # Trees of one shape fade to the same prediction.
    assert second.scores.sum() - first.scores.sum() == pytest.approx(
        second.prediction[0] - first.prediction[0], rel=0.05
    )
    with pytest.raises(ValueError, match="from 0 to 1, not 2"):
        model.explain(trees, target=2)


def test_the_kernel_finds_an_extreme_measurement(quick):
    rng, graphs = random.Random(0), [nx.cycle_graph(8) for _ in range(70)]
    for graph in graphs:
        nx.set_node_attributes(graph, {node: rng.expovariate(1) for node in graph}, "heat")
    heats = [nx.get_node_attributes(graph, "heat") for graph in graphs]
    peaks = [max(heat.values()) for heat in heats]
    model = quick(NeuroTreeRegressor, epochs=1).fit(graphs[:60], peaks[:60]).member("wl_kernel")
    assert [best(each.by_vertex()) for each in model.explain(graphs[60:])] == [
        best(heat) for heat in heats[60:]
    ]


def test_vertices_keep_their_scores_in_any_order_and_any_company(chemist, monkeypatch):
    monkeypatch.setattr("tann_pyg.data.store.columns.RUN_BYTES", 40_000)
    graphs, other = molecules(4, 3), nx.Graph()
    other.add_nodes_from(reversed(list(graphs[1].nodes(data=True))))
    other.add_edges_from(graphs[1].edges)
    among, [alone] = chemist.explain(graphs)[1], chemist.explain(other)
    assert list(alone.by_vertex()) == list(other)
    assert alone.by_vertex()["cause"] == pytest.approx(among.by_vertex()["cause"], abs=1e-4)
    # Twins may swap, as a detector's maximum goes to the first.
    np.testing.assert_allclose(np.sort(alone.scores), np.sort(among.scores), atol=1e-4)
    assert not alone.scores[len(other) : -1].any()
    assert len(alone.top(1000)) == len(other) + 1  # with the root
    assert alone.by_line() == {}


def test_a_bare_shape_is_explained_by_the_keys_that_its_tree_remembers(quick):
    def tree(fan):
        edges = [("top", "left"), ("top", "hub"), *(("hub", f"leaf {n}") for n in range(fan))]
        return from_networkx(nx.DiGraph(edges))

    model = quick(trie_depth=1).fit([tree(0), tree(4)] * 20, ["flat", "deep"] * 20)
    [found] = model.explain(NeuroTreeDataset([tree(4)]))
    assert found.prediction == "deep"
    assert best(found.by_vertex()).startswith(("hub", "leaf"))


@pytest.mark.parametrize("unfold", ["paths", "layers", "siblings"])
@pytest.mark.parametrize("values", [("single", "double"), (0.5, 2.5)])
def test_an_edges_attribute_is_credited_to_its_ends(quick, unfold, values):
    graphs = [nx.cycle_graph(9 + number % 3) for number in range(16)]
    for number, graph in enumerate(graphs):
        nx.set_edge_attributes(graph, values[0], "bond")
        graph.edges[3, 4]["bond"] = values[number % 2]
    trees = [from_networkx(graph, unfold=unfold) for graph in graphs]
    model = quick(epochs=4).fit(trees, [0, 1] * 8)
    found, lone = model.explain([graphs[1], nx.empty_graph(1)], target=1)
    assert best(found.by_vertex()) in (3, 4)
    assert list(lone.by_vertex()) == [0]


@pytest.mark.parametrize(
    "options",
    [{"cell": "lan", "pool": "root"}, {"cell": "dagnn", "direction": "both", "num_layers": 2}],
)
def test_other_sweeps_find_a_word_in_a_text(quick, options):
    def tree(word):
        text = NeuroNode(Ragged(["so", word]), domain="text")
        return NeuroNode("top", children=[NeuroNode("aside"), text]).to_tree()

    model = quick(**options, random_state=2).fit([tree("good"), tree("bad")] * 8, [1, 0] * 8)
    [found] = model.explain(tree("good"))
    assert (found.prediction, found.top(1)[0].text) == (1, "text=so good")


def test_it_reads_well_and_leaves_the_model_alone(reviewer):
    tree = parse(["a = len(x)", "b = eval(y)"])
    before = reviewer.predict_proba(tree)
    with torch.inference_mode():
        [found] = reviewer.explain(tree)
    assert found.tree is tree
    assert str(found).startswith("predicts 'risky'\n")
    assert "line 2  type=Name, field=func, name=eval" in str(found)
    assert str(reviewer.explain(tree, "safe")[0]).startswith("predicts 'risky'; scores for 'safe'")
    assert found.top(0) == []
    assert np.array_equal(reviewer.predict_proba(tree), before)
    assert all(parameter.grad is None for parameter in reviewer.network_.parameters())


def test_mistakes_are_named(reviewer):
    with pytest.raises(ValueError, match=r"'fine' is none of the classes \['risky', 'safe'\]"):
        reviewer.explain(parse(["a"]), "fine")
    with pytest.raises(ValueError, match="names=False"):
        reviewer.explain(from_python("a", names=False))


def test_a_regressors_explanation_prints_a_strongly_negative_node_first():
    scores = np.array([0.0, 1.0, -9.0])
    explanation = TreeExplanation(2.0, None, scores, from_json([1, 2]), is_value=True)
    assert [score for _, score, _ in explanation.places(2)] == [-9, 1]
    assert explanation.top(1)[0].score == 1
