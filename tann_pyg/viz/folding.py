"""Which nodes of a large DAG a picture shows, and what stands for the rest."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, dijkstra

from tann_pyg.data.levels import heights
from tann_pyg.utils.arrays import Array, offsets, stable_order

_NEXT_SIBLING = 0.4  # how much later than a larger one a child is shown, in levels


class Fold(NamedTuple):
    """A box for the hidden children of one node, and all that is hidden below them."""

    link: int
    """The first hidden child's, whose place the box takes."""
    size: int
    total: float
    """The sum of its nodes' weights."""
    leads_to: list[int]
    """The shown nodes below it that have no shown parent."""


class View(NamedTuple):
    """The part of a DAG that is drawn."""

    depths: dict[int, int]
    """For each shown node, the longest path from a root."""
    links: Array
    """Those that join two shown nodes."""
    folds: dict[int, Fold]
    """By their parents; that of further roots is ``-1``."""


def fold(
    child: Array, parent: Array, weights: Array, most: int, wanted: Iterable[int] = ()
) -> View:
    """Up to ``most`` nodes whole; of more, the ``wanted`` and those nearest to them and the roots.

    ``weights`` has a number for each node. A shared node counts in each fold that lies above it.
    """
    # One node above the roots lets a forest fold as a tree does.
    top, num_links = len(weights), len(child)
    roots = (np.bincount(child, minlength=top) == 0).nonzero()[0]
    child, parent = np.append(child, roots), np.append(parent, np.full_like(roots, top))
    order, starts = stable_order(parent), offsets(np.bincount(parent, minlength=top + 1))
    below = child[order]
    depths = heights(parent, child, top + 1) - 1

    is_shown = np.full(top + 1, top <= most)
    if top > most:
        seeds = [top, *roots[:1].tolist(), *wanted]
        sizes = _sizes(_graph(below, starts), top)
        is_shown[_choose(below, starts, sizes, seeds, most * 2 // 3)] = True
        # A lone leaf takes no more room than its fold would.
        cut = (is_shown[parent] & ~is_shown[child]).nonzero()[0]
        lone = child[cut[np.bincount(parent[cut])[parent[cut]] == 1]]
        is_shown[lone[starts[lone] == starts[lone + 1]]] = True
    shown = is_shown[:top].nonzero()[0]
    is_shown[top] = True
    links = (is_shown[child] & is_shown[parent]).nonzero()[0]
    orphans = set(shown.tolist()) - set(child[links].tolist())

    # A link into a shown node is led to a childless twin, so that a search ends there.
    ends = np.where(is_shown[below], top + 1 + shown.searchsorted(below), below)
    hidden = _graph(ends, np.pad(starts, (0, len(shown)), "edge"))
    folds = {}
    for node in [*shown[depths[shown].argsort(kind="stable")[::-1]].tolist(), top]:
        own = order[starts[node] : starts[node + 1]]
        if len(own := own[~is_shown[child[own]]]):
            reached = breadth_first_order(hidden, node, return_predecessors=False)[1:]
            inside = reached[reached < top]
            found = orphans.intersection(shown[reached[reached > top] - top - 1].tolist())
            orphans -= found
            box = Fold(int(own[0]), len(inside), float(weights[inside].sum()), sorted(found))
            folds[-1 if node == top else node] = box
    return View({int(node): int(depths[node]) for node in shown}, links[links < num_links], folds)


def _graph(ends: Array, starts: Array) -> scipy.sparse.csr_array:
    parts = (np.ones(len(ends)), ends.astype(np.int32), starts.astype(np.int32))
    return scipy.sparse.csr_array(parts, shape=(len(starts) - 1,) * 2)


def _sizes(graph: scipy.sparse.csr_array, top: int) -> Array:
    """The size of each subtree in the tree of shortest paths."""
    nearest, via = dijkstra(graph, indices=top, return_predecessors=True)
    sizes, order = [1] * len(via), nearest.argsort(kind="stable")[:0:-1]
    for node, above in zip(order.tolist(), via[order].tolist(), strict=True):
        sizes[above] += sizes[node]
    return np.array(sizes)


def _choose(below: Array, starts: Array, sizes: Array, seeds: list[int], most: int) -> list[int]:
    """Open the cheapest fold by its largest child, again and again.

    No row or chain grows long, since it would shrink the whole picture.
    """
    longest = max(most // 5, 2)
    shown = dict.fromkeys(seeds)
    waiting: list[tuple[float, int, int, list[int]]] = []
    folded: set[int] = set()

    def offer(node: int, cost: float, level: int) -> None:
        if len(children := below[starts[node] : starts[node + 1]]):
            folded.add(node)
            largest = children[(-sizes[children]).argsort(kind="stable")[:longest]]
            if level < longest:
                heapq.heappush(waiting, (cost, node, level, largest.tolist()))

    for node in shown:
        offer(node, 0, 0)
    while waiting and len(shown) + len(folded) <= most:
        cost, node, level, (new, *rest) = heapq.heappop(waiting)
        if rest:
            heapq.heappush(waiting, (cost + _NEXT_SIBLING, node, level, rest))
        elif starts[node + 1] - starts[node] <= longest:
            folded.remove(node)
        if new not in shown:
            shown[new] = None
            offer(new, cost + 1, level + 1)
    return list(shown)
