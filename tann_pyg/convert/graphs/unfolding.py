"""Any graph, unfolded into a hierarchy."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.convert.graphs.graph import Graph, Payloads
from tann_pyg.convert.graphs.vertex_copies import Shells, layer_shells, path_shells
from tann_pyg.data import NeuroTree
from tann_pyg.data.from_edge_index import neutral_rows
from tann_pyg.data.schema import DEGREE, ROLES
from tann_pyg.data.subtrees import hash_payloads, hash_rows
from tann_pyg.utils.arrays import (
    Array,
    add_hashes,
    distinct,
    kept_columns,
    rows_by_owner,
    scramble,
    to_array,
)

UNFOLDINGS = ("paths", "layers", "siblings")
_HEIGHTS = {"paths": 5, "layers": 3}
_MOST_LINKS = 32  # below one vertex, where no height is asked for


def unfold_graph(
    graph: Graph,
    unfold: str = "paths",
    height: int | None = None,
    converter: str = "",
    most_links: int | None = None,
) -> NeuroTree:
    """The neurotree of any graph. It does not depend on how vertices and edges are numbered.

    Node ``i`` is vertex ``i`` and has its targets. The deeper copies of vertices follow, and
    last comes an empty root above the vertices. ``tree["node"].vertex`` tells what a node copies.

    Args:
        unfold: One of ``UNFOLDINGS``.
        height: How many edges away a vertex sees. For ``"paths"`` the default is 5, or less where
            a vertex's DAG would have more than 32 links; for ``"layers"`` it is 3.
        converter: What the tree records.
        most_links: The limit to a vertex's DAG that goes with a ``height``.
    """
    edges, size = graph.edges, graph.num_vertices
    degree = np.bincount(edges[0], minlength=size)
    graph = graph._replace(payloads=_joined(graph.payloads, {DEGREE: _above(degree, 0)}))
    if unfold == "siblings":
        return _as_siblings(graph, converter)
    most = int(height or _HEIGHTS[unfold])
    if unfold == "layers":
        return _assemble(graph, layer_shells(edges, size, most), {}, converter)
    shells = path_shells(edges, size, most, most_links if height else _MOST_LINKS)
    return _assemble(graph, *_merged(graph, shells), converter)


def _as_siblings(graph: Graph, converter: str) -> NeuroTree:
    """A_c holds numbers only, so an edge's other payloads go to the vertex that it leaves."""
    start = torch.from_numpy(graph.edges[0])
    moved = {name: (x, start[edges]) for name, (x, edges) in graph.edge_payloads.items()}
    return _assemble(
        graph._replace(payloads=_joined(graph.payloads, moved), edge_attr=None, edge_payloads={}),
        layer_shells(graph.edges, graph.num_vertices, 0),
        {},
        converter,
        sibling_index=torch.from_numpy(graph.edges.copy()),
        sibling_attr=graph.edge_attr,
    )


def _merged(graph: Graph, shells: Shells) -> tuple[Shells, Payloads]:
    """One node for equal sub-DAGs of a shell, and the domains that say what role a node has."""
    of_vertex = hash_payloads(graph.payloads, graph.num_vertices)
    of_edge = hash_payloads(graph.edge_payloads, graph.edges.shape[1])
    if graph.edge_attr is not None:
        of_edge += hash_rows(graph.edge_attr)
    shell, vertex, peers, child, parent, edge = shells
    num_parents, of_link = np.bincount(child, minlength=len(vertex)), of_edge[edge]
    labels = scramble(of_vertex[vertex] + (num_parents << 32) + peers)
    add_hashes(labels, parent[::-1], labels, child[::-1], of_link[::-1])
    keys = labels + shell
    keys[: graph.num_vertices] = vertex[: graph.num_vertices]  # which all stay
    kept, index = distinct(keys)
    links, merged_parent = kept_columns(parent, kept, len(vertex))

    # In the order of their labels, so that a batch can merge across graphs as well.
    keys = merged_parent << 24 | scramble(labels[child] + of_link)[links] & 2**24 - 1
    # One sort for all shells would break ties in another way than saved trees have them.
    bounds = shell[parent[links]].searchsorted(np.arange(shell[-1] + 1)).tolist()
    for start, stop in pairwise(bounds):
        links[start:stop] = links[start:stop][keys[start:stop].argsort()]
    shell, peers = shell[kept], peers[kept]
    merged = Shells(shell, vertex[kept], peers, index[child[links]], merged_parent, edge[links])
    roles = _above(shell, 0), _above(num_parents[kept], 1), _above(peers, 0)
    return merged, dict(zip(ROLES, roles, strict=True))


def _above(values: Array, usual: int) -> tuple[Tensor, Tensor]:
    """A domain for the nodes whose value is above the usual one."""
    nodes = (values > usual).nonzero()[0]
    return torch.from_numpy(values[nodes]), torch.from_numpy(nodes)


def _assemble(
    graph: Graph, shells: Shells, roles: Payloads, converter: str, **siblings: Any
) -> NeuroTree:
    """The root's links come first, so that link ``i`` is that of vertex ``i``."""
    size, vertex, edge, root = graph.num_vertices, shells.vertex, shells.edge, len(shells.vertex)
    ends = [np.arange(size), shells.child, np.full(size, root), shells.parent]
    edge_index = np.concatenate(ends).reshape(2, -1)
    edge_attr = graph.edge_attr
    if edge_attr is not None:
        edge_attr = torch.cat([neutral_rows(edge_attr, size), edge_attr[torch.from_numpy(edge)]])
    return NeuroTree.assemble(
        root + 1,
        torch.from_numpy(edge_index),
        torch.zeros(edge_index.shape[1], dtype=torch.long, device="cpu"),
        _joined(_copied(graph.payloads, vertex, size, 0), roles),
        edge_attr=edge_attr,
        link_payloads=_copied(graph.edge_payloads, edge, graph.edges.shape[1], size),
        node_attrs=graph.node_attrs(np.append(vertex, -1)),
        strings=graph.strings,
        converter=converter,
        **siblings,
    )


def _copied(payloads: Payloads, original: Array, size: int, first: int) -> Payloads:
    """Each row feeds all copies of its owner, which are numbered from ``first``."""
    copied = {}
    for domain, (x, owners) in payloads.items():
        rows, counts = rows_by_owner(to_array(owners), original, size)
        copies = np.arange(first, first + len(original)).repeat(counts)
        copied[domain] = x, torch.from_numpy(np.array([rows, copies]))
    return copied


def _joined(own: Payloads, added: Payloads) -> Payloads:
    if clashes := own.keys() & added.keys():
        raise ValueError(f"The unfolding needs the name {min(clashes)!r}. Rename that attribute.")
    return {**own, **added}
