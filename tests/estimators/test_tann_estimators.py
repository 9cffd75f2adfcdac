import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tann_pyg import TANNClassifier, TANNRegressor, load
from tann_pyg.estimators.tries import growth
from tann_pyg.transforms.routing import hyperplanes

WAVE = np.random.default_rng(0).uniform(0, 1, (2400, 1))
HEIGHT = np.sin(25 * WAVE[:, 0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@parametrize_with_checks(
    [TANNClassifier(1, 32, epochs=15, learning_rate=0.02), TANNRegressor(epochs=8)]
)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_defaults_do_well_on_small_unscaled_tables():
    wine = cross_val_score(TANNClassifier(random_state=0), *load_wine(return_X_y=True), cv=3)
    x, y = load_diabetes(return_X_y=True, scaled=False)
    assert wine.mean() > 0.94
    assert cross_val_score(TANNRegressor(random_state=0), x, y, cv=3).mean() > 0.43


@pytest.mark.parametrize(
    ("combine", "trunk"), [("leaf", False), ("leaf", True), ("sum", False), ("chain", True)]
)
def test_auto_grows_where_a_small_expert_is_not_enough(combine, trunk, tmp_path):
    options = {"trunk": trunk, "epochs": 20, "learning_rate": 0.03, "random_state": 0}
    flat, grown = (
        TANNRegressor(depth, 4, combine, **options).fit(WAVE[:2000], HEIGHT[:2000])
        for depth in (0, "auto")
    )
    assert grown.trie_.depth >= 2
    assert grown.score(WAVE[2000:], HEIGHT[2000:]) > flat.score(WAVE[2000:], HEIGHT[2000:]) + 0.1
    grown.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert np.array_equal(again.predict(WAVE), grown.predict(WAVE))
    assert again.export_text() == grown.export_text()


def test_auto_splits_wide_input_behind_one_first_layer(monkeypatch, tmp_path):
    monkeypatch.setattr(growth, "_MOST_WEIGHTS_ON_TRIAL", 90)
    x = np.tile(WAVE, 12)
    options = {"epochs": 20, "learning_rate": 0.03, "random_state": 0}
    flat, grown = (TANNRegressor(d, 4, **options).fit(x[:2000], HEIGHT[:2000]) for d in (0, "auto"))
    assert grown.network_.bank.channels == [4, 1]
    assert grown.score(x[2000:], HEIGHT[2000:]) > flat.score(x[2000:], HEIGHT[2000:]) + 0.1
    grown.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(x), grown.predict(x))


def test_a_given_depth_stops_with_a_warning_at_the_limit_of_weights(monkeypatch):
    monkeypatch.setattr(growth, "_MOST_WEIGHTS", 30)  # an expert has 13
    with pytest.warns(UserWarning, match="stops at depth 1") as caught:
        model = TANNRegressor(5, 4, epochs=1).fit(WAVE, HEIGHT)
    assert (model.trie_.depth, caught[0].filename) == (1, __file__)


def test_a_rare_class_is_ranked_about_as_well_as_by_the_true_kind_of_model(rng):
    x = rng.normal(size=(15_000, 20))
    score = x[:, :16].sum(axis=1) + 0.6 * rng.normal(size=len(x))
    y = score > np.quantile(score, 0.99)
    ours, linear = (
        average_precision_score(y[5000:], m.fit(x[:5000], y[:5000]).predict_proba(x[5000:])[:, 1])
        for m in (TANNClassifier(random_state=0), LogisticRegression())
    )
    assert ours > linear - 0.06


def test_sparse_split_weights_are_explained_as_dense_ones(monkeypatch):
    x = scipy.sparse.random_array((80, 30), density=0.2, format="csr", rng=0)
    model, found = TANNClassifier(2, 4, epochs=2, random_state=0), []
    for most in (2**22, 0):
        monkeypatch.setattr(hyperplanes, "_MOST_DENSE", most)
        model.fit(x, np.arange(80) % 3)
        found.append((model.export_text(), model.explain(x)))
    assert scipy.sparse.issparse(model.network_.rules.weights)
    assert found[0] == found[1]


def test_explain_runs_the_experts_once_and_predicts_as_predict_does():
    x, y = load_wine(return_X_y=True)
    model, calls = TANNClassifier(1, 4, epochs=2).fit(x, y), []
    expected = model.predict(x).tolist()
    model.network_.tann.register_forward_hook(lambda *_: calls.append(1))
    assert [each.prediction for each in model.explain(x)] == expected
    assert len(calls) == 1


def test_auto_does_not_grow_on_noise_and_scores_chance(rng):
    x, y = rng.normal(size=(3000, 8)), rng.integers(2, size=3000)
    model = TANNClassifier(hidden_channels=16, random_state=0).fit(x[:2000], y[:2000])
    assert model.trie_.depth == 0
    assert 0.45 < model.score(x[2000:], y[2000:]) < 0.55


@pytest.mark.parametrize("combine", ["leaf", "sum", "chain"])
@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_children_start_where_their_parent_left_off(combine, container, rng):
    x = container(rng.normal(size=(80, 3)))
    y, frozen = rng.normal(size=80), {"epochs": 1, "learning_rate": 1e-12, "random_state": 0}
    root, grown = (TANNRegressor(depth, 4, combine, **frozen).fit(x, y) for depth in (0, 2))
    assert len(grown.trie_) == 7
    np.testing.assert_allclose(grown.predict(x), root.predict(x), atol=1e-5)


def test_constant_features_duplicates_and_a_huge_depth_give_a_smaller_trie():
    x, y = np.repeat([[0, 7], [1, 7], [2, 7]], 30, axis=0), np.repeat(["a", "b", "a"], 30)
    model = TANNClassifier(40, 16, epochs=30, learning_rate=0.02, random_state=0).fit(x, y)
    assert len(model.trie_.leaves) == 3
    assert model.score(x, y) == 1
    assert TANNClassifier(40, epochs=1).fit(x[:, 1:], y).trie_.depth == 0


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_a_column_that_was_constant_has_no_effect(container, rng):
    x = np.c_[rng.normal(size=(60, 2)), np.full(60, 0.5), np.zeros(60)]
    model = TANNRegressor(1, 8, epochs=1, random_state=0).fit(container(x), x[:, 0] ** 2)
    changed = container(x + np.array([0, 0, 40, 40]))
    np.testing.assert_allclose(model.predict(changed), model.predict(container(x)))


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_copies_of_a_row_do_not_flatter_the_validation_loss(container, rng):
    x, y = rng.normal(size=(100, 30)).repeat(4, axis=0), rng.integers(2, size=100).repeat(4)
    model = TANNClassifier(0, 32, input_dropout=0, epochs=15, learning_rate=0.02, random_state=0)
    losses = [epoch.get("validation_loss", 1) for epoch in model.fit(container(x), y).history_]
    assert min(losses) > 0.45  # the labels are random, and chance is 0.69


def test_a_layer_beyond_memory_and_a_missing_label_are_named():
    with pytest.raises(ValueError, match="do not fit into memory"):
        TANNClassifier(0, 2**40).fit(np.eye(4), [0, 1] * 2)
    with pytest.raises(ValueError, match="y is missing"):
        TANNClassifier().fit(np.eye(4), ["a", "b", "a", np.nan])


def test_a_data_frames_leaks_have_no_effect(rng):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"nr": range(40), "x": rng.normal(size=40), "y": [0] * 20 + [1] * 20})
    with pytest.warns(UserWarning, match="'(nr|y)' is left out"):
        model = TANNClassifier(1, 8, epochs=1, random_state=0).fit(frame, frame.y)
    assert (model.predict_proba(frame.assign(nr=9, y=7)) == model.predict_proba(frame)).all()
    assert not model.set_params(keep=["nr", "y"]).fit(frame, frame.y).left_out_


