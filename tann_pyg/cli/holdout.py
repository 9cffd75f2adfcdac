"""The test set, and what it shares with the training set."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from tann_pyg.data import NeuroTreeDataset, NeuroTreeLoader, find_roots
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.data.subtrees import label_subtrees


def hold_out(groups: Sequence[Hashable], seed: int) -> tuple[list[int], list[int]]:
    """Training and test indices. Each group of two or more gives a fifth, and at least one.

    scikit-learn's stratified split refuses a class of one, and more classes than test samples.
    """
    members = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(groups)).tolist():
        members[groups[index]].append(index)
    train, test = [], []
    for indices in members.values():
        size = max(1, round(len(indices) / 5)) if len(indices) > 1 else 0
        test += indices[:size]
        train += indices[size:]
    return sorted(train), sorted(test)


def count_repeats(test: NeuroTreeDataset, train: NeuroTreeDataset) -> int:
    """How many test trees equal a training tree, as the model sees them."""
    seen = set(_root_hashes(train))
    return sum(root in seen for root in _root_hashes(test))


def count_repeated_rows(
    test: Sequence[Mapping[str, Hashable]], train: Sequence[Mapping[str, Hashable]]
) -> int:
    """How many test rows have the inputs of a training row."""
    seen = {tuple(row.values()) for row in train}
    return sum(tuple(row.values()) in seen for row in test)


def _root_hashes(trees: NeuroTreeDataset) -> list[int]:
    hashes = []
    for batch in NeuroTreeLoader(trees, batch_size=256):
        roots = find_roots(batch[CHILD_OF].edge_index, batch[NODE].num_nodes)
        hashes += label_subtrees(batch).label[roots.numpy()].tolist()
    return hashes
