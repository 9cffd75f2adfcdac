"""When to stop training."""

import copy
from typing import Any

import torch
from torch import Tensor, nn


def is_clearly_lower(losses: Tensor, others: Tensor) -> bool:
    """Whether the mean of these samples' ``losses`` is lower by more than one standard error."""
    gains = others - losses
    return bool(gains.mean() > gains.std() / len(gains) ** 0.5)


class EarlyStopping:
    """Keeps the latest weights whose validation loss is within one standard error of the best.

    The best epoch on a few samples is mostly luck, and usually too early. This rule goes back only
    on evidence, so it trains on for small validation sets and is strict for large ones.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.epoch = 0
        """The epoch whose weights are kept."""
        self._state: dict[str, Any] = {}
        self._best: Tensor | None = None
        self._best_epoch = 0

    def should_stop(self, epoch: int, losses: Tensor, model: nn.Module) -> bool:
        """Record an epoch's loss on each validation sample."""
        if self._best is None or losses.mean() < self._best.mean():
            self._best, self._best_epoch = losses, epoch
        if losses.isfinite().all() and not is_clearly_lower(self._best, losses):
            self.epoch = epoch
            self._keep(model.state_dict())
        return epoch - self._best_epoch >= self.patience

    def _keep(self, state: dict[str, Any]) -> None:
        """Into the tensors of the last copy, since fresh memory costs many times the copying."""
        reused = {
            id(value): kept.copy_(value)
            for name, value in state.items()
            if isinstance(kept := self._state.get(name), Tensor)
            and (kept.shape, kept.layout) == (value.shape, torch.strided)
        }
        self._state = copy.deepcopy(state, reused)

    def restore(self, model: nn.Module) -> None:
        """Put the kept weights back."""
        model.load_state_dict(self._state)
