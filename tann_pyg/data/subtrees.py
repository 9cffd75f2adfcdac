"""Equal subtrees, found by hashing."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.checks import checked_index
from tann_pyg.data.levels import heights
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, SIBLING
from tann_pyg.data.strings import label_id
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.arrays import (
    Array,
    add_hashes,
    grouped,
    offsets,
    ranges,
    ranks,
    scramble,
    to_array,
)

_WORDS_AT_ONCE = 2**15  # keeps the hashing of large payloads in the cache


class Subtrees(NamedTuple):
    """What is known of the subtree below each node; all are ``[N]``."""

    height: Array
    label: Array
    """Equal for nodes whose payloads, ordered children, link features and A_c are equal."""


def payload_labels(tree: NeuroTree, owner: str = NODE) -> Array:
    """A 64-bit hash of each node's, or each link's, own payloads in all domains."""
    size = tree[NODE]["num_nodes"] if owner == NODE else tree[LINK]["position"].size(0)
    domains = tree.domain_names if owner == NODE else tree.link_domain_names
    payloads = {domain: tree.shared_payload(domain) for domain in domains}
    for domain, (x, owners) in payloads.items():
        if tree.is_ragged(domain):
            payloads[domain] = _hash_ragged(to_array(x), tree[domain]["ragged_steps"]), owners
    return hash_payloads(payloads, size)


def _hash_ragged(lengths: Array, steps: Tensor) -> Tensor:
    ptr = offsets(lengths)
    keys = ranges(np.zeros_like(lengths), lengths) << 32
    # A sound's samples fit beside their places as they are.
    is_narrow = steps.dim() == 1 and steps.element_size() <= 4 and steps.dtype != torch.bfloat16
    keys += to_array(steps).view(f"u{steps.element_size()}") if is_narrow else hash_rows(steps)
    hashes = scramble(keys)
    return torch.from_numpy(np.diff(offsets(hashes)[ptr]))


def hash_payloads(payloads: Mapping[str, tuple[Tensor, Tensor]], size: int) -> Array:
    """A hash for each of ``size`` owners of payloads, as ``NeuroTree.assemble`` takes them."""
    labels = np.zeros(size, dtype=np.int64)
    for domain, (x, owners) in payloads.items():
        index, hashes = to_array(owners), hash_rows(x)
        rows, index = index if index.ndim == 2 else (np.arange(len(hashes)), index)
        add_hashes(labels, index, hashes, rows, np.full(len(rows), label_id(domain)))
    return labels


def label_subtrees(
    tree: NeuroTree,
    own: Array | None = None,
    hint: Subtrees | None = None,
    link_values: Iterable[Tensor] = (),
    by_columns: bool = True,
) -> Subtrees:
    """Give each node a 64-bit hash of everything below it.

    Args:
        tree: A tree or a batch.
        own: A hash of each node by itself; ``payload_labels(tree)`` by default.
        hint: An earlier result. One vector pass proves it; if it is stale, it is ignored.
        link_values: More rows per link that must agree for subtrees to be equal.
        by_columns: Whether the order in which children are stored counts, beside their positions.
    """
    size = tree[NODE]["num_nodes"]
    child, parent = checked_index("edge_index", tree[CHILD_OF]["edge_index"], size, "nodes")
    totals = scramble(payload_labels(tree) if own is None else own)
    position = to_array(tree[LINK]["position"])
    rank = ranks(parent) if by_columns else position
    link = scramble((rank << 32) + position)
    if tree.link_domain_names:
        link += payload_labels(tree, LINK)
    for value in (tree[LINK].get("x"), *link_values):
        if value is not None:
            link = scramble(link + hash_rows(value))
    source, target = to_array(tree[SIBLING]["edge_index"])
    if len(source):
        sibling = scramble(~((rank[source] << 32) + rank[target]))
        if "edge_attr" in tree[SIBLING]:
            sibling = scramble(sibling + hash_rows(tree[SIBLING]["edge_attr"]))
        if not by_columns:  # Unordered children share one rank, so each is known by its neighbours.
            np.add.at(link, target, scramble(sibling + totals[child[source]]))
        np.add.at(totals, parent[source], sibling)

    # If every label follows from its children's labels, all are right, by induction.
    if hint is not None and (hint.label.shape, hint.label.dtype) == (totals.shape, totals.dtype):
        implied = totals.copy()
        add_hashes(implied, parent, hint.label, child, link)
        if (implied == hint.label).all():
            return hint
    height = heights(child, parent, len(totals), None if hint is None else hint.height)
    upwards, _ = grouped(height[parent], len(height))
    add_hashes(totals, parent[upwards], totals, child[upwards], link[upwards])
    return Subtrees(height, totals)


def hash_rows(x: Tensor) -> Array:
    """A 64-bit hash of the bytes of each row."""
    if x.dtype == torch.long and x.dim() == 1:
        return scramble(to_array(x))
    hashes = np.zeros(x.size(0), dtype=np.int64)
    if not x.numel():
        return hashes
    data = to_array(x.detach().contiguous().view(-1).view(torch.uint8)).reshape(len(hashes), -1)
    width = -(-data.shape[1] // 8)
    salt = scramble(np.arange(width))
    step = max(1, _WORDS_AT_ONCE // width)
    for start in range(0, len(data), step):
        rows = data[start : start + step]
        words = np.zeros((len(rows), width * 8), dtype=np.uint8)
        words[:, : data.shape[1]] = rows
        hashes[start : start + step] = scramble(words.view(np.int64) + salt).sum(axis=1)
    return hashes
