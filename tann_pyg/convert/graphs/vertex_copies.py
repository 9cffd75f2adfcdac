"""The nodes of an unfolded graph, shell by shell: copies of vertices, and the links among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from tann_pyg.utils.arrays import Array, checked, grouped, inverse
from tann_pyg.utils.compiled import INT, INTS, compiled

# The edges that may be looked at from one shell of one vertex. This keeps hubs linear.
_MOST_LOOKS = 1024
_NO_LIMIT = 2**62
_TABLE = INT[:, ::1]


class Shells(NamedTuple):
    """``n`` copies of vertices, and the ``e`` links that lead from each shell to the next."""

    shell: Array
    """``[n]``, ascending. Shell 0 holds every vertex once."""
    vertex: Array
    """``[n]``."""
    peers: Array
    """``[n]``, the edges from each copy to others of its own shell, where those are counted."""
    child: Array
    """``[e]``."""
    parent: Array
    """``[e]``, ascending."""
    edge: Array
    """``[e]``, the graph's edge that each link copies."""


def layer_shells(edges: Array, num_vertices: int, height: int) -> Shells:
    """Each shell holds the neighbours of the one before, once."""
    return _walked(_walk_layers, edges, num_vertices, min(height, _NO_LIMIT))


def path_shells(edges: Array, num_vertices: int, height: int, most_links: int | None) -> Shells:
    """Shell ``k`` holds, for each source, the vertices at distance ``k`` from it.

    A source's shell is taken whole or not at all, so the result does not depend on the numbering.
    The first is always taken; a later one only if the source's links stay within ``most_links``.
    """
    limits = min(height, _NO_LIMIT), _NO_LIMIT if most_links is None else most_links
    return _walked(_walk_paths, edges, num_vertices, *limits)


def _walked(walk: Callable[..., tuple[int, int]], edges: Array, size: int, *limits: int) -> Shells:
    """What a walk finds, with the copies sorted by shell, source and vertex.

    A walk fills a table of copies and one of links as far as they have room, and counts the rest.
    """
    start, end = (checked("An edge of the graph", row, size) for row in edges)
    order, ptr = grouped(start, size)
    needed, room = (32 * size, 32 * size + len(end)), (-1, -1)
    while needed[0] > room[0] or needed[1] > room[1]:
        room = needed
        copies, links = np.empty((room[0], 4), np.int64), np.empty((room[1], 4), np.int64)
        needed = walk(copies, links, order, ptr, end, *limits)
    shell, source, vertex, peers = copies[: needed[0]].T
    child, parent, edge, _ = links[: needed[1]].T
    order = ((shell * size + source) * size + vertex).argsort()
    place = inverse(order)
    child, parent = place[child], place[parent]
    by_parent, _ = grouped(parent, len(place))
    return Shells(
        shell[order], vertex[order], peers[order], *(a[by_parent] for a in (child, parent, edge))
    )


@register_jitable
def _note(table: Array, row: int, first: int, second: int, third: int, fourth: int) -> None:
    if row < len(table):
        table[row, 0], table[row, 1], table[row, 2], table[row, 3] = first, second, third, fourth


@compiled(_TABLE, _TABLE, INTS, INTS, INTS, INT)
def _walk_layers(
    copies: Array, links: Array, order: Array, ptr: Array, end: Array, height: int
) -> tuple[int, int]:
    size = len(ptr) - 1
    # Each vertex's copy in even and in odd shells. One from before a shell's start is stale.
    copy_of = np.zeros((2, size), dtype=np.int64)
    for vertex in range(size):
        copy_of[0, vertex] = vertex
        _note(copies, vertex, 0, 0, vertex, 0)
    start, num_copies, num_links = 0, size, 0
    for shell in range(height):
        above, below, stop = copy_of[shell % 2], copy_of[1 - shell % 2], num_copies
        for vertex in range(size):
            if above[vertex] >= start:
                for edge in order[ptr[vertex] : ptr[vertex + 1]]:
                    if below[end[edge]] < stop:
                        _note(copies, num_copies, shell + 1, 0, end[edge], 0)
                        below[end[edge]], num_copies = num_copies, num_copies + 1
                    _note(links, num_links, below[end[edge]], above[vertex], edge, 0)
                    num_links += 1
        if (start := stop) == num_copies:
            break
    return num_copies, num_links


@compiled(_TABLE, _TABLE, INTS, INTS, INTS, INT, INT)
def _walk_paths(
    copies: Array, links: Array, order: Array, ptr: Array, end: Array, height: int, most_links: int
) -> tuple[int, int]:
    """A breadth-first search from each source."""
    size = len(ptr) - 1
    queue, place = np.empty(size, dtype=np.int64), np.zeros(size, dtype=np.int64)
    num_copies = num_links = 0
    for source in range(size):
        queue[0], place[source] = source, 0
        shell, start, stop, first_link = 0, 0, 1, num_links
        while start < stop:
            looks, found, found_links = 0, stop, num_links
            for vertex in queue[start:stop]:
                looks += ptr[vertex + 1] - ptr[vertex]
            for at in range(start, stop):
                vertex, peers = queue[at], 0
                last = ptr[vertex + (shell == 0 or looks <= _MOST_LOOKS)]
                for edge in order[ptr[vertex] : last]:
                    other = end[edge]
                    # A place that the queue does not confirm is left from an earlier source.
                    if place[other] >= found or queue[place[other]] != other:
                        queue[found], place[other], found = other, found, found + 1
                    if place[other] >= stop:
                        _note(
                            links, found_links, num_copies + place[other], num_copies + at, edge, 0
                        )
                        found_links += 1
                    elif place[other] >= start:
                        peers += 1
                _note(copies, num_copies + at, shell, source, vertex, peers)
            start = stop
            if shell < height and (shell == 0 or found_links - first_link <= most_links):
                shell, stop, num_links = shell + 1, found, found_links
        num_copies += stop
    return num_copies, num_links
