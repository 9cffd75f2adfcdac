"""Classification of whole trees."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d, compute_sample_weight
from torch import Tensor, nn

from tann_pyg.data.arrays import Array
from tann_pyg.estimators.base import NeuroTreeEstimator, Trees, normalized
from tann_pyg.estimators.objective import Objective
from tann_pyg.nn import Cell

_LABEL_SMOOTHING = 0.1


class NeuroTreeClassifier(ClassifierMixin, NeuroTreeEstimator):
    """Predicts a label for each neurotree.

    Args:
        class_weight: ``"balanced"``, or a weight for each label. The other arguments are those
            of ``NeuroTreeEstimator``.

    Attributes:
        classes_: The labels, sorted, as the columns of ``predict_proba`` are.
    """

    classes_: Array

    # scikit-learn reads the parameters off this signature, so it names them all.
    def __init__(
        self,
        hidden_channels: int = 128,
        cell: str | Cell = "auto",
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        aggr: Any = "position",
        pool: str | Sequence[str] = ("root", "max", "mean"),
        detectors: int | None = None,
        num_layers: int = 1,
        direction: str = "up",
        encoders: Mapping[str, nn.Module] | None = None,
        bag: bool = True,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 4e-3,
        validation_fraction: float = 0.1,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = True,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in NeuroTreeEstimator._get_param_names()})
        self.class_weight = class_weight

    def predict(self, X: Trees) -> Array:
        """The most probable label of each tree."""
        best = self._outputs(X).argmax(dim=1).numpy()
        return self.classes_[best]

    def predict_proba(self, X: Trees) -> Array:
        """``[trees, classes]``, calibrated on the validation samples."""
        return self._outputs(X).softmax(dim=1).numpy()

    def _objective(self, y: Any, weights: Array) -> tuple[Objective, dict[str, Any]]:
        y = column_or_1d(y)
        if y.dtype == object and any(label is None or label != label for label in y):
            raise ValueError("y holds None or NaN. Every tree needs a label.")
        classes, codes = np.unique(y, return_inverse=True)
        if y.dtype.kind == "f" and (classes % 1 != 0).any():
            raise ValueError("y holds fractions or NaN, not labels. Use NeuroTreeRegressor.")
        if len(classes) < 2:
            raise ValueError(f"y has one class only, {classes.tolist()[0]!r}; fit needs two.")
        share = normalized(weights * compute_sample_weight(self.class_weight, y))
        targets = torch.from_numpy(codes)
        frequency = (targets.bincount(share) / len(y)).clamp(min=1e-6)

        def loss(logits: Tensor, targets: Tensor, training: bool) -> Tensor:
            log_p = logits.log_softmax(dim=1)
            losses = F.nll_loss(log_p, targets, reduction="none")
            # Smoothing towards the prior, not towards even odds, leaves rare classes rare.
            return losses.lerp(-log_p @ frequency, _LABEL_SMOOTHING) if training else losses

        step = min(2 * len(classes), 20)  # the loss curves less where more classes share the odds
        objective = Objective(targets, share, frequency.log(), loss, codes, step, head="cosine")
        return objective, {"classes_": classes}

    def _describe_targets(self) -> dict[str, Any]:
        return {"classes": self.classes_.tolist(), "dtype": self.classes_.dtype.str}

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        self.classes_ = np.array(saved["classes"], dtype=saved["dtype"])
