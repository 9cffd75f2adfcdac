"""From the states of nodes to one vector for each tree."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, find_roots
from tann_pyg.data.arrays import Array, distinct, stable_order, to_array
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.nn.hooks import any_hooked
from tann_pyg.nn.ops import Runs, peaks

POOLS = ("root", "max", "mean", "sum")
SCOPES = ("nodes", "children")


class Pooling:
    """The nodes of one batch that the pools read.

    Attributes:
        wanted: The nodes whose states are needed, or ``None`` for all.
    """

    def __init__(self, batch: NeuroTree, pools: Sequence[str], over: str, detects: bool) -> None:
        self.pools = pools
        num_nodes, edge_index = batch[NODE]["num_nodes"], batch[CHILD_OF]["edge_index"]
        self._device, owners = edge_index.device, batch[NODE].get("batch")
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
        self.wanted = None if members is None else self._tensor(np.concatenate([roots, members]))
        self._roots, self._root_trees = self._tensor(roots), self._tensor(tree[roots])
        self._member_trees = tree if members is None else tree[members]

    def __call__(self, h: Tensor, merged: Tensor | None, detectors: nn.Linear | None) -> Tensor:
        """``[B, channels]``, from the states of ``wanted`` or else of all distinct nodes.

        ``merged`` gives each node's row of ``h``, if ``h`` holds all distinct nodes.
        """
        trees, size, rows, times = self._member_trees, len(self._present), None, None
        if self.wanted is not None:
            top, h = h.split([len(self._roots), len(trees)])
        elif merged is None:
            top = h[self._roots]
        else:
            # Equal subtrees of a tree are looked at once, and count as often as they stand.
            first, index = distinct(trees * h.size(0) + to_array(merged))
            top, trees, rows = h[merged[self._roots]], trees[first], merged[first]
            times = self._tensor(np.bincount(index)[:, None]).to(h.dtype)
        members = Runs.of(self._tensor(trees), size)
        everywhere = h if rows is None else h.index_select(0, rows)
        pooled = [
            Runs.of(self._root_trees, size).reduce(top, "mean")
            if pool == "root"
            else members.reduce(everywhere, pool, times)
            for pool in self.pools
        ]
        if detectors is not None and any_hooked([detectors]):
            # Pruning, for one, sets the weight anew in a hook before each call.
            pooled.append(members.reduce(detectors(everywhere), "max", times))
        elif detectors is not None:
            rows = members.rows if rows is None else rows
            pooled.append(peaks(h, detectors.weight, rows, members.starts))
        joined = pooled[0] if len(pooled) == 1 else torch.cat(pooled, dim=1)
        if size == self._size:
            return joined
        zeros = joined.new_zeros(self._size, joined.size(1))
        return zeros.index_copy(0, self._tensor(self._present), joined)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def _is_grouped(tree: Array, size: int) -> bool:
    """Whether each of ``size`` trees has nodes, and they stand together in the trees' order."""
    steps = np.diff(tree, prepend=-1, append=size)
    return bool(steps[0] == steps[-1] == 1 and steps.view(np.uint64).max() <= 1)


def _children(edges: Array, roots: Array, num_nodes: int) -> Array:
    """The roots' children, and the roots that have none."""
    is_root = np.zeros(num_nodes, dtype=bool)
    is_root[roots] = True
    child, parent = edges[:, is_root[edges[1]]]
    is_root[parent], is_root[child] = False, True
    return is_root.nonzero()[0]
