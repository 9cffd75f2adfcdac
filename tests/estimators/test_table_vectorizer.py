import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tann_pyg.estimators.table_vectorizer import TableVectorizer


def test_numbers_gaps_and_categories():
    rows = [{"x": 1, "c": "Red"}, {"x": 5.0, "c": "blue"}, {"x": None, "c": " red"}]
    vectorizer = TableVectorizer()
    assert vectorizer.fit_transform(rows).tolist() == [[-1, 0, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1]]
    assert vectorizer.get_feature_names_out().tolist() == [
        "x",
        "x is missing",
        "c: category 'blue'",
        "c: category 'red'",
    ]
    new = [{"c": "pink", "x": 7, "other": 1}, {"c": "BLUE", "x": float("nan")}]
    with pytest.warns(match="1 of 2 rows .* column 'c' has a category .* 'pink'"):
        assert vectorizer.transform(new).tolist() == [[2, 0, 0, 0], [0, 1, 1, 0]]


def test_a_text_with_no_known_word_is_pointed_out_unless_it_is_short():
    vectorizer = TableVectorizer().fit(
        [{"t": "see you at five then"}, {"t": "call me now or never"}]
    )
    new = ["Okie", "see der die das und", "der die das und oder", None]
    with pytest.warns(match="1 of 4 rows .* column 't' has only words .* 'der die"):
        vectorizer.transform([{"t": text} for text in new])


@pytest.mark.parametrize(
    ("texts", "kinds"),
    [
        ([f"city {number % 30}" for number in range(60)], {"category"}),
        (["see you at five then", "call me now or never"], {"word", "letters"}),
        (["word " * 200, "other " * 200], {"word"}),
        (["? ! ? !", "! ! ! ?"], {"letters"}),
    ],
)
def test_text_and_many_categories_are_sparse(texts, kinds):
    vectorizer = TableVectorizer()
    x = vectorizer.fit_transform([{"t": text} for text in texts])
    assert sparse.issparse(x) and x.dtype == np.float32
    assert {name.split()[1] for name in vectorizer.get_feature_names_out()} == kinds


@given(
    st.lists(
        st.fixed_dictionaries(
            {"x": st.none() | st.floats(-1e9, 1e9), "c": st.booleans(), "t": st.text("ab é\0")}
        ),
        min_size=1,
    )
)
def test_a_rebuilt_vectoriser_gives_the_training_matrix(rows):
    rows = [{"x": 1.5}, *rows]
    vectorizer = TableVectorizer()
    expected = sparse.csr_array(vectorizer.fit_transform(rows)).toarray()
    found = sparse.csr_array(TableVectorizer.rebuild(vectorizer.describe()).transform(rows))
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found.toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("stray", [1e15, -999_999])
def test_a_stray_value_changes_nothing_for_the_others(stray):
    rows = [{"age": age} for age in np.random.default_rng(0).normal(40, 10, 50)]
    clean = TableVectorizer().fit_transform(rows)
    vectorizer = TableVectorizer().fit([{"age": stray}, *rows])
    x = TableVectorizer.rebuild(vectorizer.describe()).transform([{"age": stray}, *rows])
    np.testing.assert_allclose(x[1:], clean, atol=1e-6)
    assert abs(clean).max() < x[0, 0] * np.sign(stray) < 10


def test_a_constant_column_has_no_effect():
    rows = [{"x": x, "n": 0.1, "c": "same"} for x in (1, 5, 7)]
    vectorizer = TableVectorizer().fit(rows)
    changed = [row | {"n": 1e6, "c": "other"} for row in rows]
    assert vectorizer.transform(changed).tolist() == vectorizer.transform(rows).tolist()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"y": 1}], "No row has the column 'x'"),
        ([{"x": 1}, {"x": "2"}], r"X\[1\] has '2'"),
        ([{"x": float("inf")}], r"X\[0\] has inf"),
        ([[1]], "list of rows"),
        ({"x": [1]}, "list of rows"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(ValueError, match=message):
        TableVectorizer().fit([{"x": 1}, {"x": 2}]).transform(rows)