def test_sparse_input_is_never_made_dense():
    x = scipy.sparse.random_array((50_000, 400_000), density=5e-6, format="csr", rng=0)  # 160 GB
    model = TANNClassifier(1, 2, epochs=1, batch_size=10_000).fit(x, np.arange(50_000) % 2)
    assert model.predict(x).shape == (50_000,)
    assert len(model.explain(x[:3])) == 3


@pytest.mark.parametrize("depth", [0, 1])
def test_after_tfidf_the_words_behind_a_prediction_are_named(depth, rng):
    filler = [" ".join(rng.choice(list("abcdefgh"), 3)) for _ in range(120)]
    texts = [f"{words} {('prize', 'lunch')[n % 2]}" for n, words in enumerate(filler)]
    model = TANNClassifier(depth, 16, epochs=20, random_state=0)
    pipeline = make_pipeline(TfidfVectorizer(token_pattern=r"\w+"), model)
    pipeline.fit(texts, ["spam", "ham"] * 60)
    x, names = pipeline[0].transform(["a b prize", "c lunch"]), pipeline[0].get_feature_names_out()
    spam, ham = model.explain(x, feature_names=names, top=2)
    assert (spam.prediction, ham.prediction) == ("spam", "ham")
    assert [each.features[0][0] for each in (spam, ham)] == ["prize", "lunch"]
    assert spam.features[0][1] > 0 < ham.features[0][1]
    assert len(spam.route) == len(spam.steps) + 1 == depth + 1
    assert "predicts spam: prize +" in str(spam)


