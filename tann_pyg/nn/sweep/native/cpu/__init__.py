"""The kernel for processors, in Numba. Its ``rows`` and ``products`` are written on ``vectors``."""
