"""The one sweep, which serves every cell and both directions."""

from tann_pyg.nn.sweep.layer import Sweep
from tann_pyg.nn.sweep.schedule import Schedule

__all__ = ["Schedule", "Sweep"]
