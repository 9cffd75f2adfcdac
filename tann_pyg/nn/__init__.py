"""Layers and models. They take tensors and trees, and know nothing of converters."""

from tann_pyg.data import find_roots
from tann_pyg.nn.aan import AAN
from tann_pyg.nn.ancestor_net import AncestorNet
from tann_pyg.nn.cells import Cell, Links
from tann_pyg.nn.dfc_conv import DFCConv
from tann_pyg.nn.dfd_conv import DFDConv
from tann_pyg.nn.encoders import NumericEncoder, TokenEncoder
from tann_pyg.nn.experts import MLPBank, RowAdam
from tann_pyg.nn.schedule import Schedule
from tann_pyg.nn.tann import TANN

__all__ = [
    "AAN",
    "TANN",
    "AncestorNet",
    "Cell",
    "DFCConv",
    "DFDConv",
    "Links",
    "MLPBank",
    "NumericEncoder",
    "RowAdam",
    "Schedule",
    "TokenEncoder",
    "find_roots",
]
