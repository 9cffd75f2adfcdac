"""Routing samples through a trie."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from sklearn.exceptions import NotFittedError
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.data.data import BaseData
from torch_geometric.transforms import BaseTransform

from tann_pyg.data import NeuroTree, NeuroTreeDataset, Trie
from tann_pyg.data.schema import NODE
from tann_pyg.transforms.routing.default_features import summarize_graph, summarize_trees
from tann_pyg.transforms.routing.hyperplanes import Hyperplanes, Split
from tann_pyg.transforms.routing.prefixes import Prefixes
from tann_pyg.utils.archive import FilePath, blaming, read_archive, write_archive
from tann_pyg.utils.matrices import Matrix, as_matrix, is_matrix, measure_columns

_FORMAT = ("router", 2)


class TrieRouter(BaseTransform):
    """Sends each sample to a node of a trie ("Trie-Augmented Neural Networks", arXiv 2406.10270).

    As a transform it adds ``data.leaf``, the number of that node. Called on a matrix or on keys,
    it returns those numbers. It is frozen after ``fit``, so that stored routes stay true.

    Args:
        depth: The most splits on a route. A node whose samples cannot be parted stays a leaf.
        split: ``"learned"`` (two means), ``"balanced"`` (one feature at its median),
            ``"threshold"`` (the paper's ``x[feature] < 0.5``), a function ``split(x, depth)`` that
            says which rows go right, or ``"prefix"`` for a trie over discrete keys.
        features: What routes a graph: an attribute's name, or a function of the graph. By default
            a graph is routed by the mean of ``x`` and its size, and a neurotree by its payloads.
        level: ``"node"`` routes each node by its row of ``features``, by default ``x``.
        min_samples_leaf: The fewest training samples that a leaf may have.
        random_state: The seed of the learned split.
    """

    def __init__(
        self,
        depth: int = 3,
        split: Split = "learned",
        features: str | Callable[[Any], Any] | None = None,
        level: str = "graph",
        min_samples_leaf: int = 1,
        random_state: int = 0,
    ) -> None:
        for name, value, least in (("depth", depth, 0), ("min_samples_leaf", min_samples_leaf, 1)):
            if not isinstance(value, Integral) or value < least:
                raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
        if level not in ("graph", "node"):
            raise ValueError(f"level must be 'graph' or 'node', not {level!r}.")
        self.depth = int(depth)
        self.split = split
        self.features = features
        self.level = level
        self.min_samples_leaf = int(min_samples_leaf)
        self.random_state = random_state
        self._rules: Hyperplanes | Prefixes | None = None
        self._columns: list[str] | None = None

    @property
    def rules(self) -> Hyperplanes | Prefixes:
        """The fitted splits."""
        if self._rules is None:
            raise NotFittedError(
                "This TrieRouter is not fitted. Call fit on the training data, and only then make "
                "it a data set's transform."
            )
        return self._rules

    @property
    def trie(self) -> Trie:
        """The trie's shape, for ``TANN``."""
        return self.rules.trie

    @property
    def column_names(self) -> list[str] | None:
        """Those of the data frame that it was fitted on, if it was."""
        return self._columns

    def fit(self, samples: Any) -> Self:
        """Build the trie on training samples: a data set, a graph, a matrix, or keys."""
        if self._rules is not None:
            raise RuntimeError(
                "This TrieRouter is fitted, and a new fit would falsify the routes that it gave. "
                "Make a new router."
            )
        x, self._columns = self._read(samples), _column_names(samples)
        if not (len(x) if isinstance(x, list) else x.shape[0]):
            raise ValueError("A TrieRouter needs at least one sample to fit.")
        if self.split == "prefix":
            self._rules = Prefixes.from_keys(x, self.depth, self.min_samples_leaf)
            return self
        _, scales = measure_columns(x)
        rules = Hyperplanes.root(x, scales, self.split)
        rng = np.random.default_rng(self.random_state)
        leaf = rules.route(x)
        for depth in range(self.depth):
            newest = (rules.trie.depths == depth).nonzero()[0]
            rules = rules.grow(x, leaf, newest, self.min_samples_leaf, rng)
            if rules.trie.depth in (depth, self.depth):
                break
            leaf = rules.route(x, start=leaf)
        self._rules = rules
        return self

    def route(self, samples: Any) -> Tensor:
        """The trie node of each sample, for whatever ``fit`` takes."""
        rules, columns = self.rules, _column_names(samples)
        if columns and self._columns and columns != self._columns:
            raise ValueError(
                f"The router was fitted on the columns {self._columns!r:.200}, in that order, but "
                f"got {columns!r:.200}."
            )
        leaf = torch.from_numpy(rules.route(self._read(samples)))
        return leaf.to(samples.device) if isinstance(samples, Tensor) else leaf

    def __call__(self, data: Any) -> Any:
        return super().__call__(data) if isinstance(data, BaseData) else self.route(data)

    def forward(self, data: Any) -> Any:
        leaf = self.route(data)
        store = data[NODE] if self.level == "node" and isinstance(data, NeuroTree) else data
        if isinstance(data, Batch) and hasattr(data, "_slice_dict"):
            self._record_slices(data, store, leaf)
        store.leaf = leaf
        return data

    def save(self, path: FilePath) -> None:
        """Write the fitted router as tensors and plain values."""
        if callable(self.split) or callable(self.features):
            raise TypeError(
                "Cannot save a router with your own function, which could not be loaded without "
                "running code. Store the routed data, or fit the router again: it repeats."
            )
        write_archive(path, *_FORMAT, self.describe())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a file that ``save`` wrote. It cannot run code."""
        saved = read_archive(path, *_FORMAT)
        with blaming(path):
            return cls.rebuild(saved)

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this router again."""
        parameters = {name: value for name, value in vars(self).items() if name[0] != "_"}
        # fit has used a generator up.
        seed = self.random_state
        parameters["random_state"] = int(seed) if isinstance(seed, Integral) else None
        return {"parameters": parameters, "rules": self.rules.describe(), "columns": self._columns}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        router = cls(**saved["parameters"])
        router._rules = (Prefixes if router.split == "prefix" else Hyperplanes).rebuild(
            saved["rules"]
        )
        router._columns = saved.get("columns")  # Version 1 has none.
        return router

    def _read(self, samples: Any) -> Any:
        """A matrix with a row per sample or, for a prefix trie, a list of keys."""
        has_keys = self.split == "prefix"
        by_summary = self.features is None and self.level == "graph" and not has_keys
        if by_summary and isinstance(samples, NeuroTreeDataset):
            return np.vstack([summarize_trees(part) for part in samples.scan()])
        if by_summary and isinstance(samples, NeuroTree):
            return as_matrix(summarize_trees(samples))
        if isinstance(samples, BaseData):
            is_batch = isinstance(samples, Batch) and self.level == "graph"
            samples = samples.to_data_list() if is_batch else [samples]
        elif isinstance(samples, str):
            samples = [samples]
        if hasattr(samples, "columns"):  # a data frame, which would list its names
            samples = np.asarray(samples) if has_keys else samples
        elif not is_matrix(samples):
            samples = list(samples)
            if samples and isinstance(samples[0], BaseData):
                values = [self._features_of(data) for data in samples]
                if has_keys:
                    return values if self.level == "graph" else [k for keys in values for k in keys]
                samples = _stack(values, self.level)
        if has_keys:
            return list(samples)
        first = samples.flat[:1] if isinstance(samples, np.ndarray) else samples
        if (
            isinstance(first, list | np.ndarray)
            and len(first)
            and isinstance(first[0], str | bytes)
        ):
            raise ValueError("Texts are no vectors. For discrete keys, choose split='prefix'.")
        return as_matrix(samples)

    def _features_of(self, data: Any) -> Any:
        if callable(self.features):
            return self.features(data)
        if self.features is None and self.level == "graph":
            if self.split == "prefix":
                raise ValueError("A prefix trie needs features=, to name each graph's key.")
            return summarize_trees(data) if isinstance(data, NeuroTree) else summarize_graph(data)
        name = self.features or "x"
        store = (
            data[NODE] if self.level == "node" and isinstance(data, NeuroTree) else data.stores[0]
        )
        if name not in store:
            raise ValueError(f"There is no attribute {name!r} to route by, only {list(store)}.")
        return store[name]

    def _record_slices(self, batch: Any, store: Any, leaf: Tensor) -> None:
        """Tell a batch how ``leaf`` is cut, or unbatching would drop it."""
        ptr = torch.arange(len(leaf) + 1, device="cpu") if self.level == "graph" else store.ptr
        for name, value in (("_slice_dict", ptr), ("_inc_dict", None)):
            known = getattr(batch, name)
            new = {"leaf": value} if store is batch else {NODE: known[NODE] | {"leaf": value}}
            setattr(batch, name, known | new)

    def __repr__(self) -> str:
        split = getattr(self.split, "__name__", self.split)
        return f"TrieRouter(depth={self.depth}, split={split})"


def _column_names(samples: Any) -> list[str] | None:
    return list(map(str, samples.columns)) if hasattr(samples, "columns") else None


def _rows(value: Any, level: str) -> Matrix:
    """One graph's features, as one row or as a row for each node."""
    # Through NumPy, since torch would round a Python float, such as a time stamp, to 32 bits.
    value = value if is_matrix(value) else np.asarray(value)
    if level == "graph":
        return as_matrix(value.reshape(1, -1))
    return as_matrix(
        value if value.ndim == 2 else value.reshape(len(value), math.prod(value.shape[1:]))
    )


def _stack(values: list[Any], level: str) -> Matrix:
    rows = [_rows(value, level) for value in values]
    if len(rows) == 1:
        return rows[0]
    if len(widths := {row.shape[1] for row in rows}) > 1:
        raise ValueError(
            f"features must give every {level} one vector of one length, but gave lengths "
            f"{sorted(widths)[:4]}. Pool a graph's rows, or choose level='node'."
        )
    return (scipy.sparse.vstack if any(map(scipy.sparse.issparse, rows)) else np.vstack)(rows)
