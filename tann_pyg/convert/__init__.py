"""Converters that make neurotrees. None needs fitted state."""

from tann_pyg.convert.python import from_python

__all__ = ["from_python"]
