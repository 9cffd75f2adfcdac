"""Regression on whole trees."""

from typing import Any

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array
from torch import Tensor

from tann_pyg.data.arrays import Array
from tann_pyg.estimators.base import NeuroTreeEstimator, Trees, normalized
from tann_pyg.estimators.objective import Objective


class NeuroTreeRegressor(RegressorMixin, NeuroTreeEstimator):
    """Predicts a number, or a vector, for each neurotree. Targets may have any scale.

    The arguments are those of ``NeuroTreeEstimator``.

    Attributes:
        target_mean_: The targets' mean, in the shape of one target.
        target_scale_: Their standard deviation.
    """

    target_mean_: Array
    target_scale_: Array

    def predict(self, X: Trees) -> Array:
        """A target for each tree, in the shape and scale that ``fit`` was given."""
        outputs = self._outputs(X).numpy().reshape(-1, *self.target_mean_.shape)
        return outputs * self.target_scale_ + self.target_mean_

    def _objective(self, y: Any, weights: Array) -> tuple[Objective, dict[str, Any]]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        share, columns = normalized(weights), y.reshape(len(y), -1)
        scaler = StandardScaler().fit(columns, sample_weight=weights)
        targets = torch.tensor(scaler.transform(columns), dtype=share.dtype)
        prior, strata = torch.zeros(targets.size(1)), np.zeros(len(y), dtype=np.int64)
        return Objective(
            targets, share, prior, _squared_error, strata, stable_step=0.5, head="linear"
        ), {
            "target_mean_": scaler.mean_.reshape(y.shape[1:]),
            "target_scale_": np.sqrt(scaler.var_).reshape(y.shape[1:]),
        }

    def _describe_targets(self) -> dict[str, Any]:
        return {"mean": self.target_mean_.tolist(), "scale": self.target_scale_.tolist()}

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        self.target_mean_, self.target_scale_ = np.array(saved["mean"]), np.array(saved["scale"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _squared_error(outputs: Tensor, targets: Tensor, training: bool) -> Tensor:
    return (outputs - targets).square().sum(dim=1)
