"""A networkx graph as a neurotree."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import asdict
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.convert.graphs.attribute_names import (
    check_names,
    checked_name,
    checked_names,
    names_among,
)
from tann_pyg.convert.graphs.attributes import (
    Column,
    as_target,
    columns_of,
    edge_domain,
    encoded,
    node_domain,
)
from tann_pyg.convert.graphs.graph import Graph
from tann_pyg.convert.graphs.hierarchy import FROM_ROOT, UP, Rule
from tann_pyg.convert.graphs.round_trip import Record, keep_record
from tann_pyg.data import NeuroTree, StringTable
from tann_pyg.data.schema import MASKS
from tann_pyg.data.targets import node_targets
from tann_pyg.data.tree import describe_converter
from tann_pyg.utils.arrays import Array, kept_columns

if TYPE_CHECKING:
    import networkx as nx


def from_networkx(
    graph: "nx.Graph",
    *,
    direction: str | None = None,
    root: Hashable | None = None,
    unfold: str | None = None,
    height: int | None = None,
    ordered: bool = False,
    node_attrs: Iterable[str | int] | None = None,
    edge_attrs: Iterable[str | int] | None = None,
    target: str | int | None = None,
    mask_inputs: bool = False,
) -> NeuroTree:
    """The neurotree of a networkx graph. Its node ``i`` is the graph's ``i``-th node.

    A directed acyclic graph is a hierarchy, and so is an undirected tree with a ``root``; these
    are kept, and ``to_networkx`` gives them back. Any other undirected graph is unfolded.

    A node attribute becomes the domain of its name, and an edge attribute the link domain
    ``"edge.<name>"``. ``None`` and NaN count as absent. The nodes' keys are no input.

    Args:
        direction: How edges run: ``"parent_to_child"``, ``"child_to_parent"``, or
            ``"from_root"``, which reads the graph from ``root`` or else ``graph.graph["root"]``.
        root: The node at the top.
        unfold: ``"paths"``, ``"layers"`` or ``"siblings"`` unfolds any graph in that way.
        height: How many edges away a node of an unfolded graph sees.
        ordered: Whether a parent's children in a hierarchy count in the order of its edges.
        node_attrs: The node attributes that are inputs; by default all.
        edge_attrs: The edge attributes that are inputs; by default all.
        target: An attribute of the graph, which becomes ``tree.y``, or of its nodes, which become
            node targets, the root's being ``tree.y``. It is no input, and a graph may lack it.
        mask_inputs: Whether ``train_mask``, ``val_mask`` and ``test_mask`` are attributes like any
            other, as in models saved by version 0.3. By default they go to ``tree["node"]``.
    """
    if not is_networkx(graph):
        raise TypeError(
            f"from_networkx takes a networkx graph, not a {type(graph).__name__}. "
            "For a PyG Data, use ToNeuroTree."
        )
    node_names = checked_names("node_attrs", node_attrs)
    edge_names = checked_names("edge_attrs", edge_attrs)
    target = None if target is None else checked_name("target", target)
    named = node_names, edge_names, target
    rule, converter = _settings(
        unfold, height, direction, bool(ordered), root is not None, bool(mask_inputs), *named
    )
    if root is None and rule.direction == FROM_ROOT:
        root = graph.graph.get("root")
    if root is not None and root not in graph:
        raise ValueError(f"root={root!r:.80} is not a node of the graph.")

    directed = graph.is_directed()
    upward = directed and (
        bool(graph._pred.get(root)) if rule.direction == FROM_ROOT else rule.direction == UP
    )
    plain, record = plain_networkx(graph, *named, upward=upward, mask_inputs=mask_inputs)
    keys = record.keys
    top = None if root is None else keys.index(root)
    tree, kept, top = rule.convert(plain, directed, top, keys, converter)

    if target is not None:
        y = as_target(graph.graph.get(target))
        if y is None and top is not None:
            y = as_target(graph._node[keys[top]].get(target))
        # Even None is stored: a data set refuses numbers that only some of its trees have.
        tree.own_store()["y"] = y
    if kept is not None and not directed:
        record = _with_edges(record, kept)
    keep_record(tree, None if kept is None else record)
    return tree


def plain_networkx(
    graph: "nx.Graph",
    node_names: Collection[Any] | None,
    edge_names: Collection[Any] | None,
    target: Any,
    *,
    upward: bool = False,
    mask_inputs: bool = False,
) -> tuple[Graph, Record]:
    """The graph with these inputs and this target, and what it takes to give that back."""
    # The dictionaries behind the graph's views, which would cost more than all the rest.
    keys, rows = list(graph._node), list(graph._node.values())
    numbers = dict(zip(keys, range(len(keys)), strict=True))
    edges, edge_rows, edge_keys = _edges(graph, numbers, upward)
    on_nodes, on_edges = columns_of(rows), columns_of(edge_rows)
    if (
        (target is not None and target not in graph.graph and target not in on_nodes)
        or (node_names and not on_nodes.keys() >= set(node_names))
        or (edge_names and not on_edges.keys() >= set(edge_names))
    ):
        named = {"target": target, "node_attrs": node_names, "edge_attrs": edge_names}
        check_names(named, names_among(graph.graph, on_nodes, on_edges), whole=False)

    def at_node(number: int) -> str:
        return f"graph.nodes[{keys[number]!r:.40}]"

    def at_edge(number: int) -> str:
        ends = [keys[vertex] for vertex in edges[:, number]]
        ends += [] if edge_keys is None else [edge_keys[number]]
        return f"graph.edges[{', '.join(f'{end!r:.40}' for end in ends)}]"

    splits = () if mask_inputs else MASKS
    apart = splits if target is None else (*splits, target)
    if node_names is not None:
        on_nodes = _chosen(on_nodes, (*node_names, *apart))
    if edge_names is not None:
        on_edges = _chosen(on_edges, edge_names)
    texts: set[str] = set()
    targets, masks = {}, {}
    for name, (x, owners) in _payloads(_chosen(on_nodes, apart), str, at_node, texts).items():
        if name in splits and name != target:
            masks[name] = _mask(name, x, owners, len(keys))
        elif len(owners) > 1 and not owners.diff().all():
            raise ValueError(f"target={target!r} must give a node one label, not a list of them.")
        else:
            targets = node_targets(name, x, owners, len(keys), texts)
    plain = Graph(
        len(keys),
        edges,
        _payloads(on_nodes, node_domain, at_node, texts, apart),
        None,
        _payloads(on_edges, edge_domain, at_edge, texts, splits),
        targets,
        StringTable(texts),
        masks,
    )
    own = dict(graph.graph)
    # A GraphML file's defaults are values of the attributes, too.
    for key, names in (("node_default", node_names), ("edge_default", edge_names)):
        if names is not None and isinstance(own.get(key), dict):
            own[key] = _chosen(own[key], (*names, *apart))
    parts = len(edge_rows), keys, edge_keys, own, on_nodes, on_edges
    return plain, Record(type(graph), graph.is_directed(), upward, *parts)


def is_networkx(item: Any) -> bool:
    """Whether ``item`` is a networkx graph, without importing networkx."""
    return hasattr(type(item), "is_multigraph")


@lru_cache(maxsize=64, typed=True)
def _settings(
    unfold: Any, height: Any, direction: Any, ordered: bool, rooted: bool, masks: bool, *names: Any
) -> tuple[Rule, str]:
    """The rule, and what its trees record."""
    rule = Rule.of(unfold, height, direction, ordered, rooted)
    chosen = dict(zip(("node_attrs", "edge_attrs", "target"), names, strict=True))
    chosen |= {"mask_inputs": True} if masks else {}
    return rule, describe_converter("from_networkx", **asdict(rule), **chosen)


def _edges(
    graph: "nx.Graph", numbers: dict[Any, int], upward: bool
) -> tuple[Array, list[Any], Any]:
    """The edges' ends, attributes and keys, parent by parent, with the children in their order."""
    adjacency = graph._pred if upward else graph._adj
    neighbours = [adjacency[key] for key in numbers]
    counts = np.fromiter(map(len, neighbours), np.int64, len(neighbours))
    attributes = [value for each in neighbours if each for value in each.values()]
    index = np.empty((2, len(attributes)), dtype=np.int64)
    index[int(upward)] = np.arange(len(neighbours)).repeat(counts)
    index[1 - upward] = list(map(numbers.__getitem__, chain.from_iterable(neighbours)))
    if not graph.is_multigraph():
        return index, attributes, None
    index = index.repeat(np.fromiter(map(len, attributes), np.int64, len(attributes)), axis=1)
    values = [value for parallel in attributes for value in parallel.values()]
    return index, values, list(chain.from_iterable(attributes))


