"""The order in which a sweep visits nodes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils.num_nodes import maybe_num_nodes

from tann_pyg.data.checks import checked_index
from tann_pyg.data.levels import child_row, heights
from tann_pyg.utils.arrays import Array, grouped, inverse, ranks
from tann_pyg.utils.compiled import INT, INTS, compiled


class Groups(NamedTuple):
    """The child edges, sorted by the row of one of their ends, which owns them."""

    order: Array
    """``[E]``, the column of ``edge_index`` that stands at each place."""
    ptr: Array
    """``[N + 1]``, the place of each row's first edge."""
    owner: Array
    """``[E]``, the row that owns each place."""

    def siblings(self, columns: Array) -> tuple[Array, Array, Array]:
        """A_c off its diagonal, by owner: pairs of places, their columns, and each row's first."""
        pairs = inverse(self.order)[columns]
        off_diagonal = (pairs[0] != pairs[1]).nonzero()[0]
        order, ptr = grouped(pairs[1, off_diagonal], len(self.order))
        order = off_diagonal[order]
        return pairs.take(order, axis=1), order, ptr[self.ptr]


class Plan(NamedTuple):
    """The levels of one sweep. A level's nodes either all receive messages, or none does."""

    order: Array
    """``[N]``, the node in each row of the state buffer."""
    row: Array
    """``[N]``, each node's row."""
    bounds: Array
    """Each level's first row, and the end of the last."""
    kinds: Array
    """Twice the depth whose weights each level has, plus one if it receives."""
    incoming: Groups
    outgoing: Groups | None
    """Set where edges are stored: each level then writes its outgoing edges."""
    reads: Array
    """``[E]``, the row, or else the place in ``outgoing``, that each incoming edge reads."""


class Schedule:
    """The levels of a DAG, worked out once for any number of layers, upwards or downwards.

    Args:
        edge_index: ``[2, E]``, as the layers will be given it.
        num_nodes: Needed where the last nodes have no edges.
        flow: That of the layers.
        hint: Earlier heights. They are used if they put every parent above its children.

    Raises:
        ValueError: If an index is out of range, or the edges hold a cycle.
    """

    def __init__(
        self,
        edge_index: Tensor,
        num_nodes: int | None = None,
        flow: str = "source_to_target",
        hint: Array | None = None,
    ) -> None:
        self.num_nodes = num_nodes = maybe_num_nodes(edge_index, num_nodes)
        self.device = getattr(edge_index, "device", None)
        self.child, self.parent = _ends(edge_index, num_nodes, flow).copy()
        self._height = heights(self.child, self.parent, num_nodes, hint)
        self._plans: dict[tuple[bool, int, bool], Plan] = {}

    @property
    def height(self) -> Tensor:
        """``[N]``, the longest path from a leaf to each node."""
        return torch.tensor(self._height, device=self.device)

    @property
    def depth(self) -> Tensor:
        """``[N]``, the longest path from a root to each node."""
        return torch.tensor(self._depth, device=self.device)

    @cached_property
    def position(self) -> Array:
        """``[E]``, each edge's place among the edges of its parent."""
        return ranks(self.parent)

    @cached_property
    def _depth(self) -> Array:
        return heights(self.parent, self.child, self.num_nodes)

    def check(self, edge_index: Tensor, num_nodes: int, flow: str) -> None:
        """Raise unless this is the schedule of the given graph."""
        child, parent = _ends(edge_index, num_nodes, flow)
        if not (
            (num_nodes, edge_index.device) == (self.num_nodes, self.device)
            and np.array_equal(child, self.child)
            and np.array_equal(parent, self.parent)
        ):
            raise ValueError(
                f"The schedule was made for another graph, flow or device: {self!r} on "
                f"{self.device}. Make it as Schedule(edge_index, {num_nodes}, flow={flow!r})."
            )

    def plan(self, downward: bool, depths: int, store_edges: bool) -> Plan:
        """The levels of a sweep.

        Args:
            downward: Whether messages run from parents to children.
            depths: How many depths have weights of their own.
            store_edges: Whether the edges that leave a node must be computed together.
        """
        key = (downward, depths, store_edges)
        if key not in self._plans:
            self._plans[key] = self._make_plan(*key)
        return self._plans[key]

    def _make_plan(self, downward: bool, depths: int, store_edges: bool) -> Plan:
        sender, receiver = (self.parent, self.child) if downward else (self.child, self.parent)
        level = self._depth if depths > 1 else self._height
        order, row, bounds, kinds = _sort_levels(level, receiver, depths, downward)
        incoming = Groups(*by_owner(row[receiver], self.num_nodes))
        outgoing = Groups(*by_owner(row[sender], self.num_nodes)) if store_edges else None
        source = row[sender] if outgoing is None else inverse(outgoing.order)
        return Plan(order, row, bounds, kinds, incoming, outgoing, source[incoming.order])

    def __repr__(self) -> str:
        levels = self._height.max(initial=-1) + 1
        return f"Schedule(nodes={self.num_nodes}, edges={len(self.child)}, levels={levels})"


@compiled(INTS, INT)
def by_owner(owners: Array, size: int) -> tuple[Array, Array, Array]:
    """The parts of ``Groups``, from each column's owner among ``size`` rows."""
    order, ptr = grouped(owners, size)
    owner = np.empty(len(order), np.int64)
    for place, column in enumerate(order):
        owner[place] = owners[column]
    return order, ptr, owner


@compiled(INTS, INTS, INT, INT)
def _sort_levels(
    level: Array, receiver: Array, depths: int, downward: bool
) -> tuple[Array, Array, Array, Array]:
    """A ``Plan``'s first parts. ``level`` holds depths if there are several, and else heights."""
    size, top = len(level), 0
    key = np.zeros(size, np.int64)
    for node in receiver:
        key[node] = 1
    for node in range(size):
        top = max(top, level[node])
    for node in range(size):
        # Nodes that receive nothing all come first, unless their weights go by depth.
        if key[node] or depths > 1:
            key[node] += 2 * (level[node] if (depths > 1) == downward else top - level[node])
    order, _ = grouped(key, 2 * top + 2)
    row, bounds, kinds = np.empty(size, np.int64), np.empty(size + 1, np.int64), np.empty_like(key)
    count = 0
    for place, node in enumerate(order):
        row[node] = place
        if not place or key[node] != key[order[place - 1]]:
            bounds[count], kinds[count] = place, 2 * min(level[node], depths - 1) + key[node] % 2
            count += 1
    bounds[count] = size
    return order, row, bounds[: count + 1], kinds[:count]


def _ends(edge_index: Tensor, num_nodes: int, flow: str) -> Array:
    """Children in row 0 and parents in row 1."""
    edges = checked_index("edge_index", edge_index, num_nodes, "nodes")
    return edges[::-1] if child_row(flow) else edges
