"""A binary trie over vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse
import torch

from tann_pyg.data import Trie
from tann_pyg.transforms.routing.splits import SPLITS, Node
from tann_pyg.utils.arrays import Array, offsets, stable_order
from tann_pyg.utils.matrices import Matrix, entry_rows, row_entries, to_dense, used_columns

Split = str | Callable[[Matrix, int], Any]
_VALUES_AT_ONCE = 2**17  # of a dense matrix, so that they stay in the cache through all levels
_MOST_DENSE = 2**22  # weights for sparse samples; a dense table is faster to look up
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Hyperplanes:
    """The splits, in the order in which they were made. Split ``s`` made nodes ``2s + 1, 2s + 2``.

    A sample goes right where its *margin*, ``x @ weights - threshold``, is not negative.
    """

    split: Split
    scales: Array
    nodes: Array
    """``[splits]``, the node that each split parts."""
    weights: Matrix
    """``[splits, features]``, in the samples' own units; no columns for the user's function.

    For sparse samples, a large table is sparse too.
    """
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

    def __post_init__(self) -> None:
        if scipy.sparse.issparse(self.weights):
            self.weights.sort_indices()  # weights_at searches them

    @cached_property
    def trie(self) -> Trie:
        return Trie([-1, *self.nodes.repeat(2)])

    @cached_property
    def split_of(self) -> Array:
        """Each node's split, or ``-1`` for a leaf."""
        split_of = np.full(len(self.trie), -1)
        split_of[self.nodes] = np.arange(len(self.nodes))
        return split_of

    def name_features(self, names: Sequence[str] | None) -> list[str]:
        """These names, once they are known to fit, or else ``feature_0``, ``feature_1``, ..."""
        if names is None:
            return [f"feature_{number}" for number in range(len(self.scales))]
        if len(names) != len(self.scales):
            raise ValueError(f"There are {len(self.scales)} features, but {len(names)} names.")
        return list(map(str, names))

    def plane(self, split: int) -> tuple[Array, Array]:
        """The features that a split reads, ascending, and their weights."""
        if scipy.sparse.issparse(self.weights):
            return row_entries(self.weights, split)
        features = self.weights[split].nonzero()[0]
        return features, self.weights[split, features]

    def weights_at(self, places: Array) -> Array:
        """The weights at ``split * num_features + feature``. SciPy would scan a row for each."""
        if not scipy.sparse.issparse(self.weights):
            return self.weights.take(places)
        at = self._places.searchsorted(places).clip(max=len(self._places) - 1)
        return np.where(self._places[at] == places, self.weights.data[at], 0)

    @cached_property
    def _places(self) -> Array:
        return entry_rows(self.weights) * len(self.scales) + self.weights.indices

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
            if found := self._part(x if len(rows) == len(leaf) else x[rows], node, rng):
                *plane, margin = found
                if min_samples <= np.count_nonzero(margin >= 0) <= len(rows) - min_samples:
                    made.append((node, *plane, margin.std()))
        if not made:
            return self
        nodes, features, values, thresholds, spreads = zip(*made, strict=True)
        ptr = offsets(np.array([len(each) for each in features]))
        layout = (np.concatenate(values), np.concatenate(features), ptr)
        new = scipy.sparse.csr_array(layout, (len(made), self.weights.shape[1]), self.weights.dtype)
        if scipy.sparse.issparse(x) and (len(self.nodes) + len(made)) * new.shape[1] > _MOST_DENSE:
            weights = scipy.sparse.vstack([scipy.sparse.csr_array(self.weights), new])
        else:
            weights = np.vstack([to_dense(self.weights), new.toarray()])
        return replace(
            self,
            nodes=np.append(self.nodes, nodes),
            weights=weights,
            thresholds=np.append(self.thresholds, thresholds),
            spreads=np.append(self.spreads, spreads),
        )

    def _part(
        self, x: Matrix, node: int, rng: np.random.Generator
    ) -> tuple[Array, Array, float, Array] | None:
        """A split for the samples in a node: its features, weights and threshold; their margins."""
        if callable(self.split):
            return np.arange(0), np.empty(0), 0.0, self._ask(x, node)
        features, x = used_columns(x)
        start = features.searchsorted(self.plane((node - 1) // 2)[0][-1], "right") if node else 0
        plane = len(features) and SPLITS[self.split](Node(x, self.scales[features], start, rng))
        if not plane:
            return None
        weights, threshold = plane[0].astype(self.weights.dtype), plane[1]
        return features[weights != 0], weights[weights != 0], threshold, x @ weights - threshold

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

    def route(
        self,
        x: Matrix,
        blur: float = 0,
        rng: np.random.Generator | None = None,
        start: Array | None = None,
    ) -> Array:
        """Each sample's leaf, from the root or from its node in ``start``.

        With ``blur``, it goes right with probability ``sigmoid(margin / (blur * spread))``.
        """
        if x.shape[1] != len(self.scales):
            raise ValueError(
                f"The router was fitted on {len(self.scales)} features, but got {x.shape[1]}."
            )
        leaf = np.zeros(x.shape[0], dtype=np.int64) if start is None else start.copy()
        left, thresholds, shallowest = self._steps
        in_parts = isinstance(x, np.ndarray) and not callable(self.split)
        step = max(_VALUES_AT_ONCE // x.shape[1] if in_parts else len(leaf), 1)
        for first in range(0, len(leaf) * bool(len(self.nodes)), step):
            rows, at = x[first : first + step] if in_parts else x, leaf[first : first + step]
            for level in count():
                split = self.split_of[at]
                if (start is not None or level >= shallowest) and split.max() < 0:
                    break
                total = self._totals(rows, split)
                if blur and rng is not None:
                    total = total + blur * self.spreads[split] * rng.logistic(size=len(at))
                at = left[at] + (total >= thresholds[at])
            leaf[first : first + step] = at
        return leaf

    @cached_property
    def _steps(self) -> tuple[Array, Array, int]:
        """Each node's left child and threshold, and the depth of the shallowest leaf.

        A leaf is its own left child, and nothing reaches its threshold of NaN.
        """
        trie = self.trie
        left = np.where(trie.is_leaf, np.arange(len(trie)), 2 * self.split_of + 1)
        thresholds = np.append(self.thresholds, np.nan)[self.split_of]
        return left, thresholds, int(trie.depths[trie.is_leaf].min())

    def _totals(self, x: Matrix, split: Array) -> Array:
        """Each row's product with its own split's weights. It is a sum over that row alone, so
        that rounding cannot make a route depend on the batch."""
        if callable(self.split):
            totals = np.zeros(len(split))
            for each in np.unique(split[split >= 0]):
                rows = (split == each).nonzero()[0]
                totals[rows] = self._ask(x[rows], self.nodes[each])
            return totals
        if isinstance(x, np.ndarray) and isinstance(self.weights, np.ndarray):
            return np.vecdot(x, self.weights.take(split, axis=0))
        x = x if scipy.sparse.issparse(x) else scipy.sparse.csr_array(x)
        totals, counts = np.zeros(len(split)), np.diff(x.indptr)
        places = (split * x.shape[1]).repeat(counts)
        places += x.indices
        products = (self.weights_at(places) * x.data).astype(float, copy=False)
        totals[counts > 0] = np.add.reduceat(products, x.indptr[:-1][counts > 0])
        return totals

    def _ask(self, x: Matrix, node: int) -> Array:
        assert callable(self.split)
        answer = to_dense(self.split(x, int(self.trie.depths[node])))
        if answer.size != x.shape[0] or not np.isin(answer, (0, 1)).all():
            raise ValueError(
                f"split(x, depth) must return True (right) or False for each of the {x.shape[0]} "
                f"rows, but returned {answer.dtype} of shape {list(answer.shape)}."
            )
        return answer.ravel() - 0.5

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes these splits again."""
        arrays = {
            name: getattr(self, name) for name in ("scales", "nodes", "thresholds", "spreads")
        }
        if scipy.sparse.issparse(self.weights):
            arrays |= {name: getattr(self.weights, name) for name in _SPARSE_PARTS}
        else:
            arrays["weights"] = self.weights
        return {"split": self.split} | {
            name: torch.tensor(each, device="cpu") for name, each in arrays.items()
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "Hyperplanes":
        arrays = {name: value.numpy() for name, value in saved.items() if name != "split"}
        if "weights" not in arrays:
            shape = (len(arrays["nodes"]), len(arrays["scales"]))
            arrays["weights"] = scipy.sparse.csr_array(tuple(map(arrays.pop, _SPARSE_PARTS)), shape)
            arrays["weights"].check_format()
        return cls(saved["split"], **arrays)
