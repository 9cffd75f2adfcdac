import inspect
import itertools
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

from tann_pyg import (
    NeuroNode,
    NeuroTree,
    NeuroTreeClassifier,
    NeuroTreeDataset,
    NeuroTreeRegressor,
    from_python,
    load,
)
from tann_pyg.data.store.columns import Columns
from tann_pyg.nn.cells import CELLS


def test_a_hundred_samples_are_enough_for_an_easy_task(fitted, programs):
    assert fitted.score(*programs(60, seed=1)) == 1


def test_the_defaults_tell_a_minus_b_from_b_minus_a():
    contexts = [f"{v} = {{}} + {n}" for v, n in itertools.product("pqrstuv", range(8))]
    trees = [from_python(c.format(f"({e})")) for c in contexts for e in ("a - b", "b - a")]
    labels = [0, 1] * len(contexts)
    model = NeuroTreeClassifier(epochs=6, random_state=0, verbose=False)
    assert model.fit(trees[:80], labels[:80]).score(trees[80:], labels[80:]) == 1


def test_the_sweep_alone_sees_order(quick, differences):
    trees, y = differences(300)
    model = quick(epochs=20).fit(trees[:200], np.sign(y[:200]))
    assert list(model.member_weights_) == ["network"]
    assert model.score(trees[200:], np.sign(y[200:])) > 0.9


def test_shuffled_labels_score_chance_and_give_no_confidence(quick, programs):
    trees, labels = programs(600)
    labels = np.random.default_rng(0).permutation(labels)
    model = quick().fit(trees[:300], labels[:300])
    assert 0.4 < model.score(trees[300:], labels[300:]) < 0.6
    assert model.predict_proba(trees[300:]).max(axis=1).mean() < 0.65


def test_rows_sorted_by_label_do_as_well(quick, programs):
    trees, labels = programs(100)
    model = quick().fit(trees[::2] + trees[1::2], labels[::2] + labels[1::2])
    assert model.score(*programs(60, seed=1)) == 1


@pytest.mark.parametrize("y", [[7, 3, 7, 3], ["if", "for"], [True, False], ["b", "a", "b", "z"]])
def test_labels_come_back_and_columns_follow_the_sorted_classes(quick, y):
    trees = [from_python(f"x{label} = {label!r}") for label in y]
    model = quick(epochs=40).fit(trees, y)
    assert model.classes_.tolist() == sorted(set(y))
    assert model.predict(trees).tolist() == y
    probabilities = model.predict_proba(trees)
    assert model.classes_[probabilities.argmax(axis=1)].tolist() == y
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform", "score", "explain"])
def test_a_new_estimator_or_a_clone_is_not_fitted(fitted, programs, method):
    for model in (NeuroTreeClassifier(), clone(fitted)):
        with pytest.raises(NotFittedError):
            getattr(model, method)(programs(2)[0])


@pytest.mark.parametrize("container", [list, NeuroTreeDataset])
def test_model_selection_takes_lists_and_data_sets(quick, programs, container):
    trees = container(programs(4)[0])
    assert is_classifier(quick())
    assert len(cross_val_score(quick(), trees, list("abab"), cv=2, error_score="raise")) == 2
    search = GridSearchCV(quick(epochs=2), {"cell": ["ran", "gau"]}, cv=2, error_score="raise")
    assert search.fit(trees, list("abab")).predict(trees).shape == (4,)


def test_both_estimators_have_the_same_defaults():
    ours = dict(inspect.signature(NeuroTreeClassifier).parameters)
    del ours["class_weight"]
    assert ours == dict(inspect.signature(NeuroTreeRegressor).parameters)


def test_a_seed_repeats_and_leaves_the_global_generator_alone(quick, programs):
    trees, labels = programs(40)
    before = torch.get_rng_state()
    first, again, other = (
        quick(epochs=3, random_state=seed).fit(trees, labels).predict_proba(trees)
        for seed in (1, 1, 2)
    )
    assert torch.equal(before, torch.get_rng_state())
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("options", "weights", "expected"),
    [
        ({}, None, 0.1),
        ({"class_weight": "balanced"}, None, 0.5),
        ({"class_weight": {0: 1, 1: 81}}, None, 0.9),
        ({}, [1] * 90 + [9] * 10, 0.5),
    ],
)
def test_weights_move_the_odds_of_trees_that_are_all_alike(quick, options, weights, expected):
    trees = [from_python("x")] * 100
    model = quick(**options).fit(trees, [0] * 90 + [1] * 10, sample_weight=weights)
    assert model.predict_proba(trees[:1])[0, 1] == pytest.approx(expected, abs=0.07)


def test_a_prediction_does_not_depend_on_the_other_trees(fitted, programs, monkeypatch):
    trees, _ = programs(10, seed=3)
    together, embedded = fitted.predict_proba(trees), fitted.transform(trees)
    alone = np.vstack([fitted.predict_proba([tree]) for tree in trees])
    np.testing.assert_allclose(alone, together, atol=1e-5)
    monkeypatch.setattr("tann_pyg.data.store.columns.RUN_BYTES", 4000)
    assert len(list(NeuroTreeDataset(trees).scan())) > 2
    np.testing.assert_allclose(fitted.predict_proba(trees), together, atol=1e-5)
    np.testing.assert_allclose(fitted.transform(trees), embedded, atol=1e-4)


