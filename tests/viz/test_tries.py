import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data

from tann_pyg import (
    NeuroNode,
    NeuroTreeClassifier,
    NeuroTreeDataset,
    TANNClassifier,
    TANNRegressor,
    from_python,
)
from tann_pyg.data import Trie
from tann_pyg.estimators.table_estimators import TableClassifier
from tann_pyg.transforms import TrieRouter
from tann_pyg.viz import draw
from tann_pyg.viz.style import ACCENT
from tests.viz.svg import TEXTS, Drawn

X = np.array([[100.0 + number % 5 + 200 * (number >= 20)] for number in range(40)])
Y = ["small"] * 15 + ["large"] * 25
QUICK = {"depth": 1, "hidden_channels": 4, "epochs": 1, "random_state": 0}


def lit(drawn):
    return sorted(node for node, box in drawn.nodes.items() if box.stroke == ACCENT)


def test_a_classifier_shows_splits_leaves_and_a_path():
    model = TANNClassifier(split="balanced", **QUICK).fit(X, Y)
    drawn = Drawn(draw(model, sample=X[30], feature_names=["size"]))
    assert drawn.nodes[0].texts == ["node 0", "size", ">= 202.00"]
    assert drawn.nodes[1].texts == ["leaf 1", "20 samples", "small 75%", "large 25%"]
    assert [link.texts[0].strip() for link in drawn.links] == ["no", "yes"]
    assert lit(drawn) == [0, 2] and drawn.nodes[1].x < drawn.nodes[2].x
    for sample in ([100], X[:1], scipy.sparse.csr_matrix(X[:1]), scipy.sparse.csr_array(X)[0]):
        assert lit(Drawn(draw(model, sample=sample))) == [0, 1]
    other = Drawn(draw(model, data=X[:3], y=[7, 7, 8]))
    assert other.nodes[1].texts[1:] == ["3 samples", "7 67%", "8 33%"]
    assert other.nodes[2].texts[1:] == ["0 samples"]


def test_a_regressor_shows_its_leaves_means():
    model = TANNRegressor(split="balanced", **QUICK).fit(X, X[:, 0] * 10)
    assert Drawn(draw(model)).nodes[2].texts[1:] == ["20 samples", "mean 3020"]
    assert Drawn(draw(model, data=X[:2], y=[1, 2])).nodes[1].texts[2] == "mean 1.5"


def test_a_tables_split_is_in_the_columns_units():
    rows = [{"grams": value} for value in X[:, 0].tolist()]
    drawn = Drawn(draw(TableClassifier(**QUICK).fit(rows, Y), sample={"grams": 210}))
    # The learned direction may point either way.
    assert (drawn.nodes[0].texts[1:], lit(drawn)) in [
        (["grams", ">= 202.00"], [0, 2]),
        (["grams", "<= 202.00"], [0, 1]),
    ]
    assert list(Drawn(draw(TableClassifier(**QUICK | {"depth": 0}).fit(rows, Y))).nodes) == [0]


def test_a_falling_split_names_its_upper_bound():
    router = TrieRouter(1, "balanced").fit(X)
    router.rules.weights[:] *= -1
    router.rules.thresholds[:] *= -1
    drawn = Drawn(draw(TrieRouter.rebuild(router.describe()), sample=[202], feature_names=["g"]))
    assert (drawn.nodes[0].texts[1:], lit(drawn)) == (["g", "<= 202.00"], [0, 2])


def test_a_tables_features_can_be_renamed():
    model = TableClassifier(**QUICK).fit([{"grams": value} for value in X[:, 0].tolist()], Y)
    assert Drawn(draw(model, feature_names=["mass"])).nodes[0].texts[1] == "mass"


def test_a_small_threshold_keeps_its_digits():
    router = TrieRouter(1, "balanced").fit(X / 1e6)
    assert Drawn(draw(router)).nodes[0].texts[-1] == ">= 0.00020"


def test_a_prefix_trie_shows_symbols_and_inner_ends():
    keys = ["to", "tea", "ten", "te"]
    drawn = Drawn(draw(TrieRouter(split="prefix").fit(keys), data=keys, sample="tea"))
    assert [link.texts for link in drawn.links if link.stroke == ACCENT] == [
        ["'t'"],
        ["'e'"],
        ["'a'"],
    ]
    assert sum("1 sample" in box.texts for box in drawn.nodes.values()) == 4


