"""The one sweep, which serves every cell and both directions."""

from tann_pyg.data.schedule import Schedule
from tann_pyg.nn.sweep.layer import Sweep

__all__ = ["Schedule", "Sweep"]
