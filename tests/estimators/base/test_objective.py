import numpy as np
import torch

from tann_pyg.estimators.base.objective import Objective


def test_a_member_that_knows_the_targets_outweighs_one_of_noise():
    def loss(outputs, targets, smoothing):
        return (outputs - targets).square().sum(dim=1)

    targets, noise = torch.randn(2, 400, 1, generator=torch.Generator().manual_seed(0))
    ones = torch.ones(400)
    objective = Objective(targets, ones, torch.zeros(1), loss, np.zeros(400), 0.5, "linear")
    weights = objective.best_blend(torch.stack([2 * targets, noise]), np.arange(400))
    torch.testing.assert_close(weights, torch.tensor([0.5, 0.0]), atol=0.02, rtol=0)
