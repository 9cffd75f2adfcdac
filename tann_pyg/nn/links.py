"""What a cell sees of the edges in one step."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array, inverse, offsets, stable_order
from tann_pyg.nn.ops import Runs
from tann_pyg.nn.schedule import Groups


class Links(NamedTuple):
    """The ``E`` edges into the ``n`` nodes of one step. Each of these nodes has at least one."""

    runs: Runs
    """The edges, in a run for each node."""
    position: Tensor
    """``[E]``, the child's place among its siblings."""
    attr: Tensor | None = None
    """The rows of ``edge_attr``."""
    sibling_index: Tensor | None = None
    """``[2, S]``, A_c among these edges, without its diagonal; ``None`` where there is none."""
    sibling_attr: Tensor | None = None
    """The rows of ``sibling_attr``."""
    mask: Tensor | None = None
    """``[E]``, an explainer's edge mask. The layer applies it."""

    @property
    def target(self) -> Tensor:
        """``[E]``, ascending, the node, among the ``n``, that each edge leads to."""
        return self.runs.run

    @property
    def size(self) -> int:
        """``n``."""
        return self.runs.starts.size(0)

    def lift(self, rows: Tensor) -> Tensor:
        """From a row for each of the ``n`` nodes to a row for each edge into them."""
        return self.runs.spread(rows)


class Edges(NamedTuple):
    """Everything about a graph's child edges, in the caller's order."""

    position: Array
    attr: Tensor | None
    siblings: Array | None
    sibling_attr: Tensor | None
    mask: Tensor | None

    def split(self, groups: Groups) -> Iterator[Links]:
        """The ``Links`` of each step.

        Each tensor is reordered once and split: a slice per step would cost a full-size gradient.
        """
        device = groups.runs[0].run.device
        position = torch.as_tensor(self.position[groups.order], device=device)
        return map(
            Links,
            groups.runs,
            position.split_with_sizes(groups.counts),
            _split(self.attr, groups.order, groups.counts),
            *self._split_siblings(groups, device),
            _split(self.mask, groups.order, groups.counts),
        )

    def _split_siblings(
        self, groups: Groups, device: torch.device
    ) -> tuple[Iterator[Tensor | None], Iterator[Tensor | None]]:
        if self.siblings is None:
            return repeat(None), repeat(None)
        pairs = inverse(groups.order)[self.siblings]
        off_diagonal = (pairs[0] != pairs[1]).nonzero()[0]
        order = off_diagonal[stable_order(pairs[1, off_diagonal])]
        pairs = pairs[:, order]
        starts = offsets(np.array(groups.counts))
        counts = np.diff(pairs[1].searchsorted(starts))
        local = torch.as_tensor(pairs - starts[:-1].repeat(counts), device=device)
        indices = local.split_with_sizes(counts.tolist(), dim=1)
        return _unless_empty(indices), _split(self.sibling_attr, order, counts.tolist())


def _split(value: Tensor | None, order: Array, counts: list[int]) -> Iterator[Tensor | None]:
    if value is None:
        return repeat(None)
    rows = value.index_select(0, torch.as_tensor(order, device=value.device))
    return _unless_empty(rows.split_with_sizes(counts))


def _unless_empty(parts: Sequence[Tensor]) -> Iterator[Tensor | None]:
    return (part if part.numel() else None for part in parts)
