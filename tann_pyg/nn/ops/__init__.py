"""The few operations in which a sweep spends its time, in the forms that are quickest on a CPU.

Each gives what its plain counterpart in torch gives, up to rounding, and has second derivatives.
"""

from tann_pyg.nn.ops.activations import tanh
from tann_pyg.nn.ops.peaks import peaks
from tann_pyg.nn.ops.products import Linear
from tann_pyg.nn.ops.runs import Runs

__all__ = ["Linear", "Runs", "peaks", "tanh"]
