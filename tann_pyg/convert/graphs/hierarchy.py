"""The rule that makes a graph a neurotree: a hierarchy is kept, and the rest is unfolded."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch

from tann_pyg.convert.graphs.graph import Graph
from tann_pyg.convert.graphs.unfolding import UNFOLDINGS, unfold_graph
from tann_pyg.data import NeuroTree
from tann_pyg.data.from_edge_index import under_one_root
from tann_pyg.data.levels import describe_path, find_cycle
from tann_pyg.utils.arrays import Array, grouped, kept_columns, ranks, to_array

DOWN, UP, FROM_ROOT = DIRECTIONS = ("parent_to_child", "child_to_parent", "from_root")
Keys = Sequence[Any]


class Converted(NamedTuple):
    """A graph's tree. The other fields are ``None`` if the graph was unfolded."""

    tree: NeuroTree
    edges: Array | None = None
    """The graph's edge that each link stands for, but for the last links, to an added root."""
    root: int | None = None
    """The vertex at the top, unless the graph is a forest."""


@dataclass(frozen=True)
class Rule:
    """The options that ``from_networkx`` and ``ToNeuroTree`` share, checked."""

    unfold: str | None
    height: int | None
    direction: str | None
    ordered: bool

    @classmethod
    def of(cls, unfold: Any, height: Any, direction: Any, ordered: Any, rooted: bool) -> "Rule":
        """The rule for a user's arguments. ``rooted`` says whether they include a root."""
        choices = ("unfold", unfold, UNFOLDINGS), ("direction", direction, DIRECTIONS)
        for name, value, known in choices:
            if value is not None and value not in known:
                raise ValueError(f"Unknown {name}={value!r}. Choose from {', '.join(known)}.")
        if height is not None and not (isinstance(height, Integral) and int(height) >= 1):
            raise ValueError(f"height must be a whole number of at least 1, not {height!r}.")
        if height is not None and unfold == "siblings":
            raise ValueError("unfold='siblings' has one level, so it takes no height.")
        if unfold is not None and (rooted or direction == FROM_ROOT or ordered):
            lacks = "no order" if ordered else "no root"
            raise ValueError(
                f"A graph that is unfolded has {lacks}. Leave out either unfold={unfold!r} or "
                f"{'ordered=True' if ordered else 'the root'}."
            )
        # Recorded, so that a model of rooted trees is never given the same trees unfolded.
        direction = FROM_ROOT if rooted and direction is None else direction
        return cls(unfold, None if height is None else int(height), direction, bool(ordered))

    def convert(
        self, graph: Graph, directed: bool, root: int | None, keys: Keys, converter: str
    ) -> Converted:
        """Apply the rule. Errors call the vertices by their ``keys``."""
        if not graph.num_vertices:
            raise ValueError("The graph is empty, and a neurotree needs at least one node.")
        if root is None and self.direction == FROM_ROOT:
            raise ValueError(
                "The graph is read from its root (direction='from_root'), but none is named. "
                "Pass root=, or give the graph an attribute 'root'."
            )
        if self.unfold is not None or (not directed and root is None):
            if self.ordered and graph.edges.size:
                raise ValueError(
                    "An undirected graph is unfolded, and then has no order. For a tree, pass "
                    "root=; otherwise leave out ordered=True."
                )
            if directed and self.direction == UP:
                graph = graph._replace(edges=graph.edges[[1, 0]])
            return Converted(unfold_graph(graph, self.unfold or "paths", self.height, converter))
        edges = np.arange(graph.edges.shape[1])
        if root is not None and not directed:
            edges = _away_from(root, graph, keys)
            graph = _with_edges(graph, edges)
            parent, child = graph.edges
        else:
            row = int(self._points_up(graph, root))
            parent, child = graph.edges[row], graph.edges[1 - row]
        if cycle := find_cycle(graph.edges[0], graph.edges[1], graph.num_vertices):
            raise _cycle_error(cycle, keys, "Pass")
        roots = _absent(child, graph.num_vertices)
        if root is not None and roots.tolist() != [root]:
            raise ValueError(
                f"root={keys[root]!r} must be the one node at the top, but the nodes with no "
                f"parent are {_some(roots, keys)}. Leave out root=, or pass direction=."
            )
        several = len(roots) > 1
        if several and self.direction is None and len(_absent(parent, graph.num_vertices)) == 1:
            raise ValueError(
                f"Read from parent to child, the graph has {len(roots)} roots "
                f"({_some(roots, keys)}); read the other way, it has one "
                f"({_some(_absent(parent, graph.num_vertices), keys)}). Pass direction={UP!r} if "
                f"edges point to parents, or else direction={DOWN!r}."
            )
        tree = _assemble(graph, child, parent, roots, self.ordered, converter)
        return Converted(tree, edges, None if several else int(roots[0]))

    def _points_up(self, graph: Graph, root: int | None) -> bool:
        return root in graph.edges[1] if self.direction == FROM_ROOT else self.direction == UP


