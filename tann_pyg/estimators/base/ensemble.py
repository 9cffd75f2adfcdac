"""What the training loop needs of a network."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.prefetching import prefetched
from tann_pyg.utils.arrays import Array


class Model(nn.Module):
    """One or more paths, each trained on the targets by itself, as an ensemble's members are.

    ``forward(prepare(samples, indices), indices)`` gives ``[paths, B, out_channels]``. The result
    is ``prior + blend @ paths``, so where no path helps, the prior is left. Samples stay on the
    host, and all results but those of ``forward`` and ``losses`` go back there.
    """

    prior: Tensor
    blend: Tensor

    def __init__(self, num_paths: int, out_channels: int) -> None:
        super().__init__()
        self.register_buffer("prior", torch.zeros(out_channels))
        self.register_buffer("blend", torch.ones(num_paths))

    @property
    def device(self) -> torch.device:
        return self.prior.device

    def on_cpu(self) -> Self:
        """The network itself if it lies on the CPU, and else a copy that does."""
        return self if self.prior.is_cpu else copy.deepcopy(self).cpu()

    def prepare(self, samples: Any, indices: Array) -> Any:
        """The host's share of a pass. It may run ahead, so it draws no random numbers."""
        return samples

    def prepared(self, samples: Any, batches: Iterable[Array]) -> Iterator[tuple[Any, Array]]:
        """Each batch's ``prepare``, with its indices."""
        return prefetched(lambda each: (self.prepare(samples, each), each), batches, self.device)

    @torch.no_grad()
    def paths(self, samples: Any, indices: Array) -> Tensor:
        """``forward`` in evaluation mode, on any number of samples."""
        self.eval()
        parts = self.prepared(samples, self.parts(samples, indices))
        return torch.cat([self(*part) for part in parts], dim=1).cpu()

    def losses(self, prepared: Any, indices: Array, objective: Objective) -> Tensor:
        """``[paths]``, what a training step lowers."""
        return objective.path_losses(self(prepared, indices), indices)

    def blended(self, paths: Tensor) -> Tensor:
        """What the paths together add to the prior."""
        return torch.tensordot(self.blend.to(paths), paths, dims=1)

    def result(self, paths: Tensor) -> Tensor:
        """``[B, out_channels]``, the prior and the blended paths."""
        return self.prior.cpu() + self.blended(paths.cpu())

    def predict(self, samples: Any) -> Tensor:
        """``[B, out_channels]``."""
        return self.result(self.paths(samples, np.arange(samples.size)))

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
