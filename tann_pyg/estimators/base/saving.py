"""Fitted estimators as tensors and plain values."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from tann_pyg.utils.archive import FilePath, check_plain, write_archive
from tann_pyg.utils.devices import Device, host_by_default

MODEL_FORMAT = ("model", 4)


class Savable(BaseEstimator):
    """An estimator whose file ``tann_pyg.load`` reads without running code."""

    device: Device

    @host_by_default()
    def save(self, path: FilePath) -> None:
        """Write the fitted model. An earlier file is replaced only once the new one is whole."""
        write_archive(path, *MODEL_FORMAT, plain(self.describe()))

    def describe(self) -> dict[str, Any]:
        """What ``save`` writes. Each subclass adds its own fitted state."""
        # A user's subclass is saved as the estimator that it extends, with that one's parameters.
        kind = self._extended()
        names = [name for name in kind._get_param_names() if name != "device"]  # load chooses it
        parameters = plain_options({name: getattr(self, name) for name in names})
        check_is_fitted(self)
        return {"estimator": kind.__name__, "parameters": parameters}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        """The estimator that ``describe`` described."""
        return cls(**saved["parameters"])

    @classmethod
    def _extended(cls) -> Any:
        """This class, or the estimator of ours that a user's subclass extends."""
        return next(kind for kind in cls.__mro__ if kind.__module__.startswith("tann_pyg."))


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """``plain``, for what a user has given, which may hold their own modules."""
    found = plain(options)
    check_plain(found, "the options", "Save network_.state_dict() with torch.save instead.")
    return found


def plain(value: Any) -> Any:
    """``value`` on the host, without NumPy's types."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    if isinstance(value, Tensor):
        return value.cpu()
    if isinstance(value, np.random.RandomState):
        return None  # fit has used it up
    return value.item() if isinstance(value, np.generic) else value
