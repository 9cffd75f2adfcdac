"""Fitted estimators, back from their files."""

from tann_pyg.data.archive import FilePath, read_archive
from tann_pyg.estimators.base import MODEL_FORMAT, NeuroTreeEstimator
from tann_pyg.estimators.classifier import NeuroTreeClassifier
from tann_pyg.estimators.network import Network
from tann_pyg.estimators.regressor import NeuroTreeRegressor

_ESTIMATORS = {"classifier": NeuroTreeClassifier, "regressor": NeuroTreeRegressor}


def load(path: FilePath) -> NeuroTreeEstimator:
    """The estimator that ``save`` wrote to ``path``. Loading cannot run code.

    Raises:
        ValueError: If the file is damaged, or of another kind or a later version.
    """
    saved = read_archive(path, *MODEL_FORMAT)
    try:
        estimator = _ESTIMATORS[saved["estimator"]](**saved["parameters"])
        estimator.network_ = Network.rebuild(saved["network"])
        estimator.history_, estimator.converter_ = saved["history"], saved["converter"]
        estimator._restore_targets(saved["targets"])
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise ValueError(f"{path} is damaged: its parts do not fit together ({reason}).") from error
    return estimator
