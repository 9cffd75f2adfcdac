"""The wide path: a low-rank linear model on the patterns that a tree contains."""

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.arrays import Array, commonest
from tann_pyg.estimators.patterns import KINDS, find_patterns
from tann_pyg.nn.experts import SparseRows

_MAX_PATTERNS = 200_000
_MAX_RANK = 128
_TREES_AT_ONCE = 256
_DROPOUT = 0.6

Occurrences = list[tuple[Array, Array, int]]


def find_occurrences(trees: NeuroTreeDataset) -> Occurrences:
    """For each run of trees, what ``find_patterns`` gives, and the run's length."""
    runs = np.array_split(np.arange(len(trees)), -(-len(trees) // _TREES_AT_ONCE))
    return [(*find_patterns(trees.batch(run, hints=False)), len(run)) for run in runs]


class Bag(nn.Module):
    """Maps a tree's patterns, weighted by the root of their IDF and normalised, to the outputs.

    Words and shapes each give an output of their own, as either may be all that matters.
    """

    patterns: Tensor
    rarity: Tensor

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
        known, rarity = self.patterns.numpy(), self.rarity.numpy()
        blocks = []
        for patterns, tree, size in occurrences:
            column = known.searchsorted(patterns)
            hit = (column < len(known)).nonzero()[0]
            hit = hit[known[column[hit]] == patterns[hit]]
            row = (tree[hit] * KINDS + patterns[hit] % KINDS).astype(np.int32)
            column = column[hit].astype(np.int32)
            length = np.sqrt(np.bincount(row, rarity[column] ** 2))
            values = (rarity[column] / length[row]).astype(rarity.dtype)
            shape = (size * KINDS, len(known))
            blocks.append(scipy.sparse.csr_array((values, (row, column)), shape))
        return scipy.sparse.vstack(blocks, format="csr")

    @staticmethod
    def curvature(rows: scipy.sparse.csr_array, batch_size: int) -> float:
        """About the largest eigenvalue of a batch's second moments, which bounds a stable step."""
        shared = max((rows[kind::KINDS].mean(axis=0) ** 2).sum() for kind in range(KINDS))
        return float(shared + 1 / ((1 - _DROPOUT) * batch_size))

    def forward(self, rows: scipy.sparse.csr_array, trees: Array) -> Tensor:
        """``[KINDS, B, out_channels]`` for some of the trees that ``rows`` describes."""
        x = SparseRows.from_matrix(rows[(trees * KINDS + np.arange(KINDS)[:, None]).ravel()])
        if self.training:
            x = x.drop(_DROPOUT)
        total = F.embedding_bag(
            torch.from_numpy(x.columns).long(),
            self.table,
            torch.from_numpy(x.ptr[:-1]),
            mode="sum",
            per_sample_weights=x.values,
            sparse=True,
        )
        return self.head(total).view(KINDS, len(trees), -1)
