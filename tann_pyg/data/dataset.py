"""A data set of neurotrees, stored as columns."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor
from torch_geometric.data import Dataset, in_memory_dataset
from torch_geometric.data.collate import collate

from tann_pyg.data.schema import LINK, NODE, feeds
from tann_pyg.data.store.collate import Transform, join_chunks, make_chunks
from tann_pyg.data.store.columns import Columns, items_at
from tann_pyg.data.store.file import for_saving, read_columns, write_columns
from tann_pyg.data.store.parallel_build import build_file
from tann_pyg.data.strings import StringTable
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.archive import FilePath
from tann_pyg.utils.arrays import Array


class NeuroTreeDataset(Dataset):
    """Trees, checked and padded to one schema, with one string table for all.

    Indexing with a slice, a list or a mask gives a view that shares the storage. ``build`` makes
    a data set that is larger than memory.

    Args:
        trees: Neurotrees, or whatever ``transform`` makes into neurotrees.
        transform: Applied to each item once, now. A transform that should run anew on each
            access, such as an augmentation, is assigned afterwards: ``dataset.transform = f``.
    """

    def __init__(self, trees: Iterable[Any], transform: Transform = None) -> None:
        super().__init__()
        if isinstance(trees, NeuroTreeDataset) and transform is trees.transform is None:
            self._columns: Columns = trees._columns
            self._indices: Sequence[int] | None = trees._indices
            return
        if not (chunks := list(make_chunks(_items(trees), transform))):
            raise ValueError("A NeuroTreeDataset needs at least one tree.")
        self._columns = join_chunks(chunks)

    @classmethod
    def build(
        cls, path: FilePath, items: Iterable[Any], transform: Transform = None, jobs: int = 1
    ) -> Self:
        """Convert the ``items`` into a file, a few hundred at a time, and map it into memory.

        Args:
            path: It replaces an earlier file only once it is whole.
            items: Neurotrees, or whatever ``transform`` makes into neurotrees. They are read once.
            transform: Applied to each item once.
            jobs: How many processes run the ``transform``; -1 for one on each core.
        """
        build_file(path, _items(items), transform, jobs)
        return cls.load(path, mmap=True, check=False)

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
        counts = self._columns.counts((NODE, "n_id"))
        return counts if self._indices is None else counts[list(self._indices)]

    def attribute(self, name: str) -> list[Any]:
        """Each tree's value of an attribute, or ``None`` where it has none."""
        if self.transform is not None:
            return [tree.own_store().get(name) for tree in self]
        values = self._columns.store(None).get(name)
        if values is None:
            return [None] * len(self)
        numbers = np.array(self.indices(), dtype=np.int64)
        if not isinstance(values, Tensor):
            return items_at(values, numbers)
        ptr = self._columns.ptrs[self._columns.columns[None, name].cut]
        return [values[ptr[number] : ptr[number + 1]].clone() for number in numbers]

    def only(self, domains: Iterable[str]) -> Self:
        """The same trees with no domains but these, and so with no record of networkx graphs."""
        others = set(self.domain_names) - set([domains] if isinstance(domains, str) else domains)
        dropped = {key for name in others for key in (name, feeds(name), feeds(name, LINK))}
        if not dropped:
            return self
        view = copy.copy(self)
        view._columns = self._columns.without({*dropped, (None, "networkx")})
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
        view = self.indices()
        chosen = np.arange(len(view)) if indices is None else np.asarray(indices)
        if chosen.dtype == bool:
            chosen = np.arange(len(view))[chosen]
        if not len(chosen):
            raise ValueError("A batch needs at least one tree.")
        if self.transform is not None:
            return NeuroTreeDataset([self[index] for index in chosen.tolist()]).batch(None, hints)
        return self._columns.batch(np.array([view[index] for index in chosen.tolist()]), hints)

    def scan(self) -> Iterator[NeuroTree]:
        """All trees in their order, in batches of a few megabytes that carry no hints."""
        start = 0
        for run in self._runs():
            yield self.batch(np.arange(start, start := start + len(run)), hints=False)

    def save(self, path: FilePath) -> None:
        """Write the trees to one file, which replaces an earlier one only once it is whole."""
        if self.transform is not None:
            build_file(path, self, None, 1)
        else:
            write_columns(path, (for_saving(self._columns.select(run)) for run in self._runs()))

    @classmethod
    def load(cls, path: FilePath, *, mmap: bool = False, check: bool = True) -> Self:
        """Read a file that ``save`` or ``build`` wrote. It cannot run code.

        Args:
            path: The file.
            mmap: Map it into memory instead. Nothing may then write into it while it is in use.
            check: Whether to read it once, to compare its checksums and to check every tree.
        """
        dataset = cls.__new__(cls)
        Dataset.__init__(dataset)
        dataset._columns = read_columns(path, mmap, check)
        return dataset

    def _runs(self) -> Iterator[Array]:
        if not len(self):
            raise ValueError("A NeuroTreeDataset needs at least one tree.")
        return self._columns.runs(self.indices())


def _items(trees: Any) -> Iterable[Any]:
    if isinstance(trees, NeuroTree):
        return trees.to_data_list() if hasattr(trees, "to_data_list") else [trees]
    return trees


def _collate_padded(cls: type, data_list: list[Any], **options: Any) -> Any:
    """PyG takes all stores to be the first tree's, and shifts the rows of one that a tree lacks."""
    if all(isinstance(tree, NeuroTree) for tree in data_list):
        stores = (tree.to_stores().items() for tree in data_list)
        if len({frozenset((key, *sorted(store)) for key, store in own) for own in stores}) > 1:
            data_list = list(NeuroTreeDataset(data_list))
    return collate(cls, data_list, **options)


# InMemoryDataset offers its items no hook that sees more than one of them.
in_memory_dataset.collate = _collate_padded
