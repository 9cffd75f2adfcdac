"""Many trees as one column per attribute, from which batches are cut with vector operations."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from tann_pyg.data.schema import CHILD_OF, FEEDS, LINK, NODE, SIBLING
from tann_pyg.data.store.packed import PackedItems
from tann_pyg.data.strings import StringTable
from tann_pyg.data.subtrees import Subtrees, label_subtrees
from tann_pyg.data.tree import NeuroTree, describe_schema
from tann_pyg.utils.arrays import Array, offsets, ranges

# PyG makes this class on demand, which is too slow to repeat for every batch.
TreeBatch = type(Batch(_base_cls=NeuroTree))

RUN_BYTES = 2**22  # what a pass over all trees reads at once
_RUN_TREES = 4096
_ROW_NAMES = {NODE: "n_id", LINK: "position"}

Place = tuple[Any, str]
"""A store's key, which is ``None`` for the tree's own, and the name of an attribute in it."""
Values = Tensor | list[Any] | PackedItems


class Column(NamedTuple):
    """One attribute of all trees: a tensor with their rows, or an item for each tree."""

    values: Values
    cut: int
    """The row of ``Columns.ptrs`` that says where each tree's rows begin."""


class Columns:
    """The storage behind ``NeuroTreeDataset``.

    Every tree has the same stores here, with zero rows for what it lacks. An ``edge_index`` has
    a row for each edge, and counts from its tree's own first rows.

    Attributes:
        ptrs: ``[cuts, trees + 1]``. Columns that are cut alike share a row.
    """

    def __init__(self, columns: dict[Place, Column], ptrs: Array, strings: StringTable) -> None:
        self.columns, self.ptrs, self.strings = columns, ptrs, strings
        self._stores: dict[Any, dict[str, Column]] = {None: {}}
        for (key, name), column in columns.items():
            self._stores.setdefault(key, {})[name] = column
        self._row_cuts = {
            key: store[row_name(key)].cut
            for key, store in self._stores.items()
            if key in (NODE, LINK) or (isinstance(key, str) and "x" in store)
        }
        self._edge_types = [key for key, name in columns if is_index(key, name)]
        self._ends = np.array(
            [[self._row_cuts[key[0]], self._row_cuts[key[2]]] for key in self._edge_types]
        )
        self.domains = [key[0] for key in self._edge_types if key[1] == FEEDS]
        self.schema = describe_schema(
            frozenset(self.domains),
            (LINK, "x") in columns,
            (SIBLING, "edge_attr") in columns,
            frozenset((*self._stores[NODE], *self._stores[None])),
        )

    @staticmethod
    def from_counts(columns: dict[Place, tuple[Values, Array]], strings: StringTable) -> "Columns":
        """From each attribute's values, and how many rows of them each tree has."""
        ptrs, cuts = shared_cuts(offsets(counts) for _, counts in columns.values())
        return Columns(
            {
                place: Column(values, cut)
                for (place, (values, _)), cut in zip(columns.items(), cuts, strict=True)
            },
            np.stack(ptrs),
            strings,
        )

    def __len__(self) -> int:
        return self.ptrs.shape[1] - 1

    def counts(self, place: Place) -> Array:
        """How many rows of this attribute each tree has."""
        return np.diff(self.ptrs[self.columns[place].cut])

    def store(self, key: Any) -> dict[str, Any]:
        """The values of each attribute in a store."""
        return {name: column.values for name, column in self._stores.get(key, {}).items()}

    def without(self, keys: Collection[Any]) -> "Columns":
        """The same trees without these stores, or these places in them."""
        kept = {at: each for at, each in self.columns.items() if not (at in keys or at[0] in keys)}
        return Columns(kept, self.ptrs, self.strings)

    def runs(self, numbers: Sequence[int]) -> Iterator[Array]:
        """These trees, a few megabytes at a time."""
        row_bytes = np.zeros(len(self.ptrs), dtype=np.int64)
        for values, cut in self.columns.values():
            if isinstance(values, Tensor):
                row_bytes[cut] += values[:1].nbytes
        for start in range(0, len(numbers), _RUN_TREES):
            block = np.asarray(numbers[start : start + _RUN_TREES])
            sizes = row_bytes @ (self.ptrs[:, block + 1] - self.ptrs[:, block])
            yield from np.split(block, np.diff(sizes.cumsum() // RUN_BYTES).nonzero()[0] + 1)

    def validate(self) -> None:
        """Check all trees, many at once."""
        ascend = [(ptr[1:] >= ptr[:-1]).all() for ptr in self.ptrs]
        for place, (values, cut) in self.columns.items():
            if not ascend[cut] or (self.ptrs[cut, 0], self.ptrs[cut, -1]) != (0, len(values)):
                raise ValueError(f"The rows of {describe_attribute(*place)} do not add up.")
        if self._row_cuts[LINK] != self.columns[CHILD_OF, "edge_index"].cut:
            raise ValueError("A tree's links do not match its child edges.")
        for run in self.runs(range(len(self))):
            ptrs = self.ptrs[:, run[0] : run[-1] + 2]
            counts = np.diff(ptrs)
            if not counts[self._row_cuts[NODE]].all():
                raise ValueError("A tree has no nodes.")
            for key, ends in zip(self._edge_types, self._ends, strict=True):
                values, cut = self.columns[key, "edge_index"]
                index = np.asarray(values)[ptrs[cut, 0] : ptrs[cut, -1]].T
                if ((index < 0) | (index >= counts[ends].repeat(counts[cut], axis=1))).any():
                    raise ValueError(f"An index of {key} is out of range.")
            self.batch(run, hints=False).validate()

    @cached_property
    def subtrees(self) -> Subtrees:
        """Heights and labels of all nodes, worked out once for all batches."""
        runs = self.runs(range(len(self)))
        parts = [label_subtrees(self.batch(run, hints=False)) for run in runs]
        return Subtrees(*map(np.concatenate, zip(*parts, strict=True)))

    def tree(self, number: int) -> NeuroTree:
        """One tree, with tensors of its own."""
        bounds = self.ptrs[:, number : number + 2].tolist()
        stores: dict[Any, dict[str, Any]] = {key: {} for key in self._stores}
        for (key, name), (values, cut) in self.columns.items():
            start, stop = bounds[cut]
            if is_index(key, name):
                stores[key][name] = torch.from_numpy(np.asarray(values)[start:stop].T.copy())
            elif isinstance(values, Tensor):
                stores[key][name] = values.narrow_copy(0, start, stop - start)
            elif (item := values[number]) is not None or key is None:
                stores[key][name] = item
        stores[None].update(schema=self.schema, strings=self.strings)
        for key in (NODE, LINK):
            start, stop = bounds[self._row_cuts[key]]
            stores[key]["num_nodes"] = stop - start
        return NeuroTree.from_stores(stores)

    def select(self, numbers: Array) -> "Columns":
        """A copy of these trees."""
        cuts = _Cuts(self.ptrs, numbers)
        columns = {place: Column(cuts.of(*each), each.cut) for place, each in self.columns.items()}
        return Columns(columns, cuts.bounds, self.strings)

    def batch(self, numbers: Array, hints: bool = True) -> NeuroTree:
        """What ``Batch.from_data_list`` would make of these trees."""
        size, cuts = len(numbers), _Cuts(self.ptrs, numbers)
        ptrs = list(map(torch.from_numpy, cuts.bounds))
        shifts = dict(zip(self._edge_types, cuts.bounds[self._ends, :-1], strict=True))
        stores: dict[Any, dict[str, Any]] = {}
        slices: dict[Any, dict[str, Tensor]] = {}
        increments: dict[Any, dict[str, Tensor | None]] = {}
        for key, store in self._stores.items():
            found, steps = stores.setdefault(key, {}), increments.setdefault(key, {})
            starts = slices.setdefault(key, {})
            for name, (values, cut) in store.items():
                starts[name], steps[name] = ptrs[cut], None
                if name == "edge_index" and key in shifts:
                    index = shifts[key].repeat(cuts.counts[cut], axis=1)
                    index += values.numpy().take(cuts.rows[cut], axis=0).T  # type: ignore[union-attr]
                    found[name] = torch.from_numpy(index)
                    steps[name] = torch.from_numpy(shifts[key].T[:, :, None])
                else:
                    found[name] = cuts.of(values, cut)
        trees = np.arange(size + 1)
        for key, cut in self._row_cuts.items():
            owners = torch.from_numpy(trees[:-1].repeat(cuts.counts[cut]))
            stores[key].update(batch=owners, ptr=ptrs[cut])
        stores[None].update(schema=[self.schema] * size, strings=[self.strings] * size)
        slices[None].update(dict.fromkeys(("schema", "strings"), torch.from_numpy(trees)))
        increments[None].update(schema=None, strings=None)

        batch = TreeBatch.from_stores(stores)
        for key in (NODE, LINK):
            cut = self._row_cuts[key]
            stores[key]["num_nodes"] = len(cuts.rows[cut])
            vars(batch[key])["_num_nodes"] = cuts.counts[cut].tolist()
        private = vars(batch.stores[0])  # the batch's own store
        private.update(
            _num_graphs=size,
            _slice_dict=slices.pop(None) | slices,
            _inc_dict=increments.pop(None) | increments,
        )
        if hints:
            rows = cuts.rows[self._row_cuts[NODE]]
            private["_subtrees"] = Subtrees(*[known.take(rows) for known in self.subtrees])
        return batch


class _Cuts:
    """For every cut at once: where some trees' rows lie, and where they land in their batch."""

    def __init__(self, ptrs: Array, numbers: Array) -> None:
        first = ptrs.take(numbers, axis=1)
        self._numbers = numbers
        self.counts = ptrs.take(numbers + 1, axis=1) - first
        self.bounds = np.zeros((len(ptrs), len(numbers) + 1), dtype=np.int64)
        self.counts.cumsum(axis=1, out=self.bounds[:, 1:])
        rows, start = ranges(first.ravel(), self.counts.ravel()), 0
        self.rows = [rows[start : (start := start + size)] for size in self.bounds[:, -1].tolist()]

    def of(self, values: Values, cut: int) -> Tensor | list[Any]:
        if isinstance(values, Tensor):
            return values.index_select(0, torch.from_numpy(self.rows[cut]))
        return items_at(values, self._numbers)


def items_at(values: list[Any] | PackedItems, numbers: Array) -> list[Any]:
    """These trees' items."""
    if isinstance(values, PackedItems):
        return values.take(numbers)
    return [values[number] for number in numbers.tolist()]


def shared_cuts(ptrs: Iterable[Array]) -> tuple[list[Array], list[int]]:
    """The distinct ``ptrs``, and the place of each among those."""
    known: dict[bytes, tuple[int, Array]] = {}
    cuts = [known.setdefault(blake2b(ptr.data).digest(), (len(known), ptr))[0] for ptr in ptrs]
    return [ptr for _, ptr in known.values()], cuts


def row_name(key: Any) -> str:
    """The attribute that has a row for each node, link, payload or edge of a store."""
    return _ROW_NAMES.get(key, "x" if isinstance(key, str) else "edge_index")


def is_index(key: Any, name: str) -> bool:
    """Whether the attribute is an edge type's ``edge_index``."""
    return name == "edge_index" and isinstance(key, tuple)


def describe_attribute(key: Any, name: str) -> str:
    """An attribute as a user would write it."""
    return f"tree.{name}" if key is None else f"tree[{key!r}].{name}"
