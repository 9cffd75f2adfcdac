"""A networkx graph as a neurotree."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import asdict
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from tann_pyg.convert.attributes import (
    Column,
    as_target,
    columns_of,
    edge_domain,
    encoded,
    node_domain,
)
from tann_pyg.convert.graph import Graph
from tann_pyg.convert.hierarchy import FROM_ROOT, UP, Rule
from tann_pyg.convert.names import check_names, checked_name, checked_names, names_among
from tann_pyg.convert.records import Record, keep_record
from tann_pyg.data import NeuroTree, StringTable
from tann_pyg.data.arrays import Array
from tann_pyg.data.targets import node_targets
from tann_pyg.data.tree import describe_converter

if TYPE_CHECKING:
    import networkx as nx


class _Edges(NamedTuple):
    pairs: Array
    attributes: list[Mapping[Any, Any]]
    keys: list[Any] | None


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
    """
    if not is_networkx(graph):
        raise TypeError(
            f"from_networkx takes a networkx graph, not a {type(graph).__name__}. "
            "For a PyG Data, use ToNeuroTree."
        )
    node_names = checked_names("node_attrs", node_attrs)
    edge_names = checked_names("edge_attrs", edge_attrs)
    target = None if target is None else checked_name("target", target)
    rule, converter = _settings(
        unfold, height, direction, bool(ordered), root is not None, node_names, edge_names, target
    )
    if root is None and rule.direction == FROM_ROOT:
        root = graph.graph.get("root")
    if root is not None and root not in graph:
        raise ValueError(f"root={root!r:.80} is not a node of the graph.")

    # The dictionaries behind the graph's views, which would cost more than all the rest.
    keys, rows = list(graph._node), list(graph._node.values())
    numbers = dict(zip(keys, range(len(keys)), strict=True))
    directed = graph.is_directed()
    upward = directed and (
        bool(graph._pred.get(root)) if rule.direction == FROM_ROOT else rule.direction == UP
    )
    edges = _edges(graph, numbers, upward)
    node_columns, edge_columns = columns_of(rows), columns_of(edges.attributes)
    if (
        (target is not None and target not in graph.graph and target not in node_columns)
        or (node_names and not node_columns.keys() >= set(node_names))
        or (edge_names and not edge_columns.keys() >= set(edge_names))
    ):
        named = {"target": target, "node_attrs": node_names, "edge_attrs": edge_names}
        check_names(named, names_among(graph.graph, node_columns, edge_columns), whole=False)

    def at_node(number: int) -> str:
        return f"graph.nodes[{keys[number]!r:.40}]"

    def at_edge(number: int) -> str:
        ends = [keys[vertex] for vertex in edges.pairs[:, number]]
        ends += [] if edges.keys is None else [edges.keys[number]]
        return f"graph.edges[{', '.join(f'{end!r:.40}' for end in ends)}]"

    texts: set[str] = set()
    inputs = _chosen(node_columns, node_names)
    targets: dict[str, Tensor] = {}
    if target is not None and target in node_columns:
        inputs = {key: column for key, column in inputs.items() if key != target}
        for task, given in _payloads({target: node_columns[target]}, str, at_node, texts).items():
            targets = node_targets(task, *given, len(keys), texts)
    plain = Graph(
        len(keys),
        edges.pairs,
        _payloads(inputs, node_domain, at_node, texts),
        None,
        _payloads(_chosen(edge_columns, edge_names), edge_domain, at_edge, texts),
        targets,
        StringTable(texts),
    )
    tree, kept, top = rule.convert(plain, directed, numbers.get(root), keys, converter)

    if target is not None:
        y = as_target(graph.graph.get(target))
        if y is None and top is not None:
            y = as_target(rows[top].get(target))
        # Even None is stored: a data set refuses numbers that only some of its trees have.
        tree._global_store._mapping["y"] = y
    if kept is None:
        keep_record(tree, None)
    else:
        edge_keys = edges.keys
        if not directed:
            edge_columns = columns_of([edges.attributes[edge] for edge in kept.tolist()])
            edge_keys = edge_keys and [edge_keys[edge] for edge in kept.tolist()]
        parts = (keys, edge_keys, dict(graph.graph), node_columns, edge_columns)
        keep_record(tree, Record(type(graph), directed, upward, len(kept), *parts))
    return tree


def is_networkx(item: Any) -> bool:
    """Whether ``item`` is a networkx graph, without importing networkx."""
    return hasattr(type(item), "is_multigraph")


@lru_cache(maxsize=64, typed=True)
def _settings(
    unfold: Any, height: Any, direction: Any, ordered: bool, rooted: bool, *names: Any
) -> tuple[Rule, str]:
    """The rule, and what its trees record."""
    rule = Rule.of(unfold, height, direction, ordered, rooted)
    chosen = dict(zip(("node_attrs", "edge_attrs", "target"), names, strict=True))
    return rule, describe_converter("from_networkx", **asdict(rule), **chosen)


def _edges(graph: "nx.Graph", numbers: dict[Any, int], upward: bool) -> _Edges:
    """Every edge, parent by parent, with the children in the order that the graph has them."""
    adjacency = graph._pred if upward else graph._adj
    neighbours = [adjacency[key] for key in numbers]
    counts = np.fromiter(map(len, neighbours), np.int64, len(neighbours))
    attributes = [value for each in neighbours if each for value in each.values()]
    index = np.empty((2, len(attributes)), dtype=np.int64)
    index[int(upward)] = np.arange(len(neighbours)).repeat(counts)
    index[1 - upward] = list(map(numbers.__getitem__, chain.from_iterable(neighbours)))
    if not graph.is_multigraph():
        return _Edges(index, attributes, None)
    return _Edges(
        index.repeat(np.fromiter(map(len, attributes), np.int64, len(attributes)), axis=1),
        [value for parallel in attributes for value in parallel.values()],
        list(chain.from_iterable(attributes)),
    )


def _chosen(columns: dict[Any, Column], names: tuple[Any, ...] | None) -> dict[Any, Column]:
    return columns if names is None else {key: columns[key] for key in columns if key in names}


def _payloads(
    columns: Mapping[Any, Column],
    domain_of: Callable[[Any], str],
    at: Callable[[int], str],
    texts: set[str],
) -> dict[str, tuple[Tensor, Tensor]]:
    payloads = {}
    for key, column in columns.items():

        def place(number: int, key: Any = key) -> str:
            return f"{at(number)}[{key!r}]"

        if rows := encoded(column, place, texts):
            payloads[domain_of(key)] = rows
    return payloads
