"""The vector that routes a graph or a neurotree, where the user names none."""

from typing import Any

import numpy as np
import torch

from tann_pyg.data import NeuroTree, label_id
from tann_pyg.data.arrays import Array, scramble, to_array
from tann_pyg.data.payloads import whole_rows
from tann_pyg.data.schema import NODE

_BUCKETS = 256
_CHANNELS = 64  # of a numeric payload that count


def summarize_graph(data: Any) -> Array:
    """The mean of ``x``, and the logarithms of the counts of nodes and edges."""
    if hasattr(data, "node_types"):
        raise ValueError("A HeteroData has no default summary. Say what routes it with features=.")
    sizes = np.log1p([data.num_nodes, data.num_edges])
    if (x := data.get("x")) is None:
        return sizes
    x = x.to_dense().double()
    means = torch.atleast_1d(x.sum(dim=0)).flatten() / max(x.size(0), 1)
    return np.concatenate([to_array(means), sizes])


def summarize_trees(batch: NeuroTree) -> Array:
    """For each tree, its tokens' shares, its numeric payloads' means and its size.

    They are hashed into one width, so that trees with different domains can be compared. Saved
    routers rely on these hashes.
    """
    num_nodes = batch[NODE]["num_nodes"]
    tree = to_array(batch[NODE].batch) if "batch" in batch[NODE] else np.zeros(num_nodes, dtype=int)
    sizes = np.bincount(tree)
    tokens, numbers = np.zeros((2, len(sizes), _BUCKETS))
    for domain in batch.domain_names:
        x, nodes = batch.payload(domain)
        owner = tree[to_array(nodes)]
        if not len(owner):
            continue
        rows, ids = whole_rows(x)
        bucket = scramble(ids + label_id(domain)) % _BUCKETS
        np.add.at(tokens, (owner[rows], bucket), 1 / sizes[owner[rows]])
        if len(ids) and ids.max() > 2**53:
            continue  # the ids of texts, which are no amounts
        values = to_array(x.reshape(len(owner), -1).double())
        values = values[:, :: -(-values.shape[1] // _CHANNELS)]
        bucket = (label_id(domain) % _BUCKETS + np.arange(values.shape[1])) % _BUCKETS
        np.add.at(numbers, (owner[:, None], bucket), values / np.bincount(owner)[owner, None])
    return np.hstack([np.sqrt(tokens), numbers, np.log(sizes)[:, None]]).astype(np.float32)
