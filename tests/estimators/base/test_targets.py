import numpy as np
import pytest
import sklearn

from tann_pyg import NeuroNode, NeuroTreeClassifier, NeuroTreeRegressor
from tann_pyg.io import read_table

TREES = [NeuroNode(float(number)).to_tree() for number in range(4)]


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (NeuroTreeClassifier, ["a", "b", np.nan, "a"]),
        (NeuroTreeClassifier, np.ma.masked_equal([0, 1, 9, 0], 9)),
        (NeuroTreeRegressor, np.array([1, 2, "NaT", 3], "timedelta64[s]")),
        (NeuroTreeRegressor, [[1, 2], [3, 4], [5, None], [7, 8]]),
    ],
)
def test_a_missing_target_is_refused(kind, y):
    with pytest.raises(ValueError, match=r"missing .* for 1 of 4 samples, first for sample 2"):
        kind().fit(TREES, y)


def test_several_labels_for_a_sample_are_named():
    with pytest.raises(ValueError, match="several labels for a sample"):
        NeuroTreeClassifier().fit(TREES, [["a"], ["a", "b"]] * 2)


def test_equal_numbers_are_one_class(tmp_path):
    model = NeuroTreeClassifier(4, epochs=1, verbose=False)
    assert model.fit(TREES, np.array([1, 1.0, 0, 0.0], object)).classes_.tolist() == [0, 1]
    (path := tmp_path / "t.csv").write_text("x,kind\n7,1.0\n2,1\n9,01\n4,2.0\n1,2.1\n3,2.10\n")
    with pytest.warns(UserWarning, match="are one number"):
        assert read_table(path, "kind").labels == ["1", "1", "01", "2.0", "2.1", "2.10"]


def test_targets_are_scaled_whatever_scikit_learns_output_is_set_to():
    with sklearn.config_context(transform_output="pandas"):
        model = NeuroTreeRegressor(4, epochs=1, verbose=False).fit(TREES, [1.0, 3.0, 1.0, 3.0])
    assert (model.target_mean_, model.target_scale_) == (2, 1)
