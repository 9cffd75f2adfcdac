"""The one training loop."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from tann_pyg.estimators.base.early_stopping import EarlyStopping
from tann_pyg.estimators.base.ensemble import Ensemble
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.seeding import unwatched

_FEWEST_STEPS = 600  # which small data sets get through more epochs
_MOST_EPOCHS = 150
_PATIENCE = 4
_PATIENCE_STEPS = 120
_WARM_UP_STEPS = 20
_COOLING = 0.35  # of all epochs
_STEPS_UNREAD = 64  # reading a loss waits for the device
_JOINED = 0.3  # of the cooling epochs, in which the validation samples are trained on


@dataclass
class Trainer:
    """Trains at a constant rate while the validation loss falls, then cools down to zero.

    A constant rate lets training stop at any epoch. The validation samples choose that epoch and
    the members' weights, and join the training samples for the last of the cooling.
    """

    samples: Any
    objective: Objective
    batch_size: int
    learning_rate: float
    verbose: bool
    rng: np.random.Generator
    patience: int = _PATIENCE
    """The fewest epochs without a better validation loss that end the constant rate."""
    history: list[dict[str, float]] = field(default_factory=list)
    """Each epoch's ``loss`` and, while there is one, its ``validation_loss``."""
    losses: Tensor = field(init=False)
    """Those of the samples on which the members were last weighed."""

    def enough_epochs(self, train: Array, usual: int) -> int:
        """The ``usual`` number, or more if that would make few steps."""
        return min(max(usual, _FEWEST_STEPS // self._num_batches(train)), _MOST_EPOCHS)

    def run(
        self, model: Ensemble, train: Array, held: Array, epochs: int, join: bool = True
    ) -> int:
        """Train for at most ``epochs``, and return how many of them the weights have had."""
        everything = np.sort(np.concatenate([train, held]))
        constant = math.floor(epochs * (1 - _COOLING))
        stopping = EarlyStopping(max(self.patience, _PATIENCE_STEPS // self._num_batches(train)))
        with self._start(model, epochs) as bar:
            for epoch in range(1, constant + 1):
                self._train(model, train, 1.0, 1.0, bar)
                if len(held) and stopping.should_stop(
                    epoch, self._validate(model, held, bar), model
                ):
                    break
            cooling = epochs - constant
            if stopping.epoch:
                stopping.restore(model)
                cooling = math.ceil(cooling * stopping.epoch / constant)
                bar.total = epoch + cooling
            for left in range(cooling, 0, -1):
                joined = join and left <= math.ceil(cooling * _JOINED)
                indices = everything if joined else train
                self._train(model, indices, left / cooling, (left - 1) / cooling, bar)
                if len(held) and not joined:
                    self._validate(model, held, bar)
            bar.n = bar.total
        if not len(held) or (join and not constant):
            self.calibrate(model, everything)
        return (stopping.epoch or constant) + cooling

    def cool(self, model: Ensemble, indices: Array, epochs: int) -> None:
        """Train on, from the peak rate down to zero."""
        with self._start(model, epochs) as bar:
            for left in range(epochs, 0, -1):
                self._train(model, indices, left / epochs, (left - 1) / epochs, bar)
            bar.n = bar.total

    def calibrate(self, model: Ensemble, indices: Array) -> Tensor:
        """Weigh the members on these samples, and return their losses under those weights."""
        outputs = model.member_outputs(self.samples, indices)
        model.blend.copy_(self.objective.best_blend(outputs, indices))
        self.losses = self.objective.losses(model.blended(outputs), indices)
        return self.losses

    def _start(self, model: Ensemble, epochs: int) -> tqdm:
        model.prior.copy_(self.objective.prior)
        self._optimizers = model.optimizers(
            self.samples, self.objective, self.learning_rate, self.batch_size
        )
        self._groups = [(g, g["lr"]) for each in self._optimizers for g in each.param_groups]
        self._steps = 0
        return tqdm(
            total=epochs,
            desc="Training",
            disable=not self.verbose,
            mininterval=0.2 if sys.stderr.isatty() else 5,  # few lines in a log
            bar_format="{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]",
        )

    @unwatched()
    def _train(self, model: Ensemble, indices: Array, first: float, last: float, bar: tqdm) -> None:
        """One epoch, in which the rates' factor goes from ``first`` to ``last``."""
        model.train().start_epoch(self.samples, self.rng)
        batches = np.array_split(self.rng.permutation(indices), self._num_batches(indices))
        factors = np.linspace(first, last, len(batches) + 1).tolist()
        total, unread = 0.0, list[Tensor]()
        for step, (prepared, batch) in enumerate(model.prepared(self.samples, batches)):
            loss = model.losses(prepared, batch, self.objective)
            unread.append(loss.detach())
            loss.sum().backward()
            self._steps += 1
            for group, peak in self._groups:
                group["lr"] = peak * min(factors[step], self._steps / _WARM_UP_STEPS)
            for optimizer in self._optimizers:
                optimizer.step()
                optimizer.zero_grad()
            bar.update(min(1 / len(batches), bar.total - bar.n))
            if len(unread) == _STEPS_UNREAD or step + 1 == len(batches):
                for losses in torch.stack(unread).cpu():
                    total += losses.mean().item() / len(batches)
                    self._check(total)
                unread.clear()
        model.eval()
        self.history.append({"loss": total})

    def _check(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise ValueError(
                f"The loss became {loss} in epoch {len(self.history) + 1}. Lower "
                "learning_rate or, if you chose a sum over very many paths, leave aggr='auto'."
            )

    def _validate(self, model: Ensemble, held: Array, bar: tqdm) -> Tensor:
        losses = self.calibrate(model, held)
        self.history[-1]["validation_loss"] = losses.mean().item()
        bar.set_postfix_str(f"validation loss {losses.mean():.3f}", refresh=False)
        return losses

    def _num_batches(self, indices: Array) -> int:
        # Batch norm needs two samples in every batch.
        return max(min(math.ceil(len(indices) / self.batch_size), len(indices) // 2), 1)
