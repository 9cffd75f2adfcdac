"""Classification and regression: from ``y`` to an objective, and from outputs back."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, column_or_1d, compute_sample_weight
from torch import Tensor

from tann_pyg.data.targets import is_missing
from tann_pyg.estimators.base.estimator import NetworkEstimator
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.transfers import moved


class Classification(ClassifierMixin, NetworkEstimator):
    """Predicts a label.

    Attributes:
        classes_: The labels, sorted, as the columns of ``predict_proba`` are.
    """

    classes_: Array
    class_weight: Any

    def predict(self, X: Any) -> Array:
        """The most probable label of each sample."""
        return self._predictions(self._outputs(X))

    def predict_proba(self, X: Any) -> Array:
        """``[samples, classes]``, calibrated on the validation samples."""
        return self._outputs(X).softmax(dim=1).numpy()

    def _predictions(self, outputs: Tensor) -> Array:
        return self.classes_[outputs.argmax(dim=1).numpy()]

    def _slopes(self, outputs: Tensor, target: Any) -> tuple[Tensor, list[Any]]:
        """Of a label's log odds: by default the predicted one's."""
        classes, codes = self.classes_.tolist(), outputs.argmax(dim=1)
        if target is not None:
            if target not in classes:
                raise ValueError(f"target={target!r:.40} is none of the classes {classes!r:.200}.")
            codes.fill_(classes.index(target))
        chosen = F.one_hot(codes, len(classes))
        rivals = outputs.masked_fill(chosen.bool(), -torch.inf).softmax(dim=1)
        return chosen - rivals, [classes[code] for code in codes.tolist()]

    def _objective(self, y: Any, weights: Array) -> tuple[Objective, dict[str, Any]]:
        check_targets(y)
        y = column_or_1d(y, warn=True)
        if y.dtype.kind not in "biufOTU":
            raise ValueError(f"Labels must be strings or integers, not {y.dtype}.")
        if y.dtype == object and not all(isinstance(label, str) for label in y):
            if not all(isinstance(label, Real | np.bool_) for label in y):
                kinds = ", ".join(sorted({type(label).__name__ for label in y}))
                raise ValueError(
                    f"Unknown label type: y holds {kinds}. Each sample needs one label, and they "
                    "must be all strings or all integers."
                )
            y = np.array(y.tolist())
        classes, codes = np.unique(y, return_inverse=True)
        if y.dtype.kind == "f" and not (np.isfinite(classes) & (classes == classes.round())).all():
            raise ValueError("y holds continuous values, not labels. Use a regressor.")
        if len(classes) < 2:
            raise ValueError(f"y has one class only, {classes.tolist()[0]!r}; fit needs two.")
        share = _normalized(weights * compute_sample_weight(self.class_weight, y))
        targets = torch.from_numpy(codes)
        frequency = (targets.bincount(share) / len(y)).clamp(min=1e-6)

        def loss(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
            log_p = logits.log_softmax(dim=1)
            losses = F.nll_loss(log_p, targets, reduction="none")
            if not smoothing:
                return losses
            # Smoothing towards the prior, not towards even odds, leaves rare classes rare.
            return losses.lerp(-log_p @ moved(frequency, logits.device), smoothing)

        step = min(2 * len(classes), 20)  # the loss curves less where more classes share the odds
        objective = Objective(targets, share, frequency.log(), loss, codes, step, head="cosine")
        return objective, {"classes_": classes}

    def describe(self) -> dict[str, Any]:
        saved, dtype = super().describe(), self.classes_.dtype
        code = dtype.str if dtype.kind != "T" else "O"
        return saved | {"targets": {"classes": self.classes_.tolist(), "dtype": code}}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        classes = np.array(saved["targets"]["classes"], dtype=saved["targets"]["dtype"])
        return super().rebuild(saved)._adopt(classes_=classes)


class Regression(RegressorMixin, NetworkEstimator):
    """Predicts a number or a vector, of any scale.

    Attributes:
        target_mean_: The targets' mean, in the shape of one target.
        target_scale_: Their standard deviation.
    """

    target_mean_: Array
    target_scale_: Array

    def predict(self, X: Any) -> Array:
        """A target for each sample, in the shape and scale that ``fit`` was given."""
        return self._predictions(self._outputs(X))

    def _predictions(self, outputs: Tensor) -> Array:
        standardised = outputs.numpy().reshape(-1, *self.target_mean_.shape)
        return standardised * self.target_scale_ + self.target_mean_

    def _slopes(self, outputs: Tensor, target: Any) -> tuple[Tensor, list[Any]]:
        """Of one entry of the prediction, in its own units: by default the sum of all."""
        slopes = torch.tensor(self.target_scale_.ravel())
        if target is not None:
            if not isinstance(target, Integral) or not 0 <= int(target) < len(slopes):
                raise ValueError(
                    f"target must be an index into the prediction, from 0 to {len(slopes) - 1}, "
                    f"not {target!r:.40}."
                )
            slopes *= torch.arange(len(slopes)) == target
        return slopes.expand_as(outputs), [target] * len(outputs)

    def _objective(self, y: Any, weights: Array) -> tuple[Objective, dict[str, Any]]:
        check_targets(y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        share, columns = _normalized(weights), y.reshape(len(y), -1)
        scaler = StandardScaler().fit(columns, sample_weight=weights)
        targets = torch.tensor((columns - scaler.mean_) / scaler.scale_, dtype=share.dtype)
        prior, strata = torch.zeros(targets.size(1)), np.zeros(len(y), dtype=np.int64)
        return Objective(
            targets, share, prior, _squared_error, strata, stable_step=0.5, head="linear"
        ), {
            "target_mean_": scaler.mean_.reshape(y.shape[1:]),
            "target_scale_": np.sqrt(scaler.var_).reshape(y.shape[1:]),
        }

    def describe(self) -> dict[str, Any]:
        saved, mean, scale = super().describe(), self.target_mean_, self.target_scale_
        return saved | {"targets": {"mean": mean.tolist(), "scale": scale.tolist()}}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        mean, scale = (np.array(saved["targets"][name]) for name in ("mean", "scale"))
        return super().rebuild(saved)._adopt(target_mean_=mean, target_scale_=scale)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def check_targets(y: Any) -> None:
    """Refuse missing targets, before NumPy makes text of a NaN or a number of a NaT."""
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if not values.ndim:
        return  # scikit-learn names what this is
    is_mixed = values.dtype.kind in "OT"
    marks = list(map(is_missing, values.flat)) if is_mixed else values != values
    lacking = np.reshape(marks, values.shape).astype(bool)
    if len(rows := np.unique((lacking | np.ma.getmask(y)).nonzero()[0])):
        raise ValueError(
            f"y is missing (None, NaN, NaT or NA) for {len(rows)} of {len(values)} samples, first "
            f"for sample {rows[0]}. Leave those samples out."
        )
    if is_mixed and any(
        isinstance(each, list | tuple | set) or getattr(each, "ndim", 0) for each in values.flat
    ):
        raise ValueError(
            "y holds several labels for a sample, or rows of different lengths. A classifier takes "
            "one label a sample, so fit one for each label; a regressor takes rows of one length."
        )


def _squared_error(outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    return (outputs - targets).square().sum(dim=1)


def _normalized(weights: Array) -> Tensor:
    """Sample weights with a mean of 1."""
    if weights.ndim != 1 or (weights < 0).any() or not weights.any():
        raise ValueError("Weights must be one number per sample, none negative and not all zero.")
    return torch.tensor(weights / weights.mean(), dtype=torch.get_default_dtype())
