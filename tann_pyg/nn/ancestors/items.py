"""Named children and parents as numbered items and edges."""

from collections.abc import Hashable, Iterable, Mapping, Set
from difflib import get_close_matches
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.levels import heights
from tann_pyg.utils.arrays import inverse, stable_order

Edges = Iterable[Any] | Mapping[Any, Any]


def number_items(edges: Edges) -> tuple[list[Hashable], Tensor, int]:
    """The items, the distinct edges ``[2, E]``, and the length of the longest path.

    Parents come first, each before those above it, and then the leaves.
    An item that is its own parent, or whose parent is ``None``, gets no edge from that.
    """
    pairs = dict.fromkeys(_pairs(edges))
    if not pairs:
        raise ValueError("There are no edges. Pass (child, parent) pairs, or {child: parent}.")
    links = [(child, parent) for child, parent in pairs if parent is not None and parent != child]
    items = list(dict.fromkeys(item for pair in pairs for item in pair if item is not None))
    number = {item: place for place, item in enumerate(items)}
    index = np.array([[number[pair[side]] for pair in links] for side in (0, 1)], dtype=np.int64)
    height = heights(index[0], index[1], len(items), name=lambda item: repr(items[item]))
    order = stable_order(np.where(height > 0, height, len(items)))
    return [items[i] for i in order], torch.from_numpy(inverse(order)[index]), int(height.max())


def describe_unknown(item: object, items: list[Hashable]) -> str:
    """Says that ``item`` is not among ``items``, and names those that are spelt like it."""
    by_text = {str(known): known for known in items}
    close = [repr(by_text[text]) for text in get_close_matches(str(item), by_text)]
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    return f"{item!r} is not in the hierarchy.{hint} A new item needs features: ancestors(x=...)."


def plain(item: Any) -> Any:
    """A NumPy or torch scalar as Python's own, since tensors that are equal hash apart."""
    return item.item() if isinstance(item, Tensor | np.generic) else item


def _pairs(edges: Edges) -> Iterable[tuple[Hashable, Hashable]]:
    if isinstance(edges, Tensor | np.ndarray):
        if edges.ndim != 2 or edges.shape[1] != 2:
            raise ValueError(
                f"An array of edges needs a row (child, parent) for each, but has shape "
                f"{list(edges.shape)}. Pass an edge_index as edge_index.T."
            )
        edges = edges.tolist()
    elif isinstance(edges, Mapping) and not isinstance(edges, Set):  # networkx's edges are both
        edges = [(child, parent) for child, value in edges.items() for parent in _all(value, edges)]
    for edge in edges:
        pair = () if isinstance(edge, str | bytes | set) or not isinstance(edge, Iterable) else edge
        pair = tuple(map(plain, pair))
        if len(pair) != 2 or not all(isinstance(item, Hashable) for item in pair):
            raise ValueError(f"An edge must be a pair (child, parent) of names, not {edge!r}.")
        if pair[0] in (None, "") or any(item != item for item in pair):
            raise ValueError(
                f"The edge {edge!r} lacks a name. Give a root the parent None, or leave it out."
            )
        yield pair[0], None if pair[1] == "" else pair[1]


def _all(value: Any, hierarchy: Mapping[Any, Any]) -> list[Any]:
    """The parents that a dictionary's value stands for."""
    # A tuple lists parents, unless the items themselves are tuples.
    is_name = isinstance(value, tuple) and isinstance(next(iter(hierarchy)), tuple)
    if is_name or not isinstance(value, list | tuple | set):
        return [value]
    # A set's order changes from one process to the next, and would change the items' numbers.
    return (sorted(value, key=repr) if isinstance(value, set) else list(value)) or [None]
