"""Dominators and their frontiers (Cooper, Harvey and Kennedy 2001), for structured programs."""

from typing import NamedTuple


class Dominance(NamedTuple):
    """Lists with an entry for each vertex. Vertex 0 dominates all."""

    dominated: list[list[int]]  # immediately, ascending
    frontier: list[list[int]]
    joins: list[list[int]]  # the successors that have another way in
    spans: list[range]  # in a preorder of the dominator tree: the vertex, and all that it dominates

    def meetings(self, bound: list[int], read: list[int]) -> set[int]:
        """Where a value that is set at the vertices ``bound`` can meet another, and be ``read``.

        If the first of them comes before every read, no meeting outside its reach matters. That
        keeps a loop's own variables from going round all the loops outside it.
        """
        spans = self.spans
        reach = spans[bound[0]][1:]
        for vertex in read:
            if spans[vertex].start not in reach:
                reach = spans[0]
                break
        found: set[int] = set()
        waiting = list(bound)
        for vertex in waiting:
            for join in self.frontier[vertex]:
                if join not in found and spans[join].start in reach:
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
    result = Dominance([[] for _ in before], [[] for _ in before], [[] for _ in before], [])
    dominated, frontier, joins, spans = result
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
    counts, free = [1] * size, [1] * size
    for vertex in range(size - 1, 0, -1):
        counts[above[vertex]] += counts[vertex]
    spans.append(range(size))
    for vertex in range(1, size):
        start = free[above[vertex]]
        free[above[vertex]], free[vertex] = start + counts[vertex], start + 1
        spans.append(range(start, start + counts[vertex]))
    return result
