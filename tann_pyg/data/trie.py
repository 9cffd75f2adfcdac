"""The shape of a trie, which routers and expert layers share."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tann_pyg.utils.arrays import Array


class TrieNode(int):
    """A node's number, which also knows its ``depth`` and whether it ``is_leaf``."""

    depth: int
    is_leaf: bool


class Trie:
    """A rooted tree of any fan-out. Node 0 is the root, and a parent comes before its children.

    Args:
        parents: Each node's parent, ``-1`` for the root.
        stops_anywhere: Whether a route may end at an inner node, as an unseen key's does.
    """

    def __init__(
        self, parents: Sequence[int] | Array = (-1,), stops_anywhere: bool = False
    ) -> None:
        self.parents = np.array(parents, dtype=np.int64)
        above = self.parents[1:]
        if (
            self.parents[:1].tolist() != [-1]
            or ((above < 0) | (above > np.arange(len(above)))).any()
        ):
            raise ValueError(
                "parents must start with the root's -1; a parent precedes its children."
            )
        self.stops_anywhere = stops_anywhere
        depths = [0]
        for parent in above.tolist():
            depths.append(depths[parent] + 1)
        self.depths = np.array(depths)
        self.is_leaf = np.bincount(above, minlength=len(self)) == 0

    @classmethod
    def complete(cls, depth: int, fan_out: int = 2) -> "Trie":
        """The trie in which every leaf has this ``depth``, numbered level by level."""
        if depth < 0 or fan_out < 1:
            raise ValueError(
                f"A trie needs depth >= 0 and fan_out >= 1, not {depth} and {fan_out}."
            )
        size = sum(fan_out**level for level in range(depth + 1))
        return cls((np.arange(size) - 1) // fan_out)

    @property
    def depth(self) -> int:
        """That of the deepest leaf."""
        return int(self.depths.max())

    @property
    def leaves(self) -> Array:
        return self.is_leaf.nonzero()[0]

    @cached_property
    def paths(self) -> Array:
        """``[nodes, depth + 1]``, the way from the root to each node, padded with ``-1``."""
        paths = np.full((len(self), self.depth + 1), -1)
        for depth in range(self.depth + 1):
            level = (self.depths == depth).nonzero()[0]
            paths[level, :depth] = paths[self.parents[level], :depth]
            paths[level, depth] = level
        return paths

    def children(self, node: int) -> list[int]:
        return (self.parents == node).nonzero()[0].tolist()

    def __len__(self) -> int:
        return len(self.parents)

    def __getitem__(self, number: int) -> TrieNode:
        node = TrieNode(range(len(self))[number])
        node.depth, node.is_leaf = int(self.depths[node]), bool(self.is_leaf[node])
        return node

    def __repr__(self) -> str:
        return f"Trie(nodes={len(self)}, leaves={len(self.leaves)}, depth={self.depth})"
