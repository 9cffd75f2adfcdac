import numpy as np
import pytest
import scipy.sparse

from tann_pyg.estimators.tries.defaults import scarcity


def test_scarcity_takes_a_rare_class_and_features_that_do_not_repeat_each_other():
    unrelated = np.tile([[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]], (25, 1))
    rare = np.array([0] * 99 + [1])
    assert scarcity(unrelated, np.arange(100) % 2) == scarcity(unrelated, 0 * rare) == 0
    for x in (unrelated, unrelated[:, :1], scipy.sparse.csr_array(unrelated)):
        assert 0 < scarcity(x, np.arange(100) // 80) < scarcity(x, rare) <= 1
    assert scarcity(np.c_[unrelated, -3 * unrelated], rare) == pytest.approx(0)
