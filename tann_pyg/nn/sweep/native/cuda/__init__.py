"""The kernel for NVIDIA's GPUs, in Triton, which comes with torch's builds for Linux."""

from tann_pyg.nn.sweep.native.cuda.card import Card

__all__ = ["Card"]
