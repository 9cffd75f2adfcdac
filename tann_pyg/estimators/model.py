"""What the training loop needs of a network."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.data.arrays import Array
from tann_pyg.estimators.objective import Objective


class Model(nn.Module):
    """One or more paths, each trained on the targets by itself, as an ensemble's members are.

    ``forward(samples, indices)`` gives ``[paths, B, out_channels]``. The result is
    ``prior + blend @ paths``, so where no path helps, the prior is left.
    """

    prior: Tensor
    blend: Tensor

    def __init__(self, num_paths: int, out_channels: int) -> None:
        super().__init__()
        self.register_buffer("prior", torch.zeros(out_channels))
        self.register_buffer("blend", torch.ones(num_paths))

    @torch.no_grad()
    def paths(self, samples: Any, indices: Array) -> Tensor:
        """``forward`` in evaluation mode, on any number of samples."""
        self.eval()
        return torch.cat([self(samples, part) for part in self.parts(samples, indices)], dim=1)

    def losses(self, samples: Any, indices: Array, objective: Objective) -> Tensor:
        """``[paths]``, what a training step lowers."""
        return objective.path_losses(self(samples, indices), indices)

    def blended(self, paths: Tensor) -> Tensor:
        """What the paths together add to the prior."""
        return torch.tensordot(self.blend.to(paths.dtype), paths, dims=1)

    def predict(self, samples: Any) -> Tensor:
        """``[B, out_channels]``."""
        return self.prior + self.blended(self.paths(samples, np.arange(samples.size)))

    def start_epoch(self, samples: Any, rng: np.random.Generator) -> None:
        """Draw whatever holds for one epoch."""

    def parts(self, samples: Any, indices: Array) -> Iterable[Array]:
        """Runs of ``indices`` that fit in memory."""
        raise NotImplementedError

    def optimizers(
        self, samples: Any, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        """New optimizers, with their peak rates."""
        raise NotImplementedError
