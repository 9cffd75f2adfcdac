"""The kernel for processors, in Numba. Its ``rows`` and ``products`` are written on ``vectors``."""

from tann_pyg.nn.sweep.native.cpu.processor import Processor

__all__ = ["Processor"]
