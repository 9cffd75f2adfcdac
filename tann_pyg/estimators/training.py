"""The one training loop."""

import math
import sys
from typing import NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from tann_pyg.data.arrays import Array
from tann_pyg.estimators.network import Network, Samples
from tann_pyg.estimators.objective import Objective
from tann_pyg.estimators.stopping import EarlyStopping, hold_out

_EPOCHS = 14  # the default limit, which small data sets raise to get their share of steps
_FEWEST_STEPS = 600
_MOST_EPOCHS = 150
_PATIENCE = 4
_PATIENCE_STEPS = 120
_WARM_UP_STEPS = 20
_COOLING = 0.35  # of all epochs
_JOINED = 0.3  # of the cooling epochs, in which the validation samples are trained on
_EMBEDDING_RATE = 3  # times the others', since a row is met in few steps
_WEIGHT_DECAY = 0.3
_DECAY_STEPS = 130  # a longer epoch gets the decay of one this long


class Settings(NamedTuple):
    """The estimators' parameters that concern training."""

    epochs: int | None
    batch_size: int | None
    learning_rate: float
    validation_fraction: float
    verbose: bool


class Trainer:
    """Trains at a constant rate while the validation loss falls, then cools down to zero.

    A constant rate lets training stop at any epoch. The validation samples choose that epoch and
    the blend, and join the training samples for the last of the cooling.
    """

    def __init__(
        self,
        network: Network,
        samples: Samples,
        objective: Objective,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.samples, self.objective = network, samples, objective
        self.settings, self.rng = settings, rng
        self.batch_size = settings.batch_size or min(max(len(samples.trees) // 16, 16), 64)
        self.history: list[dict[str, float]] = []
        self.steps = 0
        self.optimizers = self._make_optimizers()

    def run(self) -> list[dict[str, float]]:
        """Train, and return each epoch's ``loss`` and, while there is one, ``validation_loss``."""
        network, everything = self.network, np.arange(len(self.samples.trees))
        network.prior.copy_(self.objective.prior)
        train, held = hold_out(self.objective.strata, self.settings.validation_fraction, self.rng)
        steps = self._num_batches(train)
        epochs = self.settings.epochs or min(max(_EPOCHS, _FEWEST_STEPS // steps), _MOST_EPOCHS)
        constant = math.floor(epochs * (1 - _COOLING))
        if not constant:
            train, held = everything, held[:0]
        stopping = EarlyStopping(max(_PATIENCE, _PATIENCE_STEPS // steps))

        with tqdm(total=epochs, desc="Training", unit="epoch", **self._bar_options()) as bar:
            for epoch in range(1, constant + 1):
                self._train(train, 1.0, 1.0, bar)
                if len(held) and stopping.should_stop(epoch, self._validate(held, bar), network):
                    break
            cooling = epochs - constant
            if len(held):
                stopping.restore(network)
                cooling = math.ceil(cooling * stopping.epoch / constant)
                bar.total = len(self.history) + cooling
            for left in range(cooling, 0, -1):
                joined = left <= math.ceil(cooling * _JOINED)
                self._train(
                    everything if joined else train, left / cooling, (left - 1) / cooling, bar
                )
                if len(held) and not joined:
                    self._validate(held, bar)
            bar.n = bar.total
        if not len(held):
            self._blend(everything)
        network.eval().zero_grad()
        return self.history

    def _train(self, indices: Array, first: float, last: float, bar: tqdm) -> None:
        """One epoch, in which the rates' factor goes from ``first`` to ``last``."""
        self.network.train()
        batches = np.array_split(self.rng.permutation(indices), self._num_batches(indices))
        total = 0.0
        for batch, factor in zip(batches, np.linspace(first, last, len(batches) + 1), strict=False):
            paths = self.network(self.samples, batch)
            loss = torch.stack([self.objective.losses(out, batch, True).mean() for out in paths])
            total += loss.mean().item() / len(batches)
            if not math.isfinite(total):
                raise ValueError(
                    f"The loss became {total} in epoch {len(self.history) + 1}. Lower "
                    "learning_rate or, for DAGs with very many paths, choose aggr='mean'."
                )
            self.network.zero_grad()
            loss.sum().backward()
            self.steps += 1
            for optimizer in self.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = group["peak"] * min(float(factor), self.steps / _WARM_UP_STEPS)
                optimizer.step()
            bar.update(min(1 / len(batches), bar.total - bar.n))
        self.history.append({"loss": total})

    def _validate(self, held: Array, bar: tqdm) -> torch.Tensor:
        losses = self._blend(held)
        self.history[-1]["validation_loss"] = losses.mean().item()
        bar.set_postfix_str(f"validation loss {losses.mean():.3f}", refresh=False)
        return losses

    def _blend(self, indices: Array) -> torch.Tensor:
        """Choose the blend on these samples, and return their losses under it."""
        paths = self.network.paths(self.samples, indices)
        self.network.blend.copy_(self.objective.best_blend(paths, indices))
        return self.objective.losses(torch.tensordot(self.network.blend, paths, dims=1), indices)

    def _num_batches(self, indices: Array) -> int:
        # Batch norm needs two samples in every batch.
        return min(math.ceil(len(indices) / self.batch_size), len(indices) // 2)

    def _make_optimizers(self) -> list[torch.optim.Optimizer]:
        network, rate = self.network, self.settings.learning_rate
        tables = [m.weight for m in network.aan.modules() if isinstance(m, torch.nn.Embedding)]
        special = {*tables, *([] if network.bag is None else [network.bag.table])}
        rest = [parameter for parameter in network.parameters() if parameter not in special]
        groups = [
            {"params": rest, "peak": rate},
            {"params": tables, "peak": rate * _EMBEDDING_RATE},
        ]
        decay = _WEIGHT_DECAY * min(1, _DECAY_STEPS * self.batch_size / len(self.samples.trees))
        optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        ]
        if network.bag is not None and self.samples.rows is not None:
            # Plain descent touches only a batch's rows, and does not inflate rare patterns.
            curvature = network.bag.curvature(self.samples.rows, self.batch_size)
            group = {"params": [network.bag.table], "peak": self.objective.stable_step / curvature}
            optimizers.append(torch.optim.SGD([group]))
        return optimizers

    def _bar_options(self) -> dict[str, object]:
        return {
            "disable": not self.settings.verbose,
            "mininterval": 0.2 if sys.stderr.isatty() else 5,  # few lines in a log
            "bar_format": "{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]",
        }
