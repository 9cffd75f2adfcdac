"""How often each subtree stands in a tree, as hashes. Saved models rely on them."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, ROLES, SIBLING
from tann_pyg.data.subtrees import hash_payloads
from tann_pyg.estimators.trees.column_kinds import Layout, rows_of
from tann_pyg.utils.arrays import Array, offsets, scramble, to_array

_HEIGHT = 5
_MOST_ALONE = 8
_TREE_BITS = 16


def count_subtrees(batch: NeuroTree, layouts: Mapping[str, Layout]) -> tuple[Array, Array]:
    """Each mark, and the tree that has it. The batch holds at most 65,536 trees.

    A mark stands for the ``k``-th occurrence of a subtree, so two trees share as many marks as
    they share subtrees.
    """
    keys = np.sort(_subtrees(batch, layouts), axis=None)
    places = np.arange(len(keys))
    first = np.maximum.accumulate(places * (np.diff(keys, prepend=keys[:1]) != 0))
    return scramble(keys >> _TREE_BITS) + places - first, keys & 2**_TREE_BITS - 1


def subtree_scores(batch: NeuroTree, layouts: Mapping[str, Layout], parts: Array) -> Array:
    """``[N]``, from a part for each mark. The nodes with equal subtrees share theirs equally."""
    keys = _subtrees(batch, layouts)
    _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    shares = np.add.reduceat(parts, offsets(counts)[:-1]) / counts
    return np.bincount(_counted(batch), shares[which].sum(axis=0), batch[NODE]["num_nodes"])


def _subtrees(batch: NeuroTree, layouts: Mapping[str, Layout]) -> Array:
    """A column for each counted node: its subtrees' hashes, with its tree in the low bits.

    They are cut off at heights of 0 to 5. Labels are read from each of the first eight domains
    alone, and from all together.
    """
    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    source, target = to_array(batch[SIBLING]["edge_index"])
    counted = _counted(batch)
    tree = to_array(batch[NODE]["batch"])[counted]
    labels: dict[str, dict[str, tuple[Tensor, Tensor]]] = {NODE: {}, LINK: {}}
    for domain, layout in layouts.items():
        # Measurements would make every subtree unique.
        if layout.is_label or layout.flags:
            x, owners, _ = rows_of(batch, domain, layout)
            x = x.long() if layout.is_label else x[:, layout.flags].bool()
            labels[layout.owner][domain] = x, owners
    link = scramble(to_array(batch[LINK]["position"])) + hash_payloads(labels[LINK], len(child))
    alone = [{domain: rows} for domain, rows in labels[NODE].items() if domain not in ROLES]

    found = []
    for number, view in enumerate([*alone[:_MOST_ALONE], labels[NODE]]):
        label = own = scramble(hash_payloads(view, batch[NODE]["num_nodes"]) + number)
        for height in range(_HEIGHT + 1):
            if height:
                sent, label = scramble(label[child] + link), own + height
                np.add.at(label, parent, sent)
                np.add.at(label, child[target], scramble(sent[source]))
            found.append(scramble(label[counted]) >> _TREE_BITS << _TREE_BITS | tree)
    return np.array(found)


def _counted(batch: NeuroTree) -> Array:
    """All nodes, but for the deeper copies of an unfolded graph's vertices."""
    store = batch[NODE]
    if "vertex" not in store:
        return np.arange(store["num_nodes"])
    vertex = to_array(store["vertex"])
    return ((vertex < 0) | (vertex == to_array(store["n_id"]))).nonzero()[0]
