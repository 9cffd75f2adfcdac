"""A prefix trie over discrete keys."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tann_pyg.data import Trie
from tann_pyg.utils.arrays import Array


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
    try:
        return _symbol(key if isinstance(key, Sequence) else [key], key)
    except RecursionError:
        raise ValueError("A key is nested too deeply, or holds itself.") from None


def _symbol(value: Any, key: Any) -> Any:
    """``value`` in a form that can be hashed and saved: a sequence or an array becomes a tuple."""
    if hasattr(value, "tolist"):
        value = value.item() if math.prod(value.shape) == 1 else value.tolist()
    if type(value) in (int, str, bytes):
        return value
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return tuple([_symbol(item, key) for item in value])
    if not isinstance(value, Hashable) or value != value:
        raise ValueError(
            f"A key's symbols must be strings, numbers other than NaN, or sequences of them, but "
            f"{key!r:.60} holds {value!r:.40}."
        )
    return value


def _order(edge: tuple[int, Any]) -> tuple[int, str]:
    return edge[0], repr(edge[1])
