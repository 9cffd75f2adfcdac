"""scikit-learn estimators for neurotrees."""

from tann_pyg.estimators.classifier import NeuroTreeClassifier
from tann_pyg.estimators.loading import load
from tann_pyg.estimators.regressor import NeuroTreeRegressor

__all__ = ["NeuroTreeClassifier", "NeuroTreeRegressor", "load"]
