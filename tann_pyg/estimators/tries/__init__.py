"""The parts of ``TANNClassifier`` and ``TANNRegressor``."""
