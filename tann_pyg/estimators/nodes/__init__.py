"""The parts of ``NeuroNodeClassifier``."""
