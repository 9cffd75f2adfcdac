"""The linear member: a low-rank model on the tokens and small subtrees that a tree contains."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.base.attribution import shared_with_children
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.checks.constant_inputs import hold_constant
from tann_pyg.estimators.trees.member import Member, TrainingSet, adamw
from tann_pyg.estimators.trees.ngram_features import KINDS, find_patterns, locate_patterns
from tann_pyg.nn.experts import SparseRows
from tann_pyg.nn.ops.products import linear
from tann_pyg.nn.ops.weighted_sums import add_rows, add_rows_by_torch, row_sums, runs_of
from tann_pyg.utils.arrays import Array, commonest, to_array, to_tensors
from tann_pyg.utils.transfers import fetch

_MAX_PATTERNS = 200_000
_MAX_RANK = 128
_DROPOUT = 0.6

Occurrences = tuple[Array, Array, int]
"""What ``find_patterns`` gives for a batch, and its number of trees."""


class NgramModel(Member, nn.Module):
    """Maps a tree's patterns, weighted by their IDF's square root and normalised, to the outputs.

    Tokens and subtrees each give an output of their own, as either may be all that matters.
    """

    key, names = "ngrams", ("token_ngrams", "subtrees")

    patterns: Tensor
    rarity: Tensor
    last_read: tuple[Tensor, Any, Any, Any] | None = None
    """For ``TableDescent``: a training batch's sums, and each entry's column, sum and value.

    Those are arrays on the CPU, and tensors on another device.
    """

    def __init__(self, num_patterns: int, out_channels: int) -> None:
        super().__init__()
        self.out_channels, rank = out_channels, min(out_channels, _MAX_RANK)
        self.register_buffer("patterns", torch.zeros(num_patterns, dtype=torch.long))
        self.register_buffer("rarity", torch.ones(num_patterns))
        self.table = nn.Parameter(torch.zeros(num_patterns, rank))
        self.head: nn.Module = nn.Identity()
        if rank < out_channels:
            self.head = head = nn.Linear(rank, out_channels, bias=False)
            nn.init.orthogonal_(head.weight, gain=(out_channels / rank) ** 0.5)

    @classmethod
    def for_trees(cls, data: TrainingSet) -> tuple[Self, scipy.sparse.csr_array] | None:
        """It reads the commonest patterns that occur in two trees at least."""
        batches = (hold_constant(batch, data.constants) for batch in data.trees.scan())
        occurrences = [(*find_patterns(batch), batch.num_graphs) for batch in batches]
        found = np.concatenate([patterns for patterns, _, _ in occurrences])
        patterns, counts = np.unique(found, return_counts=True)
        repeated = (counts > 1).nonzero()[0]
        if not len(kept := repeated[commonest(counts[repeated], _MAX_PATTERNS)]):
            return None
        model = cls(len(kept), len(data.objective.prior))
        model.patterns.copy_(torch.from_numpy(patterns[kept]))
        model.rarity.copy_(torch.from_numpy(np.sqrt(1 + np.log(len(data.trees) / counts[kept]))))
        return model, model._vectorize(occurrences)

    def encode(self, batch: NeuroTree) -> scipy.sparse.csr_array:
        return self._vectorize([(*find_patterns(batch), batch.num_graphs)])

    def _vectorize(self, occurrences: list[Occurrences]) -> scipy.sparse.csr_array:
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

    def prepare(self, batch: NeuroTree, rows: scipy.sparse.csr_array, indices: Array) -> SparseRows:
        x = SparseRows(rows.indptr, rows.indices, torch.from_numpy(rows.data), rows.shape[1])
        return x.select((indices * KINDS + np.arange(KINDS)[:, None]).ravel())

    def optimizers(
        self, rows: scipy.sparse.csr_array, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        """Plain descent touches only a batch's rows, and does not inflate rare patterns."""
        # About the largest eigenvalue of a batch's second moments, which bounds a stable step.
        shared = max((rows[kind::KINDS].mean(axis=0) ** 2).sum() for kind in range(KINDS))
        curvature = float(shared + 1 / ((1 - _DROPOUT) * batch_size))
        descent = TableDescent(self, objective.stable_step / curvature)
        dense = list(self.head.parameters())
        return [descent, adamw(dense, objective, rate, batch_size)] if dense else [descent]

    def forward(self, x: SparseRows) -> Tensor:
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
    def scores(self, batch: NeuroTree, directions: Tensor) -> Array:
        """They add up exactly. The places of a pattern in one tree share its part equally."""
        tree, entries = to_array(batch[NODE]["batch"]), self.encode(batch).tocoo()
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

    def describe(self) -> dict[str, Any]:
        return {"num_patterns": len(self.patterns), "out_channels": self.out_channels}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        with torch.device("meta"):  # the saved tensors will take the weights' place
            return cls(**saved)

    def _look_up(self, patterns: Array) -> tuple[Array, Array]:
        """Which of these are known, and their columns."""
        known = fetch([self.patterns])[0].numpy()
        column = known.searchsorted(patterns)
        hit = (known.take(column, mode="clip") == patterns).nonzero()[0]
        return hit, column[hit].astype(np.int32)


class TableDescent(torch.optim.Optimizer):
    """Plain descent on the model's table, which gets no gradient from autograd.

    That gradient has a row for each entry of a batch, and costs more to write out than to apply.
    """

    def __init__(self, model: NgramModel, lr: float) -> None:
        super().__init__([model.table], {"lr": lr})
        self._model = model

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        assert self._model.last_read is not None
        (total, columns, owners, values), self._model.last_read = self._model.last_read, None
        assert total.grad is not None
        steps = -self.param_groups[0]["lr"] * values
        add: Any = add_rows if total.is_cpu else add_rows_by_torch
        add(self._model.table.data, columns, total.grad, owners, steps)