def test_a_router_of_trees_lights_a_trees_path():
    trees = [from_python(source) for source in ("a", "b = 1", "def f(x): return [x, x]")]
    router = TrieRouter(1).fit(trees)
    assert lit(Drawn(draw(router, sample=trees[2]))) == [0, int(router.route(trees[2]))]


def test_a_large_trie_folds_around_the_path():
    trie = Trie.complete(12)
    drawn = Drawn(draw(trie, sample=6000, data=trie.leaves))
    assert lit(drawn) == trie.paths[6000].tolist()
    assert len(drawn.boxes) < 40 and len(drawn.nodes) + sum(drawn.folds) == len(trie)
    sizes = [text for box in drawn.boxes.values() for text in box.texts if "sample" in text]
    assert sum(int(text.split()[0].replace(",", "")) for text in sizes) == 4096
    assert 4999 in lit(Drawn(draw(Trie(np.arange(5000) - 1), sample=4999)))


def test_users_text_stays_text():
    router = TrieRouter(1, "balanced").fit(X)
    for text, shown in TEXTS.items():
        drawn = Drawn(draw(router, data=X, y=np.array([text] * 40, object), feature_names=[text]))
        assert drawn.nodes[0].texts[1] == shown and drawn.nodes[1].texts[2] == f"{shown} 100%"


def test_bad_arguments_are_named():
    router = TrieRouter(1).fit(X)
    for error, message, subject, options in [
        (NotFittedError, "not fitted", TrieRouter(), {}),
        (NotFittedError, "not fitted", TANNClassifier(), {}),
        (NotFittedError, "not fitted", TableClassifier(), {}),
        (ValueError, "one sample", router, {"sample": X}),
        (ValueError, "Pass data=", router, {"y": Y}),
        (ValueError, "y has 2 labels", router, {"data": X, "y": [0, 1]}),
        (ValueError, "2 names", router, {"feature_names": ["a", "b"]}),
        (ValueError, "number of its node", router.trie, {"sample": 3}),
        (TypeError, "sample=", router, {"scores": [1, 2, 3]}),
        (TypeError, "keys are for a neurotree", router, {"keys": "abc"}),
    ]:
        with pytest.raises(error, match=message):
            draw(subject, **options)


def test_a_router_of_trees_names_its_features_after_the_samples():
    trees = [NeuroNode(word, domain="pet").to_tree() for word in ("cat", "dog") * 2]
    router = TrieRouter(1).fit(trees)
    for data in (trees, NeuroTreeDataset(trees), NeuroTreeDataset(trees).batch()):
        terms = Drawn(draw(router, data=data)).nodes[0].texts[1:3]
        assert {term.split(" ", 1)[1] for term in terms} == {"share of pet=cat", "share of pet=dog"}
    split = " ".join(Drawn(draw(router, sample=trees[0])).nodes[0].texts)
    assert "share of pet=cat" in split and "share of other tokens" in split
    assert "cat" not in repr(router.describe())

    trees = [NeuroNode(torch.tensor([0.5, at]), domain="spot").to_tree() for at in (1.0, 2.0)]
    router = TrieRouter(1, "balanced").fit(trees)
    assert Drawn(draw(router, data=trees)).nodes[0].texts[1] == "mean spot[1]"
    with pytest.raises(ValueError, match="fitted on 1 features, but got 513"):
        draw(TrieRouter(1).fit(X), sample=trees[0])


def test_a_router_of_graphs_names_its_features():
    graphs = [Data(x=torch.ones(size, 2), edge_index=torch.tensor([[0], [1]])) for size in (2, 9)]
    router = TrieRouter(1, "balanced").fit(graphs)
    assert Drawn(draw(router, sample=graphs[0])).nodes[0].texts[1] == "log(1 + nodes)"


def test_a_regressor_of_vectors_counts_other_samples():
    model = TANNRegressor(split="balanced", **QUICK).fit(X, np.hstack([X, -X]))
    drawn = Drawn(draw(model, data=X[:2], y=[[1, 10], [2, 20]]))
    assert drawn.nodes[1].texts[2] == "mean 1.5, 15"


def test_a_graph_or_a_model_of_trees_is_shown_the_way():
    for subject, way in [
        (nx.path_graph(2), "from_networkx"),
        (Data(num_nodes=1), "ToNeuroTree"),
        (NeuroTreeClassifier(), "model.explain"),
    ]:
        with pytest.raises(TypeError, match=way):
            draw(subject)
