"""What all estimators with a network share."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.saving import Savable
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.devices import HOST, checked_device, host_by_default
from tann_pyg.utils.seeding import seeded


@contextmanager
def with_gradients(device: torch.device = HOST) -> Iterator[None]:
    """Autograd in full precision, whatever mode the caller is in."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        torch.autocast("cpu", enabled=False),
        host_by_default(),
    ):
        yield


def _is_code(value: Any) -> bool:
    """Whether a parameter holds a module or a function of the user's."""
    items = list(value.values()) if isinstance(value, Mapping) else value
    return callable(value) or (isinstance(items, list | tuple) and any(map(_is_code, items)))


class NetworkEstimator(Savable):
    """A subclass reads the samples and builds the network; a mixin from ``targets`` reads ``y``."""

    _network_type: ClassVar[Any]
    _counts: ClassVar[dict[str, int]]
    """The least value of each parameter that is an integer, or else has its default."""

    learning_rate: Any
    validation_fraction: float
    random_state: Any
    network_: Any
    history_: list[dict[str, float]]

    @property
    def member_weights_(self) -> dict[str, float]:
        """Each member's weight in the sum of their logits, or of their standardised values."""
        check_is_fitted(self)
        return dict(zip(self.network_.names, self.network_.blend.tolist(), strict=True))

    @contextmanager
    def _seeded(self) -> Iterator[np.random.Generator]:
        """For training: autograd is on, and torch too draws from this estimator's seed."""
        seed = check_random_state(self.random_state).randint(2**31)
        device = checked_device(self.device)
        foreign = any(map(_is_code, self.get_params(deep=False).values()))
        with seeded(seed, device, foreign), with_gradients(device):
            yield np.random.default_rng(seed)

    def _adopt(self, **fitted: Any) -> Self:
        """Set all fitted attributes at once, so that an interrupted fit leaves the old model."""
        self.__dict__.update(fitted)
        return self

    def _check_parameters(self) -> None:
        checked_device(self.device)
        defaults = self._extended()().get_params()
        for name, least in self._counts.items():
            value = getattr(self, name)
            if value != defaults[name] and not (
                isinstance(value, Integral) and int(value) >= least
            ):
                raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
        rate, fraction = self.learning_rate, self.validation_fraction
        if not (isinstance(rate, Real) and float(rate) > 0):
            raise ValueError(f"learning_rate must be positive, not {rate!r}.")
        if not (isinstance(fraction, Real) and 0 <= fraction <= 0.5):
            raise ValueError(f"validation_fraction must lie between 0 and 0.5, not {fraction!r}.")

    @host_by_default()
    def _outputs(self, X: Any) -> Tensor:
        network = self._placed()
        return self._finite(network.predict(self._read(X)))

    def _placed(self) -> Any:
        """The network, on the device that is asked for now."""
        check_is_fitted(self)
        if self.network_.device != (device := checked_device(self.device)):
            with torch.inference_mode(False):
                # A copy moves, since running out of memory would leave it on two devices.
                self.network_ = copy.deepcopy(self.network_).to(device)
        return self.network_

    def __getstate__(self) -> dict[str, Any]:
        """A pickle opens without the device, to which the next prediction moves the network."""
        state = dict(super().__getstate__())
        if "network_" in state:
            state["network_"] = self.network_.on_cpu()
        return state

    @staticmethod
    def _finite(outputs: Tensor) -> Tensor:
        if not outputs.isfinite().all():
            raise ValueError(
                f"The network overflows on sample {outputs.isfinite().all(dim=1).int().argmin()}: "
                "its numbers, or a DAG's count of paths, lie far beyond those seen in training."
            )
        return outputs.double()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"network": self.network_.describe(), "history": self.history_}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        network = cls._network_type.rebuild(saved["network"])
        return super().rebuild(saved)._adopt(network_=network, history_=saved["history"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _read(self, X: Any) -> Any:
        """New samples, checked, as the network takes them."""
        raise NotImplementedError

    def _objective(self, y: Any, weights: Array) -> tuple[Objective, dict[str, Any]]:
        """The task, and the fitted attributes that turn outputs back into targets."""
        raise NotImplementedError

    def _predictions(self, outputs: Tensor) -> Array:
        raise NotImplementedError

    def _slopes(self, outputs: Tensor, target: Any) -> tuple[Tensor, list[Any]]:
        """For each sample, how what is explained grows with each output, and its name."""
        raise NotImplementedError
