"""A user's edge list, checked and completed to the parts of a tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import checks
from tann_pyg.data.levels import find_roots
from tann_pyg.data.payloads import as_numbers
from tann_pyg.data.ragged import stack_domains
from tann_pyg.data.strings import StringTable
from tann_pyg.data.targets import has_target, is_missing, node_targets
from tann_pyg.utils.arrays import Array, ranks


def tree_parts(
    edge_index: Tensor,
    domains: Mapping[str, Any] | None,
    num_nodes: int | None,
    edge_attr: Tensor | None,
    sibling_index: Tensor | None,
    sibling_attr: Tensor | None,
    ordered: bool,
    targets: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """From the arguments of ``NeuroTree.from_edge_index`` to those of ``NeuroTree.assemble``."""
    domains = {} if domains is None else domains
    if not hasattr(domains, "items"):
        raise TypeError(
            f"domains must be a dictionary, as in {{'x': x}}, not a {type(domains).__name__}."
        )
    texts: set[str] = set()
    rows, steps = stack_domains(domains, texts)
    if num_nodes is None:
        last = int(edge_index.max()) if edge_index.numel() else 0
        num_nodes = next((len(x) for x in rows.values() if x.dim()), last + 1)
    for name, x in rows.items():
        checks.check_rows(f"The domain {name!r}", x, num_nodes, "nodes")
    edges = checks.checked_index("edge_index", edge_index, num_nodes, "nodes")
    if edge_attr is not None:
        edge_attr = as_numbers(edge_attr, "edge_attr")
        checks.check_rows("edge_attr", edge_attr, edges.shape[1], "child edges")
    if sibling_index is not None:
        siblings = checks.checked_siblings(as_numbers(sibling_index, "sibling_index"), edges[1])
        sibling_index = torch.from_numpy(siblings)
    payloads = {name: (x, torch.arange(num_nodes, device="cpu")) for name, x in rows.items()}
    given = {task: _present(task, each, num_nodes) for task, each in (targets or {}).items()}
    position = ranks(edges[1]) if ordered else np.zeros_like(edges[1])

    roots = find_roots(torch.from_numpy(edges), num_nodes).numpy()
    if len(roots) > 1:
        edges, position, edge_attr = under_one_root(edges, position, edge_attr, roots, num_nodes)
        num_nodes += 1

    node_attrs: dict[str, Tensor] = {}
    for task, (values, nodes) in given.items():
        node_attrs |= node_targets(task, values, nodes, num_nodes, texts) if nodes else {}
    return {
        "num_nodes": num_nodes,
        "edge_index": torch.from_numpy(edges),
        "position": torch.from_numpy(position),
        "payloads": payloads,
        "edge_attr": edge_attr,
        "sibling_index": sibling_index,
        "sibling_attr": None if sibling_attr is None else as_numbers(sibling_attr, "sibling_attr"),
        "steps": steps,
        "node_attrs": node_attrs,
        "root_tasks": [
            task for task, (_, nodes) in given.items() if len(roots) == 1 and roots[0] in nodes
        ],
        "strings": StringTable(sorted(texts)),
    }


def under_one_root(
    edges: Array, position: Array, edge_attr: Tensor | None, roots: Array, new: int
) -> tuple[Array, Array, Tensor | None]:
    """The links, followed by an unordered one from each of the ``roots`` to the ``new`` node."""
    if edge_attr is not None:
        edge_attr = torch.cat([edge_attr, neutral_rows(edge_attr, len(roots))])
    edges = np.hstack([edges, [roots, np.full_like(roots, new)]])
    return edges, np.concatenate([position, np.zeros_like(roots)]), edge_attr


def neutral_rows(like: Tensor, count: int) -> Tensor:
    """Attributes for edges that were given none: weights of 1, or features of 0."""
    return like.new_full((count, *like.shape[1:]), int(like.dim() == 1))


def _present(task: str, values: Any, num_nodes: int) -> tuple[Any, list[int]]:
    """A task's targets without the ``None``, and their nodes."""
    if len(values) != num_nodes:
        raise ValueError(f"The task {task!r} has {len(values)} rows for {num_nodes} nodes.")
    if isinstance(values, Tensor) or (
        isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    ):
        rows = as_numbers(values, f"The task {task!r}")
        present = has_target(rows if rows.is_floating_point() else rows.long())
        return rows[present], present.nonzero().view(-1).tolist()
    values = list(values)
    nodes = [node for node, value in enumerate(values) if not is_missing(value)]
    return [values[node] for node in nodes], nodes