def _assemble(
    graph: Graph, child: Array, parent: Array, roots: Array, ordered: bool, converter: str
) -> NeuroTree:
    size, edge_attr = graph.num_vertices, graph.edge_attr
    edges, vertex = np.array([child, parent]), np.arange(size)
    position = ranks(parent) if ordered else np.zeros(len(parent), dtype=np.int64)
    if len(roots) > 1:
        edges, position, edge_attr = under_one_root(edges, position, edge_attr, roots, size)
        vertex = np.append(vertex, -1)
    return NeuroTree.assemble(
        len(vertex),
        torch.from_numpy(edges),
        torch.from_numpy(position),
        graph.payloads,
        edge_attr=edge_attr,
        link_payloads=graph.edge_payloads,
        node_attrs=graph.node_attrs(vertex),
        strings=graph.strings,
        converter=converter,
    )


def _away_from(root: int, graph: Graph, keys: Keys) -> Array:
    """The edges of an undirected tree that lead from a parent to a child."""
    start, end = graph.edges
    order, bounds = grouped(start, graph.num_vertices)
    ends, ptr = end[order].tolist(), bounds.tolist()
    parents, reached = [-1] * graph.num_vertices, [root]
    parents[root] = root
    for vertex in reached:
        for other in ends[ptr[vertex] : ptr[vertex + 1]]:
            if parents[other] < 0:
                parents[other] = vertex
                reached.append(other)
    parent = np.array(parents)
    if len(reached) < graph.num_vertices:
        raise ValueError(
            f"With root={keys[root]!r} the graph must be one tree, but no path leads from there to "
            f"{_some((parent < 0).nonzero()[0], keys)}. Leave out root= to unfold the graph."
        )
    down = parent[end] == start
    if (~(down | (parent[start] == end)) | (start == end)).any():
        import networkx as nx  # which is slow to import

        cycle = nx.find_cycle(nx.Graph(graph.edges.T.tolist()))
        raise _cycle_error([*dict(cycle), cycle[0][0]], keys, "In place of root=, pass")
    return down.nonzero()[0]


def _with_edges(graph: Graph, kept: Array) -> Graph:
    payloads = {}
    for domain, (x, owners) in graph.edge_payloads.items():
        rows, places = kept_columns(to_array(owners), kept, graph.edges.shape[1])
        payloads[domain] = x[torch.from_numpy(rows)], torch.from_numpy(places)
    edge_attr = None if graph.edge_attr is None else graph.edge_attr[torch.from_numpy(kept)]
    return graph._replace(edges=graph.edges[:, kept], edge_attr=edge_attr, edge_payloads=payloads)


def _absent(vertices: Array, size: int) -> Array:
    return (np.bincount(vertices, minlength=size) == 0).nonzero()[0]


def _some(vertices: Array, keys: Keys) -> str:
    shown = ", ".join(f"{keys[vertex]!r:.40}" for vertex in vertices[:3].tolist())
    return shown if len(vertices) <= 3 else f"{shown} and {len(vertices) - 3} more"


def _cycle_error(cycle: list[int], keys: Keys, advice: str) -> ValueError:
    path = describe_path([f"{keys[vertex]!r:.40}" for vertex in cycle])
    other_way = ", or remove the self-loops" if len(cycle) == 2 else ""
    return CyclicError(
        f"A hierarchy cannot hold a cycle, but {path} is one.",
        f"{advice} unfold='paths' to unroll the graph{other_way}.",
    )


class CyclicError(ValueError):
    """A cycle in a hierarchy. Its ``args`` are the finding and the way out."""

    def __str__(self) -> str:
        return " ".join(self.args)
