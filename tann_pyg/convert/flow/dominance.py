"""Dominators and their frontiers (Cooper, Harvey and Kennedy 2001), for structured programs."""

from collections.abc import Iterable
from typing import NamedTuple


class Dominance(NamedTuple):
    """Lists with an entry for each vertex. Vertex 0 dominates all."""

    dominated: list[list[int]]  # immediately, ascending
    frontier: list[list[int]]
    joins: list[list[int]]  # the successors that have another way in

    def meetings(self, vertices: Iterable[int]) -> set[int]:
        """Where a value that is set at these vertices can meet another."""
        found: set[int] = set()
        waiting = list(vertices)
        for vertex in waiting:
            for join in self.frontier[vertex]:
                if join not in found:
                    found.add(join)
                    waiting.append(join)
        return found


def find_dominance(before: list[list[int]], entries: set[int]) -> Dominance:
    """One pass is enough, since the only edges that go down lead back to a loop's head.

    Args:
        before: Each vertex's predecessors.
        entries: Where running can start. Edges from dead code into live code are left out.
    """
    size = len(before)
    above, live = [0] * size, [False] * size
    result = Dominance([[] for _ in before], [[] for _ in before], [[] for _ in before])
    dominated, frontier, joins = result
    meeting = []
    for vertex in range(1, size):
        sources = before[vertex]
        if len(sources) == 1 and sources[0] < vertex:
            top = sources[0]
            live[vertex] = live[top]
        else:
            # From the last to the first, so that a long ladder is climbed only once.
            forward = sorted((source for source in sources if source < vertex), reverse=True)
            alive = [source for source in forward if live[source]]
            live[vertex] = bool(alive) or vertex in entries
            forward = alive or forward
            top = forward[0] if forward else 0
            for other in forward:
                while top != other:
                    if top > other:
                        top = above[top]
                    else:
                        other = above[other]
            meeting.append(vertex)
        above[vertex] = top
        dominated[top].append(vertex)
    for join in meeting:
        for source in before[join]:
            if live[source] == live[join]:
                joins[source].append(join)
                while source != above[join] and join not in frontier[source][-1:]:
                    frontier[source].append(join)
                    source = above[source]
    return result
