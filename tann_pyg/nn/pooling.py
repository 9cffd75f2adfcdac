"""From the states of nodes to one vector for each tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, find_roots
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.nn.module_utils import any_hooked
from tann_pyg.nn.ops.linear_max import linear_max, segment_max
from tann_pyg.nn.ops.weighted_sums import row_sums
from tann_pyg.utils.arrays import (
    Array,
    distinct,
    first_outside,
    stable_order,
    take_rows,
    to_array,
    to_tensor,
)

POOLS = ("root", "max", "mean", "sum")
SCOPES = ("nodes", "children")


class Pooling:
    """The nodes of one batch that the pools read, worked out on the host.

    ``merged`` gives each node's row among the distinct states, unless each has its own.

    Attributes:
        wanted: The rows whose states are needed, or ``None`` for all.
    """

    def __init__(
        self, batch: NeuroTree, pools: Sequence[str], over: str, detects: bool, merged: Array | None
    ) -> None:
        self.pools = pools
        num_nodes, edge_index = batch[NODE]["num_nodes"], batch[CHILD_OF]["edge_index"]
        owners = batch[NODE].get("batch")
        self._size = 1 if owners is None else batch.num_graphs
        tree = np.zeros(num_nodes, dtype=np.int64) if owners is None else to_array(owners)
        self._present, order = np.arange(self._size), None
        if not _is_grouped(tree, self._size):
            # ``subgraph`` may shuffle a batch's nodes, or leave a tree none.
            self._present, tree = np.unique(tree, return_inverse=True)
            order = stable_order(tree)

        def grouped(nodes: Array) -> Array:
            return nodes if order is None else nodes[stable_order(tree[nodes])]

        roots = np.arange(0)
        if "root" in pools or over == "children":
            roots = grouped(to_array(find_roots(edge_index, num_nodes)))
        members = order
        if not detects and set(pools) == {"root"}:
            members = roots[:0]
        elif over == "children":
            members = grouped(_children(to_array(edge_index), roots, num_nodes))
        trees, root_trees = tree.copy() if members is None else tree[members], tree[roots]
        rows, times, self.wanted = np.arange(len(trees)), np.ones_like(trees), None
        if members is not None:
            wanted = np.concatenate([roots, members])
            self.wanted = wanted if merged is None else merged[wanted]
            roots, rows = np.arange(len(roots)), rows + len(roots)
        elif merged is not None:
            # Equal subtrees of a tree are looked at once, and count as often as they stand.
            first, index = distinct(trees * num_nodes + merged)
            roots, rows, trees = merged[roots], merged[first], trees[first]
            times = np.bincount(index)
        self._tops = _Members(roots, root_trees, len(self._present), np.ones_like(roots))
        self._members = _Members(rows, trees, len(self._present), times)

    def __call__(self, h: Tensor, detectors: nn.Linear | None) -> Tensor:
        """``[B, channels]``, from the states of ``wanted`` or else of all distinct nodes."""
        tops, members = self._tops, self._members
        rows, trees, size, _ = members
        pooled = [
            tops.reduce(h, "mean") if pool == "root" else members.reduce(h, pool)
            for pool in self.pools
        ]
        if detectors is not None and any_hooked([detectors]):
            # Pruning, for one, sets the weight anew in a hook before each call.
            found = detectors(take_rows(h, rows))
            pooled.append(members._replace(rows=np.arange(len(rows))).reduce(found, "max"))
        elif detectors is not None:
            pooled.append(linear_max(h, detectors.weight, rows, trees, size))
        joined = pooled[0] if len(pooled) == 1 else torch.cat(pooled, dim=1)
        if size == self._size:
            return joined
        zeros = joined.new_zeros(self._size, joined.size(1))
        return zeros.index_copy(0, to_tensor(self._present, h.device), joined)


class _Members(NamedTuple):
    """The ``rows`` that each of ``size`` ascending ``trees`` has, and how often each counts."""

    rows: Array
    trees: Array
    size: int
    times: Array

    def reduce(self, h: Tensor, how: str) -> Tensor:
        """Each tree's sum, mean or max of ``h``. Ties share the gradient equally."""
        rows, trees, size, times = self
        if len(rows) == size and how != "sum":
            return take_rows(h, rows)
        if how != "max":
            weights = times / np.bincount(trees, times)[trees] if how == "mean" else times
            return row_sums(h, rows, trees.searchsorted(np.arange(size + 1)), weights)
        return segment_max(h, rows, trees, size, times)


def _is_grouped(tree: Array, size: int) -> bool:
    """Whether each of ``size`` trees has nodes, and they stand together in the trees' order."""
    has_ends = len(tree) > 0 and tree[0] == 0 and tree[-1] == size - 1
    return bool(has_ends and first_outside(np.subtract(tree[1:], tree[:-1], dtype=np.int64), 2) < 0)


def _children(edges: Array, roots: Array, num_nodes: int) -> Array:
    """The roots' children, and the roots that have none."""
    is_root = np.zeros(num_nodes, dtype=bool)
    is_root[roots] = True
    child, parent = edges[:, is_root[edges[1]]]
    is_root[parent], is_root[child] = False, True
    return is_root.nonzero()[0]