def test_prediction_never_holds_a_whole_data_set_in_one_batch(fitted, programs, monkeypatch):
    trees, sizes, batch = NeuroTreeDataset(programs(40)[0]), [], Columns.batch

    def recorded(self, numbers, *rest, **options):
        sizes.append(len(numbers))
        return batch(self, numbers, *rest, **options)

    monkeypatch.setattr("tann_pyg.data.store.columns.RUN_BYTES", 8000)
    monkeypatch.setattr(Columns, "batch", recorded)
    fitted.predict(trees)
    assert sum(sizes) == 40
    assert max(sizes) < 10


def test_unseen_tokens_are_handled(fitted):
    tree = from_python("for never_seen in lambda: b'new':\n    other += never_seen")
    with pytest.warns(UserWarning, match="tokens in the domain 'name' are unknown"):
        assert fitted.predict([tree]).tolist() == ["for"]


def test_trees_from_other_converter_options_are_refused(fitted, programs):
    with pytest.raises(ValueError, match=r"names=True.*names=False"):
        fitted.predict(programs(2, names=False)[0])


def test_a_trees_own_y_serves_as_the_target_but_never_as_input(quick):
    trees = [NeuroNode("same").to_tree(y=number % 2) for number in range(20)]
    probabilities = quick().fit(trees).predict_proba(trees)
    np.testing.assert_allclose(probabilities, np.tile(probabilities[0], (20, 1)), atol=1e-6)


def test_e_c_chooses_a_cell_that_can_use_it(quick):
    def tree(channel):
        adjacency = torch.zeros(2, 2, 2)
        adjacency[0, 1, channel] = 1
        return NeuroNode(children=[NeuroNode("a"), NeuroNode("b")], adjacency=adjacency).to_tree()

    trees, labels = [tree(0), tree(1)] * 20, [0, 1] * 20
    assert quick().fit(trees, labels).score(trees, labels) == 1


@pytest.mark.parametrize("cell", CELLS)
def test_every_cell_trains(quick, cell):
    edges = torch.tensor([[0, 1], [2, 2]])
    trees = [NeuroTree.from_edge_index(edges, {"w": [a, "b", "c"]}) for a in "xy" * 10]
    assert (
        quick(cell=cell, bag=False, epochs=30).fit(trees, [0, 1] * 10).score(trees, [0, 1] * 10)
        == 1
    )


def test_the_progress_bar_can_be_silenced(quick, programs, capsys):
    quick(epochs=2).fit(*programs(4))
    assert capsys.readouterr() == ("", "")
    quick(epochs=2, verbose=True).fit(*programs(4))
    assert "100%" in capsys.readouterr().err


def test_an_interrupted_fit_leaves_the_earlier_model(fitted, programs, monkeypatch):
    model, (trees, _) = pickle.loads(pickle.dumps(fitted)), programs(4)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(torch.Tensor, "backward", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(trees, [1, 2, 3, 4])
    assert np.array_equal(model.predict(trees), fitted.predict(trees))


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [0, 1, 0], "4 trees, but y has 3"),
        ({}, ["a"] * 4, "one class"),
        ({}, [0.5, 1, 2, 3], "Use a regressor"),
        ({}, ["a", None, "b", "a"], "y is missing"),
        ({}, None, "needs targets"),
        ({"cell": "gua"}, [0, 1] * 2, "Unknown cell 'gua'"),
        ({"epochs": 0}, [0, 1] * 2, "epochs"),
        ({"validation_fraction": 1}, [0, 1] * 2, "validation_fraction"),
        ({"encoders": {"image": torch.nn.Identity()}}, [0, 1] * 2, "Unknown domain 'image'"),
    ],
)
def test_bad_input_is_named(quick, programs, options, y, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(programs(4)[0], y)


def test_source_code_in_place_of_trees_points_to_the_converter(quick):
    with pytest.raises(TypeError, match="from_python"):
        quick().fit(["x", "y"], [0, 1])


def test_a_float_in_another_tree_does_not_change_a_prediction(quick):
    trees = [NeuroNode(number % 4).to_tree() for number in range(40)]
    model = quick(trie_depth=1).fit(trees, [0, 1] * 20)
    beside = model.predict_proba([trees[1], NeuroNode(2.5).to_tree()])
    np.testing.assert_allclose(beside[:1], model.predict_proba(trees[1:2]), atol=1e-6)


def test_fit_refuses_a_mix_of_converter_options(quick, programs):
    with pytest.raises(ValueError, match=r"names=False.*names=True"):
        quick().fit(programs(2)[0] + programs(2, names=False)[0], [0, 1] * 2)


def test_fit_is_the_same_under_inference_mode_and_autocast(quick, programs):
    trees, labels = programs(4)
    with torch.inference_mode(), torch.autocast("cpu"):
        inside = quick(epochs=2).fit(trees, labels)
    assert np.array_equal(
        inside.transform(trees), quick(epochs=2).fit(trees, labels).transform(trees)
    )


def test_trees_are_routed_to_leaf_experts_that_learn(quick, programs, tmp_path):
    model = quick(trie_depth=2).fit(*programs(200))
    experts, (trees, labels) = model.network_.network.experts, programs(60, seed=1)
    assert len(experts.trie.leaves) > 2
    assert all(experts.expert(leaf).weight.any() for leaf in experts.trie.leaves)
    assert model.score(trees, labels) == 1
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(trees), model.predict_proba(trees))
