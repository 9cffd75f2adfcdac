import numpy as np
import scipy.sparse

from tann_pyg.estimators.tries.feature_weighting import relevance, reweight


def test_a_feature_counts_more_the_more_surely_it_marks_a_class():
    codes = np.array([0] * 10 + [1] * 30)
    once, everywhere, evenly = np.arange(40) == 0, np.ones(40), np.arange(40) % 2
    x = scipy.sparse.csr_array(np.c_[codes == 0, once, everywhere, evenly])
    marker, rare, *useless = relevance(x, codes, 2)
    assert marker > rare > max(useless) and min(useless) > 0
    np.testing.assert_allclose(*useless)


def test_reweighting_keeps_signs_lengths_and_measurements():
    x = scipy.sparse.csr_array([[9.0, -16, 3], [0, 0, -4], [0, 5, 0]])
    actual = reweight(x, np.array([2, 1, 7]), np.array([False, False, True])).toarray()
    assert (np.sign(actual) == np.sign(x.toarray())).all()
    np.testing.assert_allclose(actual[:, 2], [3, -4, 0])
    np.testing.assert_allclose(np.hypot(*actual[:, :2].T), [np.hypot(9, 16), 0, 5])
    assert abs(actual[0, 0]) > abs(actual[0, 1])  # the weight outdoes the repeats
