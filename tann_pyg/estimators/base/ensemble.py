"""The base class of every estimator's torch module: a weighted sum of named members."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.prefetching import prefetched
from tann_pyg.utils.arrays import Array


class Ensemble(nn.Module):
    """One or more named members, each trained on the targets by itself.

    ``forward(prepare(samples, indices), indices)`` gives ``[members, B, out_channels]``. The result
    is the prior plus the weighted sum of these, so where no member helps, the prior is left.
    Samples stay on the host, and all results but those of ``forward`` and ``losses`` go back there.
    """

    prior: Tensor
    blend: Tensor
    """The members' weights, in the order of ``names``."""

    def __init__(self, names: Sequence[str], out_channels: int) -> None:
        super().__init__()
        self.names = list(names)
        self.register_buffer("prior", torch.zeros(out_channels))
        self.register_buffer("blend", torch.ones(len(names)))

    @property
    def device(self) -> torch.device:
        return self.prior.device

    def on_cpu(self) -> Self:
        """The network itself if it lies on the CPU, and else a copy that does."""
        return self if self.prior.is_cpu else copy.deepcopy(self).cpu()

    def alone(self, name: str) -> Self:
        """A copy in which only this member counts."""
        if name not in self.names:
            raise ValueError(f"The model has no member {name!r}. Its members are {self.names}.")
        blend = self.blend.new_tensor([each == name for each in self.names])
        return copy.deepcopy(self, {id(self.blend): blend})

    def prepare(self, samples: Any, indices: Array) -> Any:
        """The host's share of a pass. It may run ahead, so it draws no random numbers."""
        return samples

    def prepared(self, samples: Any, batches: Iterable[Array]) -> Iterator[tuple[Any, Array]]:
        """Each batch's ``prepare``, with its indices."""
        return prefetched(lambda each: (self.prepare(samples, each), each), batches, self.device)

    @torch.no_grad()
    def member_outputs(self, samples: Any, indices: Array) -> Tensor:
        """``forward`` in evaluation mode, on any number of samples."""
        self.eval()
        parts = self.prepared(samples, self.parts(samples, indices))
        return torch.cat([self(*part) for part in parts], dim=1).cpu()

    def losses(self, prepared: Any, indices: Array, objective: Objective) -> Tensor:
        """``[members]``, what a training step lowers."""
        return objective.member_losses(self(prepared, indices), indices)

    def blended(self, outputs: Tensor) -> Tensor:
        """What the members together add to the prior."""
        return torch.tensordot(self.blend.to(outputs), outputs, dims=1)

    def result(self, outputs: Tensor) -> Tensor:
        """``[B, out_channels]``, the prior plus the members' weighted outputs."""
        return self.prior.cpu() + self.blended(outputs.cpu())

    def predict(self, samples: Any) -> Tensor:
        """``[B, out_channels]``."""
        return self.result(self.member_outputs(samples, np.arange(samples.size)))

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
