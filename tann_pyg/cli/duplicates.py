"""Which samples are the same, so that test samples can be looked for among the training ones."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
import torch

from tann_pyg.cli.folds import Fold
from tann_pyg.convert.graphs.graph import Graph
from tann_pyg.convert.graphs.unfolding import unfold_graph
from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.subtrees import hash_payloads, hash_rows, label_subtrees
from tann_pyg.estimators.trees import inputs
from tann_pyg.utils.arrays import scramble

_HEIGHT, _MOST_LINKS = 64, 512  # of the paths from one vertex


def count_repeats(keys: Sequence[Hashable], fold: Fold) -> int:
    """How many test samples have the key of a training sample."""
    seen = {keys[index] for index in fold.train}
    return sum(keys[index] in seen for index in fold.test)


def tree_keys(trees: NeuroTreeDataset) -> list[Hashable]:
    """Equal for trees that the model sees as equal, in whatever order unordered children stand."""
    return [key for batch in trees.scan() for key in inputs.tree_keys(batch)]


def graph_keys(graphs: Sequence[Graph]) -> list[Hashable]:
    """Equal for graphs that differ only in how vertices and edges are numbered.

    Their edges tell most graphs apart, and their unfolded paths the others, unless they are as
    symmetric as strongly regular graphs. No two graphs are compared, so the time is linear.
    """
    rough = list(map(_hash_edges, graphs))
    times = Counter(rough)
    return [
        (key, _hash_paths(graph) if times[key] > 1 else 0)
        for key, graph in zip(rough, graphs, strict=True)
    ]


def _hash_edges(graph: Graph) -> int:
    size, (start, end) = graph.num_vertices, graph.edges
    own = scramble(hash_payloads(graph.payloads, size) + np.bincount(start, minlength=size))
    return int(np.concatenate([own, scramble(scramble(own[start]) + own[end])]).sum())


def _hash_paths(graph: Graph) -> int:
    """Paths follow an edge either way, and see which way that was."""
    (start, end), size = graph.edges, graph.num_vertices
    label = hash_payloads(graph.edge_payloads, len(start))
    if graph.edge_attr is not None:
        label += hash_rows(graph.edge_attr)
    # One edge for each ordered pair of neighbours, which stands for all that join them.
    pairs, pair = np.unique([start * size + end, end * size + start], return_inverse=True)
    labels = np.zeros(len(pairs), dtype=np.int64)
    np.add.at(labels, pair.ravel(), scramble(np.concatenate([label, ~label])))
    on_edges = {"edge": (torch.from_numpy(labels), torch.arange(len(pairs), device="cpu"))}
    own = torch.from_numpy(hash_payloads(graph.payloads, size))
    on_vertices = {"vertex": (own, torch.arange(size, device="cpu"))}
    joined = Graph(size, np.array(divmod(pairs, size)), on_vertices, None, on_edges)
    tree = unfold_graph(joined, "paths", _HEIGHT, most_links=_MOST_LINKS)
    return int(label_subtrees(tree, by_columns=False).label[-1])
