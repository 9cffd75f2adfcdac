"""PyG transforms for neurotrees."""

from tann_pyg.transforms.merge_subtrees import MergeSubtrees

__all__ = ["MergeSubtrees"]
