"""Which samples are the same, so that test samples can be looked for among the training ones."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

import networkx as nx
import numpy as np
from torch import Tensor

from tann_pyg.cli.folds import Fold
from tann_pyg.convert.graph import Graph
from tann_pyg.data import NeuroTree, NeuroTreeDataset, find_roots
from tann_pyg.data.arrays import Array, offsets, scramble, stable_order, to_array
from tann_pyg.data.levels import heights
from tann_pyg.data.schema import CHILD_OF, LINK, SIBLING
from tann_pyg.data.subtrees import hash_payloads, hash_rows, payload_labels

_AT_ONCE = 256
_MOST_ROUNDS = 16  # of refinement, which on a long path would go on and on


def count_repeats(keys: Sequence[Hashable], fold: Fold) -> int:
    """How many test samples have the key of a training sample."""
    seen = {keys[index] for index in fold.train}
    return sum(keys[index] in seen for index in fold.test)


def tree_keys(trees: NeuroTreeDataset) -> list[Hashable]:
    """Equal for trees that the model sees as equal, in whatever order unordered children stand."""
    parts = np.array_split(np.arange(len(trees)), -(-len(trees) // _AT_ONCE))
    return [key for part in parts for key in _root_hashes(trees.batch(part, hints=False))]


def _root_hashes(batch: NeuroTree) -> list[int]:
    """As ``label_subtrees``, which also tells apart the orders in which edges are stored."""
    edge_index, position = batch[CHILD_OF].edge_index, to_array(batch[LINK].position)
    child, parent = to_array(edge_index)
    totals = scramble(payload_labels(batch))
    link = scramble(
        scramble(position) + payload_labels(batch, LINK) + _hashes(batch[LINK].get("x"))
    )
    source, target = to_array(batch[SIBLING].edge_index)
    joined = scramble(link[source]) + link[target] + _hashes(batch[SIBLING].get("edge_attr"))
    np.add.at(totals, parent[source], scramble(joined))
    level = heights(child, parent, len(totals))[parent]
    by_level = stable_order(level)
    for start, stop in pairwise(offsets(np.bincount(level)).tolist()):
        links = by_level[start:stop]
        np.add.at(totals, parent[links], scramble(totals[child[links]] + link[links]))
    return totals[find_roots(edge_index, len(totals)).numpy()].tolist()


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
    edge = scramble(hash_payloads(graph.edge_payloads, len(start)) + _hashes(graph.edge_attr))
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


def _hashes(rows: Tensor | None) -> Array | int:
    return 0 if rows is None else hash_rows(rows)
