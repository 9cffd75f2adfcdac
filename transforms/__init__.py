"""PyG transforms: graphs as neurotrees, merging equal subtrees, and routing through a trie."""

import tann_pyg.data  # noqa: F401  Before any file here imports PyG, so that it does so quietly.
from tann_pyg.transforms.merge_subtrees import MergeSubtrees
from tann_pyg.transforms.to_neuro_tree import ToNeuroTree
from tann_pyg.transforms.trie_router import TrieRouter

__all__ = ["MergeSubtrees", "ToNeuroTree", "TrieRouter"]
