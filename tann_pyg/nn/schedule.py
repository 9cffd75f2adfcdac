"""The order in which a sweep visits nodes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array, inverse, offsets, ranks, stable_order
from tann_pyg.data.checks import checked_index
from tann_pyg.data.levels import child_row, heights
from tann_pyg.nn.ops import Runs

# A wider level takes several steps on a CPU, so that a step's tensors stay in the cache.
STEP_ROWS = 1024


class Groups(NamedTuple):
    """The child edges, sorted by one of their ends and cut into one group per step."""

    order: Array
    """``[E]``, the column of ``edge_index`` that stands at each place."""
    counts: list[int]
    runs: list[Runs]
    """Per step, a run of edges for each of its nodes."""


class Plan(NamedTuple):
    """The steps of one sweep. A step's nodes either all receive messages, or none does."""

    order: Array
    """``[N]``, the node in each row of the state buffer."""
    row: Array
    """``[N]``, each node's row."""
    sizes: list[int]
    depths: list[int]
    """Each step's depth, where the plan goes by depth; else 0."""
    incoming: Groups
    reads: tuple[Tensor, ...]
    """Per step, the rows of the buffer that its incoming edges read."""
    outgoing: Groups | None
    """Set where edges are stored: each step then writes its outgoing edges, after all nodes."""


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
        if num_nodes is None:
            num_nodes = int(edge_index.max()) + 1 if edge_index.numel() else 0
        self.num_nodes = num_nodes
        self.device = getattr(edge_index, "device", None)
        self.child, self.parent = _ends(edge_index, num_nodes, flow).copy()
        self._height = heights(self.child, self.parent, num_nodes, hint)
        self._plans: dict[tuple[bool, bool, bool], Plan] = {}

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

    def plan(self, downward: bool, by_depth: bool, store_edges: bool) -> Plan:
        """The steps of a sweep.

        Args:
            downward: Whether messages run from parents to children.
            by_depth: Whether the nodes of a step must have one depth.
            store_edges: Whether the edges that leave a node must be computed together.
        """
        key = (downward, by_depth, store_edges)
        if key not in self._plans:
            with torch.inference_mode(False):  # the plan may later serve training
                self._plans[key] = self._make_plan(*key)
        return self._plans[key]

    def _make_plan(self, downward: bool, by_depth: bool, store_edges: bool) -> Plan:
        sender, receiver = (self.parent, self.child) if downward else (self.child, self.parent)
        level = self._depth if by_depth else self._height
        if by_depth != downward:
            level = level.max() - level
        receives = np.zeros(self.num_nodes, dtype=bool)
        receives[receiver] = True
        key = (level + 1) * receives if not by_depth else 2 * level + receives
        order = stable_order(key)
        row = inverse(order)

        sizes = np.bincount(key)
        sizes = sizes[sizes > 0]
        if self.device is not None and self.device.type == "cpu" and sizes.max() > STEP_ROWS:
            sizes = _cut(sizes)
        bounds = offsets(sizes)
        depths = self._depth[order[bounds[:-1]]] if by_depth else np.zeros_like(sizes)

        incoming = self._group(row[receiver], bounds)
        outgoing = self._group(row[sender], bounds) if store_edges else None
        source = row[sender] if outgoing is None else self.num_nodes + inverse(outgoing.order)
        reads = torch.as_tensor(source[incoming.order], device=self.device)
        return Plan(
            order,
            row,
            sizes.tolist(),
            depths.tolist(),
            incoming,
            reads.split_with_sizes(incoming.counts),
            outgoing,
        )

    def _group(self, rows: Array, bounds: Array) -> Groups:
        order = stable_order(rows)
        rows = rows[order]
        first = offsets(np.bincount(rows, minlength=self.num_nodes))
        starts, sizes = first[bounds], bounds[1:] - bounds[:-1]
        counts = starts[1:] - starts[:-1]
        local = np.array([np.arange(len(rows)), rows])
        local -= np.array([starts[:-1], bounds[:-1]]).repeat(counts, axis=1)
        firsts = torch.as_tensor(first[:-1] - starts[:-1].repeat(sizes), device=self.device)
        cuts = counts.tolist()
        places, ends = (
            torch.as_tensor(row, device=self.device).split_with_sizes(cuts) for row in local
        )
        runs = list(map(Runs, places, ends, firsts.split_with_sizes(sizes.tolist())))
        return Groups(order, cuts, runs)

    def __repr__(self) -> str:
        levels = self._height.max(initial=-1) + 1
        return f"Schedule(nodes={self.num_nodes}, edges={len(self.child)}, levels={levels})"


def _ends(edge_index: Tensor, num_nodes: int, flow: str) -> Array:
    """Children in row 0 and parents in row 1."""
    edges = checked_index("edge_index", edge_index, num_nodes, "nodes")
    return edges[::-1] if child_row(flow) else edges


def _cut(sizes: Array) -> Array:
    """Each size as whole steps and a rest."""
    pieces = -(-sizes // STEP_ROWS)
    cut = np.full(pieces.sum(), STEP_ROWS)
    cut[pieces.cumsum() - 1] = sizes - (pieces - 1) * STEP_ROWS
    return cut
