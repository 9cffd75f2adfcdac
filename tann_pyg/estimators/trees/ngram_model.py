"""The wide path: a low-rank linear model on the patterns that a tree contains."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.base.attribution import shared_with_children
from tann_pyg.estimators.trees.ngram_features import KINDS, find_patterns, locate_patterns
from tann_pyg.nn.experts import SparseRows
from tann_pyg.nn.ops.products import linear
from tann_pyg.nn.ops.weighted_sums import add_rows, add_rows_by_torch, row_sums, runs_of
from tann_pyg.utils.arrays import Array, commonest, to_array, to_tensors
from tann_pyg.utils.transfers import fetch

_MAX_PATTERNS = 200_000
_MAX_RANK = 128
_DROPOUT = 0.6

Occurrences = list[tuple[Array, Array, int]]


def find_occurrences(batches: Iterable[NeuroTree]) -> Occurrences:
    """For each batch, what ``find_patterns`` gives, and its number of trees."""
    return [(*find_patterns(batch), batch.num_graphs) for batch in batches]


class Bag(nn.Module):
    """Maps a tree's patterns, weighted by the root of their IDF and normalised, to the outputs.

    Words and shapes each give an output of their own, as either may be all that matters.
    """

    patterns: Tensor
    rarity: Tensor
    last_read: tuple[Tensor, Any, Any, Any] | None = None
    """For ``BagDescent``: a training batch's sums, and each entry's column, sum and value.

    Those are arrays on the CPU, and tensors on another device.
    """

    def __init__(self, num_patterns: int, out_channels: int) -> None:
        super().__init__()
        rank = min(out_channels, _MAX_RANK)
        self.register_buffer("patterns", torch.zeros(num_patterns, dtype=torch.long))
        self.register_buffer("rarity", torch.ones(num_patterns))
        self.table = nn.Parameter(torch.zeros(num_patterns, rank))
        self.head: nn.Module = nn.Identity()
        if rank < out_channels:
            self.head = head = nn.Linear(rank, out_channels, bias=False)
            nn.init.orthogonal_(head.weight, gain=(out_channels / rank) ** 0.5)

    @classmethod
    def from_occurrences(cls, occurrences: Occurrences, out_channels: int) -> "Bag":
        """A bag of the commonest patterns that stand in two trees at least."""
        found = np.concatenate([patterns for patterns, _, _ in occurrences])
        patterns, counts = np.unique(found, return_counts=True)
        repeated = (counts > 1).nonzero()[0]
        kept = repeated[commonest(counts[repeated], _MAX_PATTERNS)]
        bag = cls(len(kept), out_channels)
        num_trees = sum(size for _, _, size in occurrences)
        bag.patterns.copy_(torch.from_numpy(patterns[kept]))
        bag.rarity.copy_(torch.from_numpy(np.sqrt(1 + np.log(num_trees / counts[kept]))))
        return bag

    def vectorize(self, occurrences: Occurrences) -> scipy.sparse.csr_array:
        """A row of unit length for each tree and, within it, each kind of pattern."""
        rarity, blocks = fetch([self.rarity])[0].numpy(), []
        for patterns, tree, size in occurrences:
            hit, column = self._look_up(patterns)
            row = (tree[hit] * KINDS + patterns[hit] % KINDS).astype(np.int32)
            length = np.sqrt(np.bincount(row, rarity[column] ** 2))
            values = (rarity[column] / length[row]).astype(rarity.dtype)
            shape = (size * KINDS, len(rarity))
            blocks.append(scipy.sparse.csr_array((values, (row, column)), shape))
        return scipy.sparse.vstack(blocks, format="csr")

    @staticmethod
    def curvature(rows: scipy.sparse.csr_array, batch_size: int) -> float:
        """About the largest eigenvalue of a batch's second moments, which bounds a stable step."""
        shared = max((rows[kind::KINDS].mean(axis=0) ** 2).sum() for kind in range(KINDS))
        return float(shared + 1 / ((1 - _DROPOUT) * batch_size))

    @staticmethod
    def select(rows: scipy.sparse.csr_array, trees: Array) -> SparseRows:
        """What ``forward`` takes for some of the trees that ``rows`` describes."""
        x = SparseRows(rows.indptr, rows.indices, torch.from_numpy(rows.data), rows.shape[1])
        return x.select((trees * KINDS + np.arange(KINDS)[:, None]).ravel())

    def forward(self, x: SparseRows) -> Tensor:
        """``[KINDS, B, out_channels]``."""
        table = self.table.detach()
        columns: Any
        owners: Any
        values: Any
        if table.is_cpu:
            x = x.drop(_DROPOUT) if self.training else x
            columns, owners, values = x.columns.astype(np.int64), runs_of(x.ptr), x.values.numpy()
            total = row_sums(table, columns, x.ptr, values)
        else:
            # A device does better with a thread for each entry than with one for each long sum.
            given = x.columns, x.ptr[1:].astype(x.columns.dtype), x.values.numpy()
            columns, ends, values = to_tensors(given, table)
            entries = torch.arange(len(columns), dtype=ends.dtype, device=ends.device)
            owners = torch.searchsorted(ends, entries, right=True)
            if self.training:
                values = values * (torch.rand_like(values) >= _DROPOUT) / (1 - _DROPOUT)
            zeros = table.new_zeros(x.shape[0], table.size(1))
            total = add_rows_by_torch(zeros, owners, table, columns, values)
        if self.training:
            self.last_read = total.requires_grad_(), columns, owners, values
        if isinstance(self.head, nn.Linear):
            total = linear(total, self.head.weight)
        return total.unflatten(0, (KINDS, -1))

    @torch.no_grad()
    def scores(self, batch: NeuroTree, rows: scipy.sparse.csr_array, directions: Tensor) -> Array:
        """``[N]``, parts that add up to ``forward`` times the ``directions``, which have its shape.

        The places of a pattern in one tree share its part equally.
        """
        tree, entries = to_array(batch[NODE]["batch"]), rows.tocoo()
        owner, kind = np.divmod(entries.row.astype(np.int64), KINDS)
        toward = directions @ self.head(torch.eye(self.table.size(1))).t()
        parts = entries.data * (self.table[entries.col] * toward[kind, owner]).sum(dim=1).numpy()
        keys = owner * len(self.patterns) + entries.col
        order = keys.argsort()

        found = []
        for each in locate_patterns(batch, np.arange(len(tree))):
            hit, column = self._look_up(each.patterns)
            wanted = tree[each.places[0][hit]] * len(self.patterns) + column
            entry = order[keys.searchsorted(wanted, sorter=order)]
            found += [(entry, nodes[hit], each.height) for nodes in each.places]
        counts = np.bincount(np.concatenate([np.arange(0), *(entry for entry, _, _ in found)]))
        scores = np.zeros(len(tree))
        for entry, nodes, height in found:
            own = np.bincount(nodes, parts[entry] / counts[entry], len(tree))
            scores += shared_with_children(own, batch, height)
        return scores

    def _look_up(self, patterns: Array) -> tuple[Array, Array]:
        """Which of these are known, and their columns."""
        known = fetch([self.patterns])[0].numpy()
        column = known.searchsorted(patterns)
        hit = (known.take(column, mode="clip") == patterns).nonzero()[0]
        return hit, column[hit].astype(np.int32)


class BagDescent(torch.optim.Optimizer):
    """Plain descent on a bag's table, which gets no gradient from autograd.

    That gradient has a row for each entry of a batch, and costs more to write out than to apply.
    """

    def __init__(self, bag: Bag, lr: float) -> None:
        super().__init__([bag.table], {"lr": lr})
        self._bag = bag

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        assert self._bag.last_read is not None
        (total, columns, owners, values), self._bag.last_read = self._bag.last_read, None
        assert total.grad is not None
        steps = -self.param_groups[0]["lr"] * values
        add: Any = add_rows if total.is_cpu else add_rows_by_torch
        add(self._bag.table.data, columns, total.grad, owners, steps)
