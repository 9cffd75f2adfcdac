"""Fitted estimators, back from their files."""

from typing import Any

from tann_pyg.estimators.base.saving import MODEL_FORMAT
from tann_pyg.estimators.node_classifier import NeuroNodeClassifier
from tann_pyg.estimators.table_estimators import TableClassifier, TableRegressor
from tann_pyg.estimators.tann_estimators import TANNClassifier, TANNRegressor
from tann_pyg.estimators.tree_estimators import NeuroTreeClassifier, NeuroTreeRegressor
from tann_pyg.utils.archive import FilePath, read_archive
from tann_pyg.utils.devices import Device, checked_device, host_by_default

_LOADABLE = (
    NeuroNodeClassifier,
    NeuroTreeClassifier,
    NeuroTreeRegressor,
    TableClassifier,
    TableRegressor,
    TANNClassifier,
    TANNRegressor,
)


@host_by_default()
def load(path: FilePath, device: Device = "cpu") -> Any:
    """The estimator that ``save`` wrote to ``path``. Loading cannot run code.

    Args:
        path: The file.
        device: Where it is to predict, wherever it was trained.

    Raises:
        ValueError: If the file is damaged, or of another kind or a later version.
    """
    checked_device(device)
    saved = read_archive(path, *MODEL_FORMAT)
    try:
        return from_saved(saved).set_params(device=device)
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise ValueError(f"{path} is damaged: its parts do not fit together ({reason}).") from error


def from_saved(saved: dict[str, Any]) -> Any:
    """The estimator whose ``to_saved`` gave this."""
    kind = {kind.__name__: kind for kind in _LOADABLE}[saved["estimator"]]
    estimator = kind(**saved["parameters"])
    estimator._restore(saved)
    return estimator
