"""A data set of neurotrees, stored as columns."""

import copy
import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Dataset

from tann_pyg.data.archive import FilePath, check_plain, read_archive, write_archive
from tann_pyg.data.arrays import Array
from tann_pyg.data.columns import Column, Columns, describe_attribute
from tann_pyg.data.schema import LINK, NODE, feeds
from tann_pyg.data.strings import StringTable
from tann_pyg.data.tree import NeuroTree

_FORMAT = ("data set", 2)


class NeuroTreeDataset(Dataset):
    """Trees, checked and padded to one schema, with one string table for all.

    Indexing with a slice, a list or a mask gives a view that shares the storage.

    Args:
        trees: Neurotrees, or whatever ``transform`` makes into neurotrees.
        transform: Applied to each item once, now. A transform that should run anew on each
            access, such as an augmentation, is assigned afterwards: ``dataset.transform = f``.
    """

    def __init__(
        self, trees: Iterable[Any], transform: Callable[[Any], NeuroTree] | None = None
    ) -> None:
        super().__init__()
        if isinstance(trees, NeuroTreeDataset) and transform is trees.transform is None:
            self._columns: Columns = trees._columns
            self._indices: Sequence[int] | None = trees._indices
            return
        if isinstance(trees, NeuroTree):
            trees = trees.to_data_list() if hasattr(trees, "to_data_list") else [trees]
        with _no_full_collections():
            items = [item if transform is None else transform(item) for item in trees]
        if not items:
            raise ValueError("A NeuroTreeDataset needs at least one tree.")
        for number, tree in enumerate(items):
            if type(tree) is not NeuroTree and (
                not isinstance(tree, NeuroTree) or hasattr(tree, "to_data_list")
            ):
                raise TypeError(
                    f"Item {number} is a {type(tree).__name__}, not a NeuroTree. Convert it "
                    "first, for example with from_python or NeuroNode.to_tree."
                )
        try:
            self._columns = Columns.from_trees(items)
            self._columns.validate()
        except (AttributeError, IndexError, KeyError, RuntimeError, ValueError):
            _blame(items)
            raise

    @property
    def strings(self) -> StringTable:
        """The text of every id in the data set."""
        return self._columns.strings

    @property
    def domain_names(self) -> list[str]:
        """The domains that any tree has."""
        return list(self._columns.domains)

    @property
    def node_counts(self) -> Array:
        """How many neuronodes each tree has."""
        counts = np.diff(self._columns.node_ptr[NODE])
        return counts if self._indices is None else counts[list(self._indices)]

    def attribute(self, name: str) -> list[Any]:
        """Each tree's value of an attribute that is no tensor, or ``None`` where it has none."""
        if self.transform is not None:
            return [tree._global_store.get(name) for tree in self]
        column = self._columns.stores[None].get(name)
        return [column and column.values[number] for number in self.indices()]

    def only(self, domains: Iterable[str]) -> Self:
        """The same trees with no domains but these."""
        others = set(self.domain_names) - set(domains)
        dropped = {key for name in others for key in (name, feeds(name), feeds(name, LINK))}
        if not dropped:
            return self
        stores = {key: store for key, store in self._columns.stores.items() if key not in dropped}
        view = copy.copy(self)
        view._columns = Columns(stores, self.strings)
        return view

    def runs(self, most_nodes: int, most_trees: int, indices: Array | None = None) -> list[Array]:
        """The ``indices`` (all by default), cut into runs of about ``most_nodes`` or fewer."""
        indices = np.arange(len(self)) if indices is None else indices
        run = self.node_counts[indices].cumsum() // most_nodes
        run += np.arange(len(indices)) // most_trees
        return np.split(indices, np.diff(run).nonzero()[0] + 1)

    def len(self) -> int:
        return len(self._columns)

    def get(self, idx: int) -> NeuroTree:
        return self._columns.tree(range(self.len())[idx])

    def batch(self, indices: Sequence[int] | Array | None = None, hints: bool = True) -> NeuroTree:
        """The trees at ``indices`` (all by default) as one PyG ``Batch``.

        With ``hints`` it carries heights and labels of equal subtrees, which ``AAN`` reuses.
        """
        chosen = np.arange(len(self)) if indices is None else np.asarray(indices)
        if chosen.dtype == bool:
            chosen = np.arange(len(self))[chosen]
        if not len(chosen):
            raise ValueError("A batch needs at least one tree.")
        if self.transform is not None:
            return NeuroTreeDataset([self[index] for index in chosen.tolist()]).batch(None, hints)
        view = self.indices()
        return self._columns.batch(np.array([view[index] for index in chosen.tolist()]), hints)

    def save(self, path: FilePath) -> None:
        """Write the trees to one file, which replaces an earlier one only once it is whole."""
        columns = self._columns
        if self._indices is not None or self.transform is not None:
            columns = NeuroTreeDataset(list(self))._columns
        stores: list[list[Any]] = [
            [key, name, values, torch.from_numpy(ptr)]
            for key, store in columns.stores.items()
            for name, (values, ptr) in store.items()
        ]
        for key, name, values, _ in stores:
            check_plain(values, describe_attribute(key, name))
        write_archive(path, *_FORMAT, {"columns": stores, "strings": _used_texts(columns)})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a file that ``save`` wrote. It cannot run code."""
        content = read_archive(path, *_FORMAT)
        dataset = cls.__new__(cls)
        Dataset.__init__(dataset)
        try:
            stores: dict[Any, dict[str, Column]] = {None: {}}
            for key, name, values, ptr in content["columns"]:
                stores.setdefault(key, {})[name] = Column(values, ptr.numpy())
            dataset._columns = Columns(stores, StringTable(content["strings"]))
            dataset._columns.validate()
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        return dataset


@contextmanager
def _no_full_collections() -> Iterator[None]:
    """Trees that pile up set off searches of all memory for garbage, a quarter of a conversion.

    Young garbage is still collected.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 2**30)
    try:
        yield
    finally:
        if thresholds[2] != 2**30:  # else an outer call, perhaps in another thread, restores them
            gc.set_threshold(*thresholds)


def _blame(trees: list[NeuroTree]) -> None:
    """Name the tree that made the check of all fail, if one is at fault by itself."""
    for number, tree in enumerate(trees):
        try:
            tree.validate()
        except ValueError as error:
            raise ValueError(f"Tree {number}: {error}") from None


def _used_texts(columns: Columns) -> list[str]:
    """The texts that these trees hold, so that a saved subset gives away nothing of the rest."""
    used = {
        label
        for store in columns.stores.values()
        for name, (values, _) in store.items()
        if name != "edge_index" and isinstance(values, Tensor) and values.dtype == torch.long
        for label in values.unique().tolist()
    }
    return [columns.strings[label] for label in sorted(used) if label in columns.strings]
