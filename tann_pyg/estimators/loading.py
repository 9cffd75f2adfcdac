"""Fitted estimators, back from their files."""

from typing import Any

from tann_pyg.estimators.base.old_formats import upgrade
from tann_pyg.estimators.base.saving import MODEL_FORMAT
from tann_pyg.estimators.node_classifier import NeuroNodeClassifier
from tann_pyg.estimators.table_estimators import TableClassifier, TableRegressor
from tann_pyg.estimators.tann_estimators import TANNClassifier, TANNRegressor
from tann_pyg.estimators.tree_estimators import NeuroTreeClassifier, NeuroTreeRegressor
from tann_pyg.utils.archive import FilePath, blaming, read_archive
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
    with blaming(path):
        kind = {kind.__name__: kind for kind in _LOADABLE}[saved["estimator"]]
        return kind.rebuild(upgrade(saved)).set_params(device=device)
