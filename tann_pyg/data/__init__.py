"""Neurotrees, their data sets and their batches."""

from tann_pyg.data import pyg_repairs  # noqa: F401
from tann_pyg.data.dataset import NeuroTreeDataset
from tann_pyg.data.levels import find_roots
from tann_pyg.data.loader import NeuroTreeLoader
from tann_pyg.data.node import NeuroNode
from tann_pyg.data.ragged import Ragged
from tann_pyg.data.strings import StringTable, label_id
from tann_pyg.data.tree import NeuroTree
from tann_pyg.data.trie import Trie

__all__ = [
    "NeuroNode",
    "NeuroTree",
    "NeuroTreeDataset",
    "NeuroTreeLoader",
    "Ragged",
    "StringTable",
    "Trie",
    "find_roots",
    "label_id",
]
