"""Where a payload stands in its tree, so that it can be compared with those of other trees."""

import numpy as np

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, LINK, NODE
from tann_pyg.utils.arrays import Array, scramble, to_array

KEYS = "field"
"""The domain of a JSON document's keys."""
_BASE = 1_000_003


def node_places(batch: NeuroTree) -> Array:
    """A hash of the keys and positions on a path from the root to each node. Models save them."""
    (child, parent), size = to_array(batch[CHILD_OF]["edge_index"]), batch[NODE]["num_nodes"]
    steps, above = np.zeros(size + 1, dtype=np.int64), np.full(size + 1, size)
    steps[child], above[child] = to_array(batch[LINK]["position"]) + 1, parent
    if KEYS in batch.domain_names and not batch.is_ragged(KEYS) and batch[KEYS]["x"].dim() == 1:
        keys, nodes = batch.payload(KEYS)
        steps[to_array(nodes)] += to_array(keys.long())
    places, power = scramble(steps) * (steps != 0), np.full(1, _BASE)
    while (above != size).any():  # each round doubles the length of the paths
        places, above, power = places + power * places[above], above[above], power * power
    return places[:size]


def common_places(places: Array, tree: Array, num_trees: int) -> Array:
    """Those that most trees have, ascending. ``tree`` has each place's tree."""
    found, which = np.unique(places, return_inverse=True)
    holders = np.bincount(np.unique(which * num_trees + tree) // num_trees)
    return found[2 * holders > num_trees]