def _with_edges(record: Record, kept: Array) -> Record:
    """The record of an undirected tree, with each edge in one direction only."""
    columns: dict[Any, Column] = {}
    for key, (values, owners) in record.edge_columns.items():
        rows, places = kept_columns(owners, kept, record.num_edges)
        is_list = isinstance(values, list)
        columns[key] = [values[row] for row in rows.tolist()] if is_list else values[rows], places
    keys = record.edge_keys and [record.edge_keys[edge] for edge in kept.tolist()]
    return record._replace(num_edges=len(kept), edge_keys=keys, edge_columns=columns)


def _mask(name: str, x: Tensor, owners: Tensor, size: int) -> Tensor:
    if not ((x == 0) | (x == 1)).all():
        raise ValueError(f"The nodes' {name!r} must hold True or False.")
    mask = torch.zeros(size, *x.shape[1:], dtype=torch.bool, device="cpu")
    mask[owners] = x.bool()
    return mask


def _chosen(columns: dict[Any, Column], names: Collection[Any]) -> dict[Any, Column]:
    return {key: columns[key] for key in columns if key in names}


def _payloads(
    columns: Mapping[Any, Column],
    domain_of: Callable[[Any], str],
    at: Callable[[int], str],
    texts: set[str],
    left_out: Collection[Any] = (),
) -> dict[str, tuple[Tensor, Tensor]]:
    payloads = {}
    for key, column in columns.items():

        def place(number: int, key: Any = key) -> str:
            return f"{at(number)}[{key!r}]"

        if key not in left_out and (rows := encoded(column, place, texts)):
            payloads[domain_of(key)] = rows
    return payloads
