import pytest
import torch
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from tann_pyg import load
from tann_pyg.estimators import TableClassifier
from tann_pyg.estimators.table_vectorizer import TableVectorizer

LABELS = [7, 3] * 20
ROWS = [
    {"size": number % 5 or None, "note": f"this one is {'sweet' if label == 7 else 'sour'} too"}
    for number, label in enumerate(LABELS)
]


@pytest.fixture(scope="module")
def model():
    return TableClassifier(0, 16, epochs=30, random_state=0).fit(ROWS, LABELS)


def test_the_file_is_data_and_gives_the_same_model(model, tmp_path):
    model.save(tmp_path / "m.pt")
    assert torch.load(tmp_path / "m.pt", weights_only=True)["estimator"] == "TableClassifier"
    loaded = load(tmp_path / "m.pt")
    assert loaded.predict(ROWS).tolist() == LABELS
    assert (loaded.predict_proba(ROWS) == model.predict_proba(ROWS)).all()
    assert loaded.columns_ == {"size": float, "note": str}


def test_leaks_stay_out_after_saving_unless_they_are_listed(tmp_path):
    rows = [row | {"copy": LABELS[at], "nr": at} for at, row in enumerate(ROWS)]
    model = TableClassifier(0, 4, epochs=1, random_state=0)
    with pytest.warns(UserWarning, match="'(copy|nr)' is left out"):
        model.fit(rows, LABELS).save(tmp_path / "m.pt")
    loaded = load(tmp_path / "m.pt")
    assert list(loaded.left_out_) == ["copy", "nr"]
    assert (loaded.predict_proba(ROWS) == model.predict_proba(rows)).all()
    assert {"copy", "nr"} < set(model.set_params(keep=["copy", "nr"]).fit(rows, LABELS).columns_)


def test_pandas_output_changes_no_prediction(model):
    pytest.importorskip("pandas")
    with config_context(transform_output="pandas"):
        assert (
            clone(model).fit(ROWS, LABELS).predict_proba(ROWS) == model.predict_proba(ROWS)
        ).all()
        frame = TableVectorizer().fit_transform(ROWS)
    assert list(frame.columns) == list(model.vectorizer_.get_feature_names_out())


def test_it_follows_scikit_learn(model):
    with pytest.raises(NotFittedError):
        clone(model).predict(ROWS)
    assert cross_val_score(model, ROWS, LABELS, cv=2).tolist() == [1, 1]


def test_an_explanation_names_the_column_and_the_term(model):
    [explanation] = model.explain([{"size": None, "note": "sweet"}], top=100)
    assert explanation.prediction == 7
    assert dict(explanation.features)["note: word 'sweet'"] > 0


def test_an_explanation_says_what_a_row_lacks():
    rows = [{"size": at % 5 or None, "colour": ("red", "blue")[at % 2]} for at in range(40)]
    model = TableClassifier(1, 8, epochs=2, random_state=0).fit(rows, LABELS)
    [explanation] = model.explain([{"size": 1, "colour": "red"}])
    assert set(dict(explanation.features)) == {
        "size",
        "not (size is missing)",
        "colour: category 'red'",
        "not (colour: category 'blue')",
    }
