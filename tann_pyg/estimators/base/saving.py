"""Fitted estimators as tensors and plain values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from tann_pyg.utils.archive import FilePath, write_archive
from tann_pyg.utils.devices import Device, host_by_default

MODEL_FORMAT = ("model", 3)


class Savable(BaseEstimator):
    """An estimator whose file ``tann_pyg.load`` reads without running code."""

    device: Device

    def save(self, path: FilePath) -> None:
        """Write the fitted model. An earlier file is replaced only once the new one is whole."""
        write_archive(path, *MODEL_FORMAT, self.to_saved())

    @host_by_default()
    def to_saved(self) -> dict[str, Any]:
        """What ``save`` writes."""
        # A user's subclass is saved as the estimator that it extends, with that one's parameters.
        kind = self._extended()
        names = [name for name in kind._get_param_names() if name != "device"]  # load chooses it
        parameters = plain({name: getattr(self, name) for name in names})
        check_is_fitted(self)
        return {"estimator": kind.__name__, "parameters": parameters, **plain(self._describe())}

    @classmethod
    def _extended(cls) -> Any:
        """This class, or the estimator of ours that a user's subclass extends."""
        return next(kind for kind in cls.__mro__ if kind.__module__.startswith("tann_pyg."))

    def _describe(self) -> dict[str, Any]:
        """The fitted state."""
        raise NotImplementedError

    def _restore(self, saved: dict[str, Any]) -> None:
        """Take back the state that ``_describe`` gave."""
        raise NotImplementedError


def plain(value: Any, name: str = "") -> Any:
    """``value`` on the host, without NumPy's types. ``name`` is its parameter's."""
    if callable(value):
        raise TypeError(
            f"Cannot save this model: its {name} holds your own "
            f"{getattr(value, '__name__', type(value).__name__)}, which could not be loaded "
            "without running code. Save network_.state_dict() with torch.save instead."
        )
    if isinstance(value, Mapping):
        return {plain(key): plain(item, name or key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(plain(item, name) for item in value)
    if isinstance(value, Tensor):
        return value.cpu()
    if isinstance(value, np.random.RandomState):
        return None  # fit has used it up
    return value.item() if isinstance(value, np.generic) else value
