"""The vector that routes a graph or a neurotree, where the user names none."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from tann_pyg.data import NeuroTree, label_id
from tann_pyg.data.payloads import whole_rows
from tann_pyg.data.schema import NODE
from tann_pyg.utils.arrays import Array, scramble, to_array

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
    for part in _parts(batch):
        owner = tree[part.nodes]
        np.add.at(tokens, (owner[part.rows], part.token_buckets), 1 / sizes[owner[part.rows]])
        means = part.values / np.bincount(owner)[owner, None]
        np.add.at(numbers, (owner[:, None], part.value_buckets), means)
    return np.hstack([np.sqrt(tokens), numbers, np.log(sizes)[:, None]]).astype(np.float32)


def name_graph_summary(width: int) -> list[str]:
    """A name for each entry of ``summarize_graph``."""
    return [*(f"mean x[{at}]" for at in range(width - 2)), "log(1 + nodes)", "log(1 + edges)"]


def name_tree_summary(batches: Iterable[NeuroTree]) -> list[str]:
    """A name for each entry of ``summarize_trees``: the commonest thing that these trees hash to
    it. A router cannot know them by itself, since a saved model holds none of its training texts.
    """
    found: list[Counter[str]] = [Counter() for _ in range(2 * _BUCKETS)]
    for batch in batches:
        strings = batch.string_table
        for part in _parts(batch):
            ids, first, times = np.unique(part.ids, return_index=True, return_counts=True)
            for token, bucket, number in zip(ids, part.token_buckets[first], times, strict=True):
                text = token if (known := strings.get(token)) is None else known
                found[bucket][f"share of {part.domain}={text}"] += number
            for channel, bucket in zip(part.channels, part.value_buckets, strict=True):
                index = f"[{channel}]" * (len(part.channels) > 1)
                found[_BUCKETS + bucket][f"mean {part.domain}{index}"] += len(part.nodes)
    names = [
        f"{each.most_common(1)[0][0]}{' etc.' * (len(each) > 1)}"
        if each
        else f"{'share of other tokens' if at < _BUCKETS else 'mean of other numbers'} #{at}"
        for at, each in enumerate(found)
    ]
    return [*names, "log(nodes)"]


class _Part(NamedTuple):
    """One domain's payloads, and the buckets that they are hashed to."""

    domain: str
    nodes: Array
    rows: Array
    """The payloads that are tokens."""
    ids: Array
    token_buckets: Array
    channels: range
    """Those that count as amounts."""
    values: Array
    value_buckets: Array


def _parts(batch: NeuroTree) -> Iterator[_Part]:
    for domain in batch.domain_names:
        x, nodes = batch.payload(domain)
        if not len(nodes):
            continue
        rows, ids = whole_rows(x)
        x = x.reshape(len(nodes), -1)
        are_texts = len(ids) and ids.max() > 2**53  # whose ids are no amounts
        channels = range(0, 0 if are_texts else x.size(1), -(-x.size(1) // _CHANNELS))
        yield _Part(
            domain,
            to_array(nodes),
            rows,
            ids,
            scramble(ids + label_id(domain)) % _BUCKETS,
            channels,
            to_array(x[:, : channels.stop : channels.step].double()),
            (label_id(domain) % _BUCKETS + np.arange(len(channels))) % _BUCKETS,
        )
