"""The nodes of an unfolded graph, shell by shell: copies of vertices, and the links among them."""

from typing import NamedTuple

import numpy as np

from tann_pyg.data.arrays import Array, among, offsets, ranges, stable_order

# The edges that may be looked at from one shell of one vertex. This keeps hubs linear.
_MOST_LOOKS = 1024


class Shell(NamedTuple):
    """``n`` copies of vertices, and the ``e`` links that lead to them from the shell before."""

    vertex: Array
    """``[n]``."""
    child: Array
    """``[e]``, places in this shell."""
    parent: Array
    """``[e]``, ascending, places in the shell before."""
    edge: Array
    """``[e]``, the graph's edge that each link copies."""
    peers: Array
    """``[n]``, the edges from each copy to others of its own shell, where those are counted."""


class Neighbours:
    """A graph's edges, by the vertex that they leave."""

    def __init__(self, edges: Array, num_vertices: int) -> None:
        self.degree = np.bincount(edges[0], minlength=num_vertices)
        self._starts = offsets(self.degree)
        self._order = stable_order(edges[0])
        self._ends = edges[1]

    def leaving(self, vertices: Array, counts: Array) -> tuple[Array, Array, Array]:
        """For the first ``counts`` edges of ``vertices``: whose it is, its number and its end."""
        edge = self._order[ranges(self._starts[vertices], counts)]
        return np.arange(len(vertices)).repeat(counts), edge, self._ends[edge]


def first_shell(num_vertices: int) -> Shell:
    """Every vertex once."""
    none = np.arange(0)
    return Shell(np.arange(num_vertices), none, none, none, np.zeros(num_vertices, dtype=np.int64))


def layer_shells(neighbours: Neighbours, height: int) -> list[Shell]:
    """Each shell holds the neighbours of the one before, once."""
    shells = [first_shell(len(neighbours.degree))]
    while len(shells) <= height:
        above = shells[-1].vertex
        parent, edge, end = neighbours.leaving(above, neighbours.degree[above])
        if not len(end):
            break
        vertex, child = np.unique(end, return_inverse=True)
        shells.append(Shell(vertex, child, parent, edge, np.zeros_like(vertex)))
    return shells


def path_shells(neighbours: Neighbours, height: int, most_links: int | None) -> list[Shell]:
    """Shell ``k`` holds, for each source, the vertices at distance ``k`` from it.

    A source's shell is taken whole or not at all, so the result does not depend on the numbering.
    The first is always taken; a later one only if the source's links stay within ``most_links``.
    """
    size = len(neighbours.degree)
    shells = [first_shell(size)]
    source = np.arange(size)
    seen = current = source * size + source  # a copy's key is its source, then its vertex
    num_links = np.zeros(size, dtype=np.int64)
    while True:
        above, is_first = shells[-1], len(shells) == 1
        counts = neighbours.degree[above.vertex]
        if not is_first:
            counts *= (np.bincount(source, counts) <= _MOST_LOOKS)[source]
        parent, edge, end = neighbours.leaving(above.vertex, counts)
        source = source[parent]
        keys = source * size + end
        above.peers[:] = np.bincount(parent[among(keys, current)], minlength=len(counts))
        if len(shells) > height:
            return shells
        new = (~among(keys, seen)).nonzero()[0]
        num_links += np.bincount(source[new], minlength=size)
        if most_links is not None and not is_first:
            new = new[num_links[source[new]] <= most_links]
        if not len(new):
            return shells
        current, child = np.unique(keys[new], return_inverse=True)
        source, vertex = np.divmod(current, size)
        shells.append(Shell(vertex, child, parent[new], edge[new], np.zeros_like(vertex)))
        seen = np.sort(np.concatenate([seen, current]), kind="stable")
