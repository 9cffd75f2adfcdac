import numpy as np
import scipy.sparse
import scipy.stats

from tann_pyg.estimators.weighting import relevance, reweight


def test_relevance_is_one_less_the_entropy_of_the_classes_that_have_a_feature():
    x = scipy.sparse.csr_array([[1, 1, 0], [1, 0, 0], [1, 0, 0], [2, 0, 0]])
    # The one sample of class 0 counts as 2, and each of class 1 as 2/3.
    counts = np.array([[2, 2], [2, 0], [0, 0]]) + 0.5
    expected = (1.1 - scipy.stats.entropy(counts, base=2, axis=1)) ** 0.8
    np.testing.assert_allclose(relevance(x, np.array([0, 1, 1, 1]), 2), expected)


def test_reweighting_keeps_signs_lengths_and_measurements():
    x = scipy.sparse.csr_array([[9.0, -16, 3], [0, 0, -4], [0, 5, 0]])
    stretch = np.hypot(9, 16) / np.hypot(6, 4)
    expected = [[6 * stretch, -4 * stretch, 3], [0, 0, -4], [0, 5, 0]]
    actual = reweight(x, np.array([2, 1, 7]), np.array([False, False, True]))
    np.testing.assert_allclose(actual.toarray(), expected)
