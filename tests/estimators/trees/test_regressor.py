import numpy as np
import pytest
from sklearn.base import is_regressor

from tann_pyg import NeuroNode, NeuroTreeRegressor


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e3, 1e12)])
def test_payloads_and_targets_may_have_any_scale(quick, differences, scale, shift):
    trees, y = differences(300)
    y = np.array(y) * scale + shift
    model = quick(NeuroTreeRegressor, epochs=25).fit(trees[:200], y[:200])
    assert is_regressor(model)
    assert model.score(trees[200:], y[200:]) > 0.9


def test_predictions_have_the_shape_of_the_targets(quick, programs):
    trees, labels = programs(60)
    y = np.array([[100.0 * (label == "if"), 7] for label in labels])
    predicted = quick(NeuroTreeRegressor, epochs=30).fit(trees, y).predict(trees)
    np.testing.assert_allclose(predicted[:, 0], y[:, 0], atol=20)
    np.testing.assert_allclose(predicted[:, 1], 7)
    assert quick(NeuroTreeRegressor, epochs=1).fit(trees, y[:, :1]).predict(trees).shape == (60, 1)
    assert quick(NeuroTreeRegressor, epochs=1).fit(trees, y[:, 0]).predict(trees).shape == (60,)


def test_a_missing_target_is_refused(quick, programs):
    with pytest.raises(ValueError, match="NaN"):
        quick(NeuroTreeRegressor).fit(programs(2)[0], [1, np.nan])


def test_a_trees_own_target_may_be_a_vector_or_a_time_stamp(quick):
    for y in (lambda n: np.array([n, -n]), lambda n: 1.7e9 + n):
        trees = [NeuroNode(n / 2).to_tree(y=y(n)) for n in range(8)]
        model = quick(NeuroTreeRegressor, epochs=1).fit(trees)
        np.testing.assert_allclose(model.target_mean_, y(3.5), rtol=1e-12)
