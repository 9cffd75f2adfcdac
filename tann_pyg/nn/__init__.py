"""Layers and models. They take tensors and trees, and know nothing of converters."""

from tann_pyg.data import find_roots
from tann_pyg.nn.aan import AAN
from tann_pyg.nn.ancestors.net import AncestorNet
from tann_pyg.nn.autoencoder import Autoencoder
from tann_pyg.nn.cells import Cell, Links
from tann_pyg.nn.dfc_conv import DFCConv
from tann_pyg.nn.dfd_conv import DFDConv
from tann_pyg.nn.encoders.basic import NumericEncoder, TokenEncoder
from tann_pyg.nn.encoders.convolutional import M5, LeNet5, TextCNN
from tann_pyg.nn.encoders.frozen import Frozen
from tann_pyg.nn.experts import MLPBank, RowAdam
from tann_pyg.nn.multitask import MultiTask
from tann_pyg.nn.sweep import Schedule
from tann_pyg.nn.tann import TANN
from tann_pyg.nn.tasks import Classify, Next, Own, Parent, Regress, Task

__all__ = [
    "AAN",
    "M5",
    "TANN",
    "AncestorNet",
    "Autoencoder",
    "Cell",
    "Classify",
    "DFCConv",
    "DFDConv",
    "Frozen",
    "LeNet5",
    "Links",
    "MLPBank",
    "MultiTask",
    "Next",
    "NumericEncoder",
    "Own",
    "Parent",
    "Regress",
    "RowAdam",
    "Schedule",
    "Task",
    "TextCNN",
    "TokenEncoder",
    "find_roots",
]
