"""The few operations in which a sweep spends its time, in the forms that are quickest on a CPU.

Each gives what its plain counterpart in torch gives, up to rounding, and has second derivatives.
They are not public.
"""

from tann_pyg.nn.ops.segment import Runs as Runs