def test_only_the_hashed_features_that_occur_get_weights(tmp_path):
    hashed = HashingVectorizer(n_features=2**16).transform
    model = TANNClassifier(1, 16, epochs=20, random_state=0)
    model.fit(hashed(["a prize now", "some lunch now"] * 20), ["spam", "ham"] * 20)
    model.save(tmp_path / "model")
    assert model.network_.bank.channels[0] == 4
    [spam, ham] = load(tmp_path / "model").explain(hashed(["unheard prize", "some lunch"]))
    assert (spam.prediction, ham.prediction) == ("spam", "ham")
    assert [name for name, _ in spam.features] == [f"feature_{hashed(['prize']).indices[0]}"]


@pytest.mark.parametrize("y", [[7, 3, 7, 3], ["if", "for"], [5, 5, 5, 2]])
def test_the_users_labels_come_back_and_a_clone_is_not_fitted(y):
    x = np.eye(len(y))
    model = TANNClassifier(epochs=40, learning_rate=0.02, random_state=0).fit(x, y)
    assert model.classes_.tolist() == sorted(set(y))
    assert (
        model.predict(x).tolist() == y == model.classes_[model.predict_proba(x).argmax(1)].tolist()
    )
    with pytest.raises(NotFittedError):
        clone(model).predict(x)


def test_rows_that_are_sorted_by_label_score_as_shuffled_ones(rng):
    x, y = load_wine(return_X_y=True)
    for rows in (np.arange(0, len(y), 2), rng.permutation(np.arange(0, len(y), 2))):
        model = TANNClassifier(epochs=15, random_state=0).fit(x[rows], y[rows])
        assert model.score(x[1::2], y[1::2]) > 0.93


def test_a_regressors_parts_are_signed_and_in_the_targets_units(rng):
    x = rng.normal(size=(600, 3)) * [1, 10, 1]
    model = TANNRegressor(0, 64, random_state=0).fit(x, 100 * x[:, 0] - 5 * x[:, 1])
    [explained] = model.explain([[1, 10, 1]], feature_names=["a", "b", "c"], top=2)
    assert dict(explained.features) == pytest.approx({"a": 100, "b": -50}, abs=15)


def test_the_trie_is_shown_as_scikit_learn_shows_trees():
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    x, y = np.tile(corners, (10, 1)), [0, 1, 1, 0] * 10
    model = TANNClassifier(2, 4, split="threshold", epochs=2).fit(x, y)
    assert model.apply(corners).tolist() == [3, 4, 5, 6]
    assert model.decision_path(corners[1:3]).toarray().tolist() == [
        [1, 1, 0, 0, 1, 0, 0],
        [1, 0, 1, 0, 0, 1, 0],
    ]
    assert model.export_text(["p", "q"]).splitlines()[:6] == [
        "|--- p <  0.50",
        "|   |--- q <  0.50",
        "|   |   |--- class: 0 (100%), samples: 10",
        "|   |--- q >= 0.50",
        "|   |   |--- class: 1 (100%), samples: 10",
        "|--- p >= 0.50",
    ]
    [explained] = model.explain(corners[1:2], ["p", "q"])
    assert explained.steps == [(0, 1, [("p", 0.5)]), (1, 4, [("q", 0.5)])]


