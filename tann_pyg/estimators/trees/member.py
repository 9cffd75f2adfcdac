"""What the ensemble on trees needs of each of its members."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor
from torch.optim import AdamW, Optimizer

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.checks.constant_inputs import Constants
from tann_pyg.utils.arrays import Array

_WEIGHT_DECAY = 0.3
_DECAY_STEPS = 130  # a longer epoch gets the decay of one this long


class TrainingSet(NamedTuple):
    """What members are built from."""

    trees: NeuroTreeDataset
    objective: Objective
    groups: Array
    """Equal for the copies of a tree."""
    held: Array
    """The validation samples."""
    constants: Constants
    rng: np.random.Generator


class Member:
    """One model of the ensemble. Its outputs are added to the prior.

    The defaults suit a model that is solved before the training loop and stays on the host: it
    encodes trees as their outputs. A model that the loop trains is an ``nn.Module`` too.
    """

    key: ClassVar[str]
    """Its name in files and state dicts."""
    names: ClassVar[tuple[str, ...]]
    """Users know each of its outputs by one of these, and each gets a weight of its own."""
    stops_early: ClassVar[bool] = True
    """Whether training may end once the ensemble's validation loss stalls."""

    @classmethod
    def for_trees(cls, data: TrainingSet) -> tuple[Self, Any] | None:
        """A new member and the training trees' encoding, or ``None`` if it has nothing to read.

        No tree's encoding may rest on its own target.
        """
        raise NotImplementedError

    def encode(self, batch: NeuroTree) -> Any:
        """All that can be computed of new trees without the weights that the loop trains."""
        raise NotImplementedError

    def prepare(self, batch: NeuroTree, encoded: Any, indices: Array) -> Any:
        """What ``forward`` takes for a batch, which holds these of the ``encoded`` trees."""
        return encoded[indices]

    def forward(self, prepared: Any) -> Tensor:
        """``[len(names), B, out_channels]``."""
        return prepared[None]

    def further_loss(self, prepared: Any, weights: Tensor) -> Tensor | float:
        """After ``forward`` in training, any loss beside the targets'. Each tree has a weight."""
        return 0.0

    def optimizers(
        self, encoded: Any, objective: Objective, rate: float, batch_size: int
    ) -> list[Optimizer]:
        """New optimizers, with their peak rates."""
        return []

    def can_be_weighed(self, data: TrainingSet) -> bool:
        """Whether the validation samples are enough to show what this member is worth."""
        return True

    def scores(self, batch: NeuroTree, directions: Tensor) -> Array:
        """``[N]``, what each node does for the outputs times ``directions`` of their shape."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Tensors and plain values for ``rebuild``. The ensemble saves a module's state dict."""
        raise NotImplementedError

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        """The member that ``describe`` described."""
        raise NotImplementedError


def adamw(parameters: Any, objective: Objective, rate: float, batch_size: int) -> AdamW:
    """The optimizer for a member's dense weights."""
    decay = _WEIGHT_DECAY * min(1, _DECAY_STEPS * batch_size / len(objective.targets))
    return AdamW(parameters, rate, weight_decay=decay, fused=True)
