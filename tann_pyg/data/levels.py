"""Topological levels and roots of a DAG."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from torch_geometric.utils.num_nodes import maybe_num_nodes

from tann_pyg.data.checks import checked_index
from tann_pyg.utils.arrays import Array, among, checked, first_outside, to_tensor
from tann_pyg.utils.compiled import INT, INTS, compiled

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
    num_nodes = maybe_num_nodes(edge_index, num_nodes)
    is_root = np.ones(num_nodes, dtype=bool)
    is_root[checked_index("edge_index", edge_index, num_nodes, "nodes")[child_row(flow)]] = False
    return to_tensor(is_root.nonzero()[0], edge_index.device)


def child_row(flow: str) -> int:
    """The row of ``edge_index`` that holds the children."""
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"flow must be 'source_to_target' or 'target_to_source', not {flow!r}.")
    return int(flow == "target_to_source")


def heights(
    child: Array,
    parent: Array,
    num_nodes: int,
    hint: Array | None = None,
    name: Callable[[int], str] = str,
) -> Array:
    """The length of the longest path from a leaf to each node.

    A ``hint`` within ``range(num_nodes)`` that puts every parent above its children is returned
    as it is.

    Raises:
        ValueError: If an index is out of range, or the edges hold a cycle, whose nodes the
            message calls by their ``name``.
    """
    num_nodes = int(num_nodes)
    child, parent = checked("child", child, num_nodes), checked("parent", parent, num_nodes)
    if len(child) != len(parent):
        raise ValueError(f"The edges have {len(child)} children, but {len(parent)} parents.")
    if (
        hint is not None
        and (hint.shape, hint.dtype) == ((num_nodes,), np.int64)
        and first_outside(hint, num_nodes) < 0
        and (hint.take(parent) > hint.take(child)).all()
    ):
        return hint
    height, waiting = _climb(child, parent, num_nodes)
    if waiting.any():
        raise ValueError(_describe_cycle(child, parent, num_nodes, name))
    return height


def find_cycle(child: Array, parent: Array, num_nodes: int) -> list[int]:
    """The nodes of a cycle, upwards and with the first again at the end; empty if there is none."""
    child, parent = checked("child", child, num_nodes), checked("parent", parent, num_nodes)
    stuck = _climb(child, parent, num_nodes)[1] > 0
    if not np.count_nonzero(stuck):
        return []
    # Every stuck node has a stuck child, so a walk down through them must come round.
    below = np.empty(num_nodes, dtype=np.int64)
    below[parent[stuck[child]]] = child[stuck[child]]
    node, visited = int(stuck.argmax()), dict[int, int]()
    while node not in visited:
        visited[node] = len(visited)
        node = int(below[node])
    return [node, *reversed(list(visited)[visited[node] :])]


@compiled(INTS, INTS, INT)
def _climb(child: Array, parent: Array, num_nodes: int) -> tuple[Array, Array]:
    """Kahn's algorithm: each node's height, and how many of its children a cycle holds up."""
    height, waiting = np.zeros(num_nodes, dtype=np.int64), np.zeros(num_nodes, dtype=np.int64)
    # Each node's edges are a linked list, counted from 1 so that 0 ends it.
    latest, earlier = np.zeros(num_nodes, dtype=np.int64), np.empty(len(child), dtype=np.int64)
    for edge, node in enumerate(child):
        earlier[edge], latest[node] = latest[node], edge + 1
        waiting[parent[edge]] += 1
    ready, done, count = np.empty(num_nodes + 1, dtype=np.int64), 0, 0
    for node in range(num_nodes):
        ready[count] = node
        count += waiting[node] == 0
    while done < count:
        node, done = ready[done], done + 1
        edge = latest[node]
        while edge:
            above, edge = parent[edge - 1], earlier[edge - 1]
            height[above] = height[node] + 1  # Nodes get ready by height, so the last is highest.
            waiting[above] -= 1
            ready[count] = above
            count += waiting[above] == 0
    return height, waiting


def describe_path(names: list[str]) -> str:
    """``a -> b -> c``, with the middle of a long path left out."""
    if len(names) > _SHOWN:
        names = [*names[: _SHOWN - 2], f"({len(names) - _SHOWN} more)", *names[-2:]]
    return " -> ".join(names)


def is_undirected(source: Array, target: Array, num_nodes: int) -> bool:
    """Whether there are edges, and each has its reverse, however often either stands."""
    forwards = np.sort(source * num_nodes + target)
    return bool(len(forwards) and among(target * num_nodes + source, forwards).all())


def _describe_cycle(child: Array, parent: Array, num_nodes: int, name: Callable[[int], str]) -> str:
    cycle = find_cycle(child, parent, num_nodes)
    path = describe_path(list(map(name, cycle)))
    message = f"A hierarchy cannot hold a cycle, but {path} is one."
    if len(cycle) == 2:
        return f"{message} Remove the self-loops."
    if is_undirected(child, parent, num_nodes):
        return (
            f"{message} Every edge has its reverse, as in an undirected graph: keep only the "
            "edges from child to parent, or unfold the graph into a hierarchy (ToNeuroTree)."
        )
    return f"{message} Remove one of its edges."
