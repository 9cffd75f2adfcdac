import numpy as np
import pytest
import torch
from threadpoolctl import ThreadpoolController

from tann_pyg.estimators.base.objective import Objective


def test_blending_holds_openblas_to_one_thread_and_gives_the_others_back():
    openblas, seen = ThreadpoolController().select(internal_api="openblas"), set()
    if not openblas.info():
        pytest.skip("SciPy has another BLAS here.")

    def threads():
        return {library["num_threads"] for library in openblas.info()}

    def loss(outputs, targets, smoothing):
        seen.update(threads())
        return (outputs - targets).square().sum(dim=1)

    targets = torch.ones(3, 1)
    objective = Objective(targets, torch.ones(3), torch.zeros(1), loss, np.zeros(3), 0.5, "linear")
    with openblas.limit(limits=2):
        blend = objective.best_blend(2 * targets[None], np.arange(3))
        assert (seen, threads()) == ({1}, {2})
    # The least of 3 (2b - 1)^2 + (b - 1)^2.
    assert blend.item() == pytest.approx(7 / 13, abs=1e-3)
