"""Which samples are the same, so that test samples can be looked for among the training ones."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import networkx as nx
import numpy as np

from tann_pyg.cli.folds import Fold
from tann_pyg.convert.graph import Graph
from tann_pyg.data import NeuroTreeDataset, find_roots
from tann_pyg.data.arrays import Array, scramble
from tann_pyg.data.schema import CHILD_OF
from tann_pyg.data.subtrees import hash_payloads, hash_rows, label_subtrees

_AT_ONCE = 256
_MOST_ROUNDS = 16  # of refinement, which on a long path would go on and on


def count_repeats(keys: Sequence[Hashable], fold: Fold) -> int:
    """How many test samples have the key of a training sample."""
    seen = {keys[index] for index in fold.train}
    return sum(keys[index] in seen for index in fold.test)


def tree_keys(trees: NeuroTreeDataset) -> list[Hashable]:
    """Equal for trees that the model sees as equal, in whatever order unordered children stand."""
    keys = []
    for part in np.array_split(np.arange(len(trees)), -(-len(trees) // _AT_ONCE)):
        batch = trees.batch(part, hints=False)
        label = label_subtrees(batch, by_columns=False).label
        keys += label[find_roots(batch[CHILD_OF].edge_index, len(label)).numpy()].tolist()
    return keys


def graph_keys(graphs: Sequence[Graph]) -> list[Hashable]:
    """Equal for graphs that differ only in how vertices and edges are numbered.

    Colour refinement sorts out nearly all pairs, and networkx checks the rest.
    """
    found: dict[bytes, list[tuple[Graph, Array]]] = defaultdict(list)
    keys: list[Hashable] = []
    for graph in graphs:
        colours, is_decisive = _refine(graph)
        alike = found[digest := np.sort(colours).tobytes()]
        matches = (is_decisive or _are_isomorphic(each, (graph, colours)) for each in alike)
        number = next((at for at, match in enumerate(matches) if match), len(alike))
        if number == len(alike):
            alike.append((graph, colours))
        keys.append((digest, number))
    return keys


def _refine(graph: Graph) -> tuple[Array, bool]:
    """Weisfeiler-Leman colours, and whether they settled on a different one for each vertex."""
    size, (start, end) = graph.num_vertices, graph.edges
    colours = scramble(hash_payloads(graph.payloads, size))
    features = 0 if graph.edge_attr is None else hash_rows(graph.edge_attr)
    edge = scramble(hash_payloads(graph.edge_payloads, len(start)) + features)
    distinct = len(np.unique(colours))
    for _ in range(_MOST_ROUNDS):
        refined = scramble(colours)
        np.add.at(refined, end, scramble(colours[start] + edge))
        np.add.at(refined, start, scramble(colours[end] - edge))
        colours, before, distinct = refined, distinct, len(np.unique(refined))
        if distinct == before:
            return colours, distinct == size
    return colours, False


def _are_isomorphic(*pair: tuple[Graph, Array]) -> bool:
    # Symmetric vertices are often interchangeable, so pairing them off as they come may do.
    if np.array_equal(_edges_by_colour(*pair[0]), _edges_by_colour(*pair[1])):
        return True
    first, second = (nx.DiGraph() for _ in pair)
    for made, (graph, colours) in zip((first, second), pair, strict=True):
        made.add_nodes_from((at, {"colour": each}) for at, each in enumerate(colours.tolist()))
        made.add_edges_from(graph.edges.T.tolist())
    return nx.vf2pp_is_isomorphic(first, second, node_label="colour")


def _edges_by_colour(graph: Graph, colours: Array) -> Array:
    start, end = colours.argsort(kind="stable").argsort()[graph.edges]
    return np.sort(start * len(colours) + end)
