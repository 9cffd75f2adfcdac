"""A neurotree as a networkx graph."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tann_pyg.convert.graphs.attributes import Column
from tann_pyg.convert.graphs.round_trip import Record, find_record
from tann_pyg.data import NeuroTree
from tann_pyg.data.checks import check_stores
from tann_pyg.data.schema import CHILD_OF, DEGREE, LINK, NODE, ORIGINS, SIBLING, TARGET

if TYPE_CHECKING:
    import networkx as nx

Rows = list[dict[Any, Any]]


def to_networkx(tree: NeuroTree) -> "nx.Graph":
    """The networkx graph of a tree.

    A hierarchy from ``from_networkx`` comes back as it was when converted, without the attributes
    that were left out, unless the tree's nodes or links have changed since. Any other tree gives a
    ``DiGraph`` on the nodes' numbers, or a ``MultiDiGraph`` if a child stands twice under a parent.
    Its edges run from parent to child, in the children's order. Domains and targets become
    attributes, and A_c becomes ``graph.graph["siblings"]``, a list of
    ``(parent, child, child, attributes)``.
    """
    if not isinstance(tree, NeuroTree) or hasattr(tree, "to_data_list"):
        raise TypeError(f"to_networkx takes one NeuroTree, not a {type(tree).__name__}.")
    if (record := find_record(tree)) is None:
        return _described(tree, *check_stores(tree).tolist())
    return _restored(record, *tree[CHILD_OF]["edge_index"].tolist())  # which the record vouches for


def new_graph(directed: bool, multigraph: bool) -> "nx.Graph":
    """An empty graph of one of networkx's four classes."""
    import networkx as nx  # which takes a while, and which no other converter needs

    return getattr(nx, f"{'Multi' * multigraph}{'Di' * directed}Graph")()


def _restored(record: Record, child: list[int], parent: list[int]) -> "nx.Graph":
    if isinstance(record.graph_class, type):
        graph = record.graph_class()
    else:
        graph = new_graph(record.directed, record.edge_keys is not None)
    graph.graph.update(record.attributes)
    # Objects that came back as their descriptions may no longer differ.
    keys = record.keys if len(set(record.keys)) == len(record.keys) else range(len(record.keys))
    graph.add_nodes_from(zip(keys, _rows(record.node_columns, len(keys)), strict=True))
    ends = (child, parent) if record.upward else (parent, child)
    parts = [[keys[vertex] for vertex in row[: record.num_edges]] for row in ends]
    parts += [] if record.edge_keys is None else [record.edge_keys]
    graph.add_edges_from(zip(*parts, _rows(record.edge_columns, record.num_edges), strict=True))
    return graph


def _rows(columns: dict[Any, Column], size: int) -> Rows:
    rows: Rows = [{} for _ in range(size)]
    for key, (values, owners) in columns.items():
        for owner, value in zip(owners.tolist(), values, strict=True):
            rows[owner][key] = value
    return rows


def _described(tree: NeuroTree, child: list[int], parent: list[int]) -> "nx.Graph":
    size = tree[NODE]["num_nodes"]
    nodes: Rows = [{} for _ in range(size)]
    links: Rows = [{} for _ in child]
    for domain in tree.domain_names:
        _fill(nodes, domain, tree, *tree.payload(domain))
    for task in tree.task_names:
        taken = any(task in row for row in nodes)
        _fill(nodes, TARGET + task if taken else task, tree, *tree.targets(task))
    for domain in tree.link_domain_names:
        short = domain.removeprefix("edge.")
        _fill(
            links, domain if short in tree.link_domain_names else short, tree, *tree.payload(domain)
        )
    if (edge_attr := tree[LINK].get("x")) is not None:
        _offer(links, _name_of(edge_attr), _values(edge_attr))
    if tree[LINK]["position"].any():
        _offer(links, "position", tree[LINK]["position"].tolist())

    is_unfolded = any(DEGREE in row for row in nodes)
    for name, nowhere in ORIGINS.items():
        if name in tree[NODE] and (name != "vertex" or is_unfolded):
            _offer(nodes, name, [None if v == nowhere else v for v in tree[NODE][name].tolist()])
    # The root that a converter put above a forest is no part of the graph.
    vertex = tree[NODE].get("vertex", torch.empty(0, device="cpu")).tolist()
    if not is_unfolded and size > 1 and vertex == [*range(size - 1), -1] and not nodes[-1]:
        nodes.pop()

    graph = new_graph(True, len(set(zip(child, parent, strict=True))) < len(child))
    graph.add_nodes_from(enumerate(nodes))
    graph.add_edges_from(
        edge for edge in zip(parent, child, links, strict=True) if edge[0] < len(nodes)
    )
    if pairs := tree[SIBLING]["edge_index"].t().tolist():
        rows: Rows = [{} for _ in pairs]
        if (sibling_attr := tree[SIBLING].get("edge_attr")) is not None:
            _offer(rows, _name_of(sibling_attr), _values(sibling_attr))
        graph.graph["siblings"] = [
            (parent[first], child[first], child[second], row)
            for (first, second), row in zip(pairs, rows, strict=True)
        ]
    if (y := tree.own_store().get("y")) is not None:
        graph.graph["y"] = y
    return graph


def _fill(rows: Rows, name: str, tree: NeuroTree, x: Tensor, owners: Tensor) -> None:
    """Give each owner its value, with text for ids; one with several gets a list."""
    is_token = x.dim() == 1 and x.dtype == torch.long
    values = tree.string_table.decode(x) if is_token else _values(x)
    owned = defaultdict(list)
    for owner, value in zip(owners.tolist(), values, strict=True):
        owned[owner].append(value)
    for owner, own in owned.items():
        rows[owner][name] = own if len(own) > 1 else own[0]


def _offer(rows: Rows, name: str, values: Iterable[Any]) -> None:
    """Add the values that are not ``None``, where no domain has taken the name."""
    for row, value in zip(rows, values, strict=True):
        if value is not None:
            row.setdefault(name, value)


def _values(x: Tensor) -> list[Any]:
    return x.tolist() if x.dim() == 1 else list(x.detach().cpu().clone())


def _name_of(edge_attr: Tensor) -> str:
    return "weight" if edge_attr.dim() == 1 else "edge_attr"
