"""What a network is trained to achieve, and how an ensemble's members are weighted."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
import torch.nn.functional as F
from threadpoolctl import ThreadpoolController
from torch import Tensor

from tann_pyg.utils.arrays import Array
from tann_pyg.utils.transfers import upload

_BLEND_PULL = 1.0  # towards equal weights, in units of one sample's loss


class Objective(NamedTuple):
    """A task's targets and loss. They lie on the host, and a batch's follow its outputs."""

    targets: Tensor
    weights: Tensor
    """``[B]``, with a mean of 1."""
    prior: Tensor
    """``[out_channels]``, the best output for a tree of which nothing is known."""
    loss: Callable[[Tensor, Tensor, float], Tensor]
    """From outputs, targets and the label smoothing, to a loss for each sample."""
    strata: Array
    """Groups that a validation split keeps in proportion."""
    stable_step: float
    """A step size for gradient descent on a linear model whose inputs have a curvature of 1."""
    head: str
    """The name of the network's head."""
    smoothing: float = 0.1
    """In training; only labels have any."""

    def losses(self, outputs: Tensor, indices: Array, training: bool = False) -> Tensor:
        """The weighted loss of each sample, given what is added to the prior."""
        own = [self.weights[indices], self.targets[indices], self.prior]
        weights, targets, prior = upload(own, outputs.device)
        return weights * self.loss(prior + outputs, targets, self.smoothing * training)

    def member_losses(self, outputs: Tensor, indices: Array) -> Tensor:
        """Each member's mean loss in training."""
        losses = self.losses(outputs.flatten(0, 1), np.tile(indices, len(outputs)), True)
        return losses.view(len(outputs), -1).mean(dim=1)

    def residuals(self, indices: Array) -> Tensor:
        """``[B, out_channels]``, how far these targets lie from the prior's prediction."""
        targets = self.targets[indices]
        if targets.is_floating_point():
            return targets - self.prior
        return F.one_hot(targets, len(self.prior)) - self.prior.exp()

    def best_blend(self, outputs: Tensor, indices: Array) -> Tensor:
        """The positive weights of the members with the least loss on these samples.

        They also calibrate the result. A few samples move them little from equal weights.
        """
        even = np.full(len(outputs), 1 / len(outputs))

        def cost(weights: Array) -> tuple[float, Array]:
            blend = torch.tensor(weights, dtype=outputs.dtype, requires_grad=True)
            total = self.losses(torch.tensordot(blend, outputs, dims=1), indices).sum()
            total = total + _BLEND_PULL * (blend - torch.from_numpy(even)).square().sum()
            return total.item(), torch.autograd.grad(total, blend)[0].double().numpy()

        bounds = [(0.01, None)] * len(outputs)
        # Once woken, OpenBLAS's threads spin for 0.1 s on the cores that torch needs.
        with _openblas().limit(limits=1):
            best = scipy.optimize.minimize(cost, even, jac=True, bounds=bounds, tol=1e-4)
        return torch.tensor(best.x, dtype=outputs.dtype)


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
