"""A binary trie over vectors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch

from tann_pyg.data import Trie
from tann_pyg.data.arrays import Array, offsets, stable_order
from tann_pyg.data.matrices import Matrix
from tann_pyg.transforms.splits import SPLITS, Node

Split = str | Callable[[Matrix, int], Any]
_VALUES_AT_ONCE = 2**17  # of a dense matrix, so that they stay in the cache through all levels


@dataclass(frozen=True)
class Hyperplanes:
    """The splits, in the order in which they were made. Split ``s`` made nodes ``2s + 1, 2s + 2``.

    A sample goes right where its *margin*, ``x @ weights - threshold``, is not negative.
    """

    split: Split
    scales: Array
    nodes: Array
    """``[splits]``, the node that each split parts."""
    weights: Array
    """``[splits, features]``, in the samples' own units; no columns for the user's function."""
    thresholds: Array
    spreads: Array
    """The standard deviation of the training samples' margins."""

    @classmethod
    def root(cls, x: Matrix, scales: Array, split: Split) -> "Hyperplanes":
        """No splits yet, for samples like ``x`` whose columns have these ``scales``."""
        if not callable(split) and split not in SPLITS:
            raise ValueError(
                f"Unknown split {split!r}. Choose one of {', '.join(SPLITS)}, or pass a function."
            )
        weights = np.empty((0, 0 if callable(split) else x.shape[1]), dtype=x.dtype)
        return cls(split, scales, np.arange(0), weights, np.empty(0), np.empty(0))

    @cached_property
    def trie(self) -> Trie:
        return Trie([-1, *self.nodes.repeat(2)])

    @cached_property
    def split_of(self) -> Array:
        """Each node's split, or ``-1`` for a leaf."""
        split_of = np.full(len(self.trie), -1)
        split_of[self.nodes] = np.arange(len(self.nodes))
        return split_of

    def grow(
        self, x: Matrix, leaf: Array, chosen: Array, min_samples: int, rng: np.random.Generator
    ) -> "Hyperplanes":
        """Part each ``chosen`` leaf whose samples allow it. ``leaf`` is where each one is now."""
        order, starts = stable_order(leaf), offsets(np.bincount(leaf, minlength=len(self.trie)))
        made = []
        for node in chosen.tolist():
            rows = order[starts[node] : starts[node + 1]]
            if len(rows) < 2 * min_samples:
                continue
            samples = x if len(rows) == len(leaf) else x[rows]
            if callable(self.split):
                weights, threshold, margin = np.empty(0), 0.0, self._ask(samples, node)
            else:
                previous = self.weights[(node - 1) // 2] if node else None
                if (plane := SPLITS[self.split](Node(samples, self.scales, previous, rng))) is None:
                    continue
                weights, threshold = plane[0].astype(self.weights.dtype), plane[1]
                margin = samples @ weights - threshold
            if min_samples <= np.count_nonzero(margin >= 0) <= len(rows) - min_samples:
                made.append((node, weights, threshold, margin.std()))
        if not made:
            return self
        old = (self.nodes, self.weights, self.thresholds, self.spreads)
        columns = map(np.concatenate, zip(old, zip(*made, strict=True), strict=True))
        return Hyperplanes(self.split, self.scales, *columns)

    def keep(self, splits: Array) -> tuple["Hyperplanes", Array]:
        """Only these splits, which hold all above them; and each new node's former number."""
        former = np.concatenate([[0], (2 * splits[:, None] + [1, 2]).ravel()])
        return replace(
            self,
            nodes=former.searchsorted(self.nodes[splits]),
            weights=self.weights[splits],
            thresholds=self.thresholds[splits],
            spreads=self.spreads[splits],
        ), former

    def route(self, x: Matrix, blur: float = 0, rng: np.random.Generator | None = None) -> Array:
        """Each sample's leaf.

        With ``blur``, it goes right with probability ``sigmoid(margin / (blur * spread))``.
        """
        if x.shape[1] != len(self.scales):
            raise ValueError(
                f"The router was fitted on {len(self.scales)} features, but got {x.shape[1]}."
            )
        leaf = np.zeros(x.shape[0], dtype=np.int64)
        in_parts = not (scipy.sparse.issparse(x) or callable(self.split))
        step = max(_VALUES_AT_ONCE // x.shape[1] if in_parts else len(leaf), 1)
        for start in range(0, len(leaf) * bool(len(self.nodes)), step):
            rows, at = x[start : start + step] if in_parts else x, leaf[start : start + step]
            while (split := self.split_of[at]).max() >= 0:
                margin = self._margins(rows, split)
                if blur and rng is not None:
                    margin = margin + blur * self.spreads[split] * rng.logistic(size=len(at))
                np.copyto(at, 2 * split + 1 + (margin >= 0), where=split >= 0)
        return leaf

    def _margins(self, x: Matrix, split: Array) -> Array:
        """Each row's margin under its own split. It is a sum over that row alone, so that
        rounding cannot make a route depend on the batch."""
        if callable(self.split):
            margin = np.zeros(len(split))
            for each in np.unique(split[split >= 0]):
                rows = (split == each).nonzero()[0]
                margin[rows] = self._ask(x[rows], self.nodes[each])
            return margin
        if scipy.sparse.issparse(x):
            row = np.arange(len(split)).repeat(np.diff(x.indptr))
            total = np.bincount(row, self.weights[split[row], x.indices] * x.data, len(split))
        else:
            total = np.vecdot(x, self.weights.take(split, axis=0))
        return total - self.thresholds[split]

    def _ask(self, x: Matrix, node: int) -> Array:
        assert callable(self.split)
        answer = self.split(x, int(self.trie.depths[node]))
        answer = answer.toarray() if scipy.sparse.issparse(answer) else np.asarray(answer)
        if answer.size != x.shape[0] or not np.isin(answer, (0, 1)).all():
            raise ValueError(
                f"split(x, depth) must return True (right) or False for each of the {x.shape[0]} "
                f"rows, but returned {answer.dtype} of shape {list(answer.shape)}."
            )
        return answer.ravel() - 0.5

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes these splits again."""
        arrays = ("scales", "nodes", "weights", "thresholds", "spreads")
        return {"split": self.split} | {name: torch.tensor(getattr(self, name)) for name in arrays}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "Hyperplanes":
        arrays = {name: value.numpy() for name, value in saved.items() if name != "split"}
        return cls(saved["split"], **arrays)
