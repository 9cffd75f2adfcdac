"""Topological levels and roots of a DAG."""

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array, offsets, ranges, stable_order
from tann_pyg.data.checks import checked_index

_SHOWN = 12  # nodes of a cycle that an error lists


def find_roots(
    edge_index: Tensor, num_nodes: int | None = None, flow: str = "source_to_target"
) -> Tensor:
    """The nodes that are nobody's child, ascending.

    Args:
        edge_index: ``[2, E]``, children in row 0 and parents in row 1.
        num_nodes: Needed where the last nodes have no edges.
        flow: ``"target_to_source"`` swaps the two rows.
    """
    if num_nodes is None:
        num_nodes = int(edge_index.max()) + 1 if edge_index.numel() else 0
    is_root = np.ones(num_nodes, dtype=bool)
    is_root[checked_index("edge_index", edge_index, num_nodes, "nodes")[child_row(flow)]] = False
    return torch.as_tensor(is_root.nonzero()[0], device=edge_index.device)


def child_row(flow: str) -> int:
    """The row of ``edge_index`` that holds the children."""
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"flow must be 'source_to_target' or 'target_to_source', not {flow!r}.")
    return int(flow == "target_to_source")


def heights(child: Array, parent: Array, num_nodes: int, hint: Array | None = None) -> Array:
    """The length of the longest path from a leaf to each node.

    A ``hint`` that puts every parent above its children is returned as it is.

    Raises:
        ValueError: If the edges hold a cycle.
    """
    if hint is not None and len(hint) == num_nodes and (hint[parent] > hint[child]).all():
        return hint
    waiting = np.bincount(parent, minlength=num_nodes)
    num_parents = np.bincount(child, minlength=num_nodes)
    starts = offsets(num_parents)
    parents_by_child = parent[stable_order(child)]
    height = np.zeros(num_nodes, dtype=np.int64)
    seen_at = np.empty(num_nodes, dtype=np.int64)
    is_forest = num_parents.max(initial=0) <= 1
    frontier = (waiting == 0).nonzero()[0]
    level = 0
    while len(frontier):
        height[frontier] = level
        counts = num_parents[frontier]
        edges = starts[frontier].repeat(counts) if is_forest else ranges(starts[frontier], counts)
        reached = parents_by_child[edges]
        np.subtract.at(waiting, reached, 1)
        frontier = reached[waiting[reached] == 0]
        if len(frontier) > 1:
            # Of a node's repeats exactly one finds its own number, which is cheaper than sorting.
            seen_at[frontier] = numbers = np.arange(len(frontier))
            frontier = frontier[seen_at[frontier] == numbers]
        level += 1
    if waiting.any():
        raise ValueError(_describe_cycle(child, parent, waiting > 0))
    return height


def describe_path(names: list[str]) -> str:
    """``a -> b -> c``, with the middle of a long path left out."""
    if len(names) > _SHOWN:
        names = [*names[: _SHOWN - 2], f"({len(names) - _SHOWN} more)", *names[-2:]]
    return " -> ".join(names)


def _describe_cycle(child: Array, parent: Array, stuck: Array) -> str:
    # Every stuck node has a stuck child, so a walk down through them must come round.
    below = np.empty(len(stuck), dtype=np.int64)
    below[parent[stuck[child]]] = child[stuck[child]]
    node, visited = int(stuck.argmax()), dict[int, int]()
    while node not in visited:
        visited[node] = len(visited)
        node = int(below[node])
    cycle = [node, *reversed(list(visited)[visited[node] :])]
    message = f"A neurotree cannot hold a cycle, but {describe_path(list(map(str, cycle)))} is one."
    forwards, backwards = child * len(stuck) + parent, parent * len(stuck) + child
    if len(cycle) == 2:
        return f"{message} Remove the self-loops."
    if np.isin(backwards, forwards).all():
        return (
            f"{message} Every edge has its reverse, as in an undirected graph: keep only the "
            "edges from child to parent, or unfold the graph into a hierarchy (ToNeuroTree)."
        )
    return f"{message} Remove one of its edges."