def test_a_seed_repeats():
    first, again = (TANNRegressor(2, 4, epochs=2, random_state=1).fit(WAVE, HEIGHT) for _ in "ab")
    assert np.array_equal(first.predict(WAVE), again.predict(WAVE))


def test_a_users_split_trains_but_is_not_saved(tmp_path):
    model = TANNRegressor(1, 4, split=lambda x, depth: x[:, 0] > 0.9, epochs=1).fit(WAVE, HEIGHT)
    assert model.apply([[0.5], [0.95]]).tolist() == [1, 2]
    with pytest.raises(TypeError, match=r"split.*state_dict"):
        model.save(tmp_path / "model")


def test_a_failed_fit_leaves_the_earlier_model():
    model = TANNClassifier(0, 4, epochs=1).fit(WAVE, HEIGHT > 0)
    with pytest.raises(ValueError, match="one class"):
        model.fit(np.ones((4, 3)), [1] * 4)
    assert model.predict(WAVE).shape == (2400,)


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({}, [[0.0], [np.nan]], "NaN"),
        ({}, [[0, np.datetime64("2020")]] * 2, "Column 1 holds dates"),
        ({"depth": "deep"}, [[0], [1]], "depth"),
        ({"combine": "mean"}, [[0], [1]], "Unknown combine"),
        ({"split": "prefix"}, [[0], [1]], "Unknown split"),
        ({"dropout": 1}, [[0], [1]], "dropout"),
    ],
)
def test_bad_input_is_named(options, x, message):
    with pytest.raises(ValueError, match=message):
        TANNClassifier(**options).fit(x, [0, 1])


def test_a_sparse_entry_that_is_stored_twice_counts_as_its_sum(rng):
    words = rng.integers(6, size=(60, 8))
    repeated = scipy.sparse.csr_array((np.ones(480), words.ravel(), np.arange(61) * 8))
    summed, y = scipy.sparse.csr_array(repeated.toarray()), words[:, 0] % 2
    first, second = (
        TANNClassifier(1, 8, epochs=5, random_state=0).fit(x, y) for x in (repeated, summed)
    )
    assert np.array_equal(first.predict_proba(repeated), second.predict_proba(summed))
    assert first.explain(repeated) == second.explain(summed)
    assert repeated.nnz == 480


def test_an_unfitted_trie_and_a_negative_top_are_named():
    with pytest.raises(NotFittedError):
        TANNRegressor().trie_.depth  # noqa: B018
    with pytest.raises(ValueError, match="top must be"):
        TANNRegressor(0, 4, epochs=1).fit(WAVE, HEIGHT).explain(WAVE[:1], top=-1)


@pytest.mark.parametrize(("unit", "offset"), [(9, 2005), (1e7, 1.7e9), (1e-3, 0)])
def test_a_sparse_table_keeps_its_measurements(unit, offset, rng):
    category, amount = rng.integers(30, size=1500), rng.normal(size=1500)
    x = scipy.sparse.csr_array(np.c_[np.eye(30)[category], amount * unit + offset])
    y = 2 * amount + rng.normal(size=30)[category]
    for model, target in (
        (TANNRegressor(0, random_state=0), y),
        (TANNClassifier(0, random_state=0), y > 0),
    ):
        assert model.fit(x[:1000], target[:1000]).score(x[1000:], target[1000:]) > 0.93


def test_one_outlier_does_not_erase_a_feature(rng):
    x = rng.normal(size=(1500, 5))
    y = x[:, 0] + 0.3 * x[:, 1] > 0
    x[5, 0] = 999_999
    assert TANNClassifier(random_state=0).fit(x[:1000], y[:1000]).score(x[1000:], y[1000:]) > 0.96
