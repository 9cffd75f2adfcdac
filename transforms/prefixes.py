"""A prefix trie over discrete keys."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tann_pyg.data import Trie
from tann_pyg.data.arrays import Array


class Prefixes:
    """A node for each known prefix, with any fan-out.

    Args:
        edges: For each node but the root, its parent and the symbol that leads to it.
    """

    def __init__(self, edges: Iterable[Sequence[Any]]) -> None:
        self.child = {(parent, symbol): node for node, (parent, symbol) in enumerate(edges, 1)}
        self.trie = Trie([-1, *(parent for parent, _ in self.child)], stops_anywhere=True)

    @classmethod
    def from_keys(cls, keys: Iterable[Any], depth: int, min_samples: int) -> "Prefixes":
        """The prefixes of up to ``depth`` symbols that at least ``min_samples`` keys share."""
        edges: list[tuple[int, Any]] = []
        walking = [(0, _symbols(key)) for key in keys]
        for level in range(depth):
            steps = [(node, key[level], key) for node, key in walking if level < len(key)]
            counts = Counter((node, symbol) for node, symbol, _ in steps)
            # Sorted, so that the trie does not depend on the samples' order.
            new = sorted((edge for edge in counts if counts[edge] >= min_samples), key=_order)
            if not new:
                break
            number = {edge: node for node, edge in enumerate(new, len(edges) + 1)}
            edges += new
            walking = [(number[step[:2]], step[2]) for step in steps if step[:2] in number]
        return cls(edges)

    def route(self, keys: Iterable[Any]) -> Array:
        """The node of each key's longest known prefix."""
        return np.array([self._follow(_symbols(key)) for key in keys], dtype=np.int64)

    def _follow(self, symbols: Sequence[Any]) -> int:
        node = 0
        for symbol in symbols:
            if (node, symbol) not in self.child:
                break
            node = self.child[node, symbol]
        return node

    def describe(self) -> dict[str, Any]:
        return {"edges": list(self.child)}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "Prefixes":
        return cls(saved["edges"])


def _symbols(key: Any) -> Sequence[Any]:
    """A string is its letters, a sequence its items, and anything else one symbol."""
    if hasattr(key, "tolist"):  # a tensor's or an array's items must be plain to be hashed
        key = key.reshape(-1).tolist() if key.ndim else key.tolist()
    if isinstance(key, str | bytes):
        return key
    symbols = key if isinstance(key, Sequence) else [key]
    symbols = [symbol.item() if hasattr(symbol, "item") else symbol for symbol in symbols]
    if any(symbol != symbol for symbol in symbols):
        raise ValueError(f"A key cannot hold NaN, but {key!r:.60} does.")
    return symbols


def _order(edge: tuple[int, Any]) -> tuple[int, str]:
    return edge[0], repr(edge[1])
