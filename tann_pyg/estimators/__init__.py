"""scikit-learn estimators for trees, graphs, the nodes of a hierarchy, matrices and tables."""

from tann_pyg.estimators.base.tree_explanation import ScoredNode, TreeExplanation
from tann_pyg.estimators.loading import load
from tann_pyg.estimators.node_classifier import NeuroNodeClassifier
from tann_pyg.estimators.table_estimators import TableClassifier, TableRegressor
from tann_pyg.estimators.tann_estimators import TANNClassifier, TANNRegressor
from tann_pyg.estimators.tree_estimators import NeuroTreeClassifier, NeuroTreeRegressor

__all__ = [
    "NeuroNodeClassifier",
    "NeuroTreeClassifier",
    "NeuroTreeRegressor",
    "ScoredNode",
    "TANNClassifier",
    "TANNRegressor",
    "TableClassifier",
    "TableRegressor",
    "TreeExplanation",
    "load",
]
