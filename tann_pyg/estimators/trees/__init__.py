"""The members and recipes of ``NeuroTreeClassifier`` and ``NeuroTreeRegressor``."""
