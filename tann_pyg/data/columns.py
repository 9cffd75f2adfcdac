"""Many trees as one column per attribute, from which batches are cut with vector operations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from tann_pyg.data.arrays import Array, offsets, ranges
from tann_pyg.data.payloads import as_numbers, concatenate, has_ids
from tann_pyg.data.schema import CHILD_OF, FEEDS, LINK, NODE, ORIGINS, SIBLING, TARGET
from tann_pyg.data.strings import StringTable
from tann_pyg.data.subtrees import Subtrees, label_subtrees
from tann_pyg.data.targets import alike, no_targets
from tann_pyg.data.tree import NeuroTree, describe_schema, neutral_rows

# PyG makes this class on demand, which is too slow to repeat for every batch.
TreeBatch = type(Batch(_base_cls=NeuroTree))

# An edge's attributes may be left out in some trees: (store, attribute) -> what counts the edges.
_OPTIONAL = {(LINK, "x"): (LINK, "position"), (SIBLING, "edge_attr"): (SIBLING, "edge_index")}


class Column(NamedTuple):
    """One attribute of all trees: a tensor cut by ``ptr``, or a list with an item per tree."""

    values: Tensor | list[Any]
    ptr: Array


class Columns:
    """The storage behind ``NeuroTreeDataset``.

    Every tree has the same stores here, with zero rows for what it lacks. Indices count from
    each tree's own first row.
    """

    def __init__(self, stores: dict[Any, dict[str, Column]], strings: StringTable) -> None:
        # Columns that are cut alike share their ptr, so that a batch finds their rows once.
        shared: dict[bytes, Array] = {}
        self.stores = {
            key: {
                name: Column(values, shared.setdefault(ptr.tobytes(), ptr))
                for name, (values, ptr) in store.items()
            }
            for key, store in stores.items()
        }
        self.strings = strings
        self.node_ptr = {
            key: store[{NODE: "n_id", LINK: "position"}.get(key, "x")].ptr
            for key, store in self.stores.items()
            if key in (NODE, LINK) or (isinstance(key, str) and "x" in store)
        }
        self.domains = [key[0] for key in stores if isinstance(key, tuple) and key[1] == FEEDS]
        self.schema = describe_schema(
            frozenset(self.domains),
            "x" in stores[LINK],
            "edge_attr" in stores[SIBLING],
            frozenset((*stores[NODE], *stores[None])),
        )

    @classmethod
    def from_trees(cls, trees: Sequence[NeuroTree]) -> Self:
        """Concatenate at least one tree."""
        found: dict[Any, dict[str, dict[int, Any]]] = defaultdict(lambda: defaultdict(dict))
        for number, tree in enumerate(trees):
            stores = {None: tree._global_store, **tree._node_store_dict, **tree._edge_store_dict}
            for key, store in stores.items():
                for name, value in store._mapping.items():
                    found[key][name][number] = value
        strings = StringTable.union(found[None].pop("strings", {}).values())
        found[None].pop("schema", None)
        counts = found[NODE].pop("num_nodes", {})
        found[LINK].pop("num_nodes", None)
        for (key, name), (edge_key, edge_name) in _OPTIONAL.items():
            if given := found[key].get(name):
                like = next(iter(given.values()))
                for number, edges in found[edge_key][edge_name].items():
                    if number not in given:
                        rows = neutral_rows(like, edges.size(-1))
                        # E_c's channels are weights: with zeros, the tree would lose its A_c.
                        given[number] = rows.fill_(1) if key == SIBLING else rows
        for name, given in found[NODE].items():
            found[NODE][name] = _padded(name, given, counts)
        columns = cls(
            {
                key: {name: _join(key, name, store, len(trees)) for name in store}
                for key, store in found.items()
            },
            strings,
        )
        if np.diff(columns.node_ptr[NODE]).tolist() != list(counts.values()):
            raise ValueError("tree['node'].n_id must have a row for each node of its tree.")
        return columns

    def __len__(self) -> int:
        return len(self.node_ptr[NODE]) - 1

    def validate(self) -> None:
        """Check all trees at once."""
        for key, store in self.stores.items():
            for name, (values, ptr) in store.items():
                size = values.size(_dim(key, name)) if isinstance(values, Tensor) else len(values)
                fits = ptr.shape == (len(self) + 1,) and (ptr[0], ptr[-1]) == (0, size)
                if not fits or (ptr[1:] < ptr[:-1]).any():
                    raise ValueError(f"The rows of {describe_attribute(key, name)} do not add up.")
        for key, store in self.stores.items():
            if isinstance(key, tuple):
                index, ptr = store["edge_index"]
                for row, end in zip(np.asarray(index), (key[0], key[2]), strict=True):
                    limit = np.diff(self.node_ptr[end]).repeat(np.diff(ptr))
                    if ((row < 0) | (row >= limit)).any():
                        raise ValueError(f"An index of {key} is out of range.")
        if not np.diff(self.node_ptr[NODE]).all():
            raise ValueError("A tree has no nodes.")
        if not np.array_equal(self.node_ptr[LINK], self.stores[CHILD_OF]["edge_index"].ptr):
            raise ValueError("A tree's links do not match its child edges.")
        self.batch(np.arange(len(self)), hints=False).validate()

    @cached_property
    def subtrees(self) -> Subtrees:
        """Heights and labels of all nodes, worked out once for all batches."""
        return label_subtrees(self.batch(np.arange(len(self)), hints=False))

    def tree(self, number: int) -> NeuroTree:
        """One tree, with tensors of its own."""
        stores: dict[Any, dict[str, Any]] = {}
        for key, store in self.stores.items():
            stores[key] = attributes = {}
            for name, (values, ptr) in store.items():
                start, stop = ptr[number : number + 2].tolist()
                if isinstance(values, Tensor):
                    attributes[name] = values.narrow_copy(_dim(key, name), start, stop - start)
                elif key is None or values[number] is not None:
                    attributes[name] = values[number]
        stores[None].update(schema=self.schema, strings=self.strings)
        for key in (NODE, LINK):
            stores[key]["num_nodes"] = int(np.diff(self.node_ptr[key][number : number + 2])[0])
        return NeuroTree.from_stores(stores)

    def batch(self, numbers: Array, hints: bool = True) -> NeuroTree:
        """What ``Batch.from_data_list`` would make of these trees."""
        cuts: dict[int, _Cut] = {}

        def cut(ptr: Array) -> _Cut:
            if id(ptr) not in cuts:
                cuts[id(ptr)] = _Cut(ptr, numbers)
            return cuts[id(ptr)]

        size = len(numbers)
        stores: dict[Any, dict[str, Any]] = {}
        slices: dict[Any, dict[str, Tensor]] = {}
        increments: dict[Any, dict[str, Tensor | None]] = {}
        for key, store in self.stores.items():
            stores[key], slices[key], increments[key] = {}, {}, dict.fromkeys(store)
            for name, (values, ptr) in store.items():
                part = cut(ptr)
                slices[key][name] = part.ptr
                if not isinstance(values, Tensor):
                    stores[key][name] = [values[number] for number in numbers.tolist()]
                elif _dim(key, name):
                    shift = np.array([cut(self.node_ptr[end]).starts for end in (key[0], key[2])])
                    index = values.numpy().take(part.rows, axis=1)
                    index += shift.repeat(part.counts, axis=1)
                    stores[key][name] = torch.from_numpy(index)
                    increments[key][name] = torch.from_numpy(shift.T[:, :, None])
                else:
                    stores[key][name] = values.index_select(0, torch.from_numpy(part.rows))
        for key, ptr in self.node_ptr.items():
            stores[key].update(batch=cut(ptr).owners, ptr=cut(ptr).ptr)
        for name, value in (("schema", self.schema), ("strings", self.strings)):
            stores[None][name] = [value] * size
            slices[None][name], increments[None][name] = torch.arange(size + 1), None

        batch = TreeBatch.from_stores(stores)
        for key in (NODE, LINK):
            part = cut(self.node_ptr[key])
            batch[key]["num_nodes"], batch[key]._num_nodes = len(part.rows), part.counts.tolist()
        batch._global_store.__dict__.update(
            _num_graphs=size,
            _slice_dict=slices.pop(None) | slices,
            _inc_dict=increments.pop(None) | increments,
        )
        if hints:
            rows = cut(self.node_ptr[NODE]).rows
            batch._global_store._subtrees = Subtrees(*(known[rows] for known in self.subtrees))
        return batch


class _Cut:
    """Where some trees' rows lie in a column, and where they land in their batch."""

    def __init__(self, ptr: Array, numbers: Array) -> None:
        first = ptr[numbers]
        self.counts = ptr[numbers + 1] - first
        self.rows = ranges(first, self.counts)
        bounds = offsets(self.counts)
        self.starts = bounds[:-1]
        self.ptr = torch.from_numpy(bounds)

    @cached_property
    def owners(self) -> Tensor:
        return torch.from_numpy(np.arange(len(self.counts)).repeat(self.counts))


def _padded(name: str, given: dict[int, Any], counts: dict[int, int]) -> dict[int, Any]:
    """A node attribute, with rows for the trees that may lack it."""
    if name.startswith(TARGET):
        given = alike(name, given)
        like, lacking = next(iter(given.values())), counts.keys() - given.keys()
        return given | {number: no_targets(like, counts[number]) for number in lacking}
    if name in ORIGINS and all(isinstance(value, Tensor) for value in given.values()):
        lacking = counts.keys() - given.keys()
        return given | {number: torch.full([counts[number]], ORIGINS[name]) for number in lacking}
    return given


def _dim(key: Any, name: str) -> int:
    return int(name == "edge_index" and isinstance(key, tuple))


def describe_attribute(key: Any, name: str) -> str:
    """An attribute as a user would write it."""
    return f"tree.{name}" if key is None else f"tree[{key!r}].{name}"


def _join(key: Any, name: str, store: dict[str, dict[int, Any]], num_trees: int) -> Column:
    place, given = describe_attribute(key, name), store[name]
    values = [given[number] for number in sorted(given)]
    if not all(map(_is_numeric, values)):
        # NumPy's own strings, as an array of labels yields them, could not be saved.
        items = [str(v) if type(v) is np.str_ else v for v in map(given.get, range(num_trees))]
        return Column(items, np.arange(num_trees + 1))
    if len(given) < num_trees and (lacking := _first_lacking(key, name, store, num_trees)) >= 0:
        raise ValueError(
            f"Tree {min(given)} has {place}, but tree {lacking} does not. "
            "Give it to every tree or to none."
        )
    parts = [
        value if type(value) is Tensor and value.dim() else torch.atleast_1d(_as_tensor(value))
        for value in values
    ]
    dim = _dim(key, name)
    counts = np.zeros(num_trees, dtype=np.int64)
    counts[sorted(given)] = [part.shape[dim] for part in parts]
    if dim:
        joined = torch.cat(parts, dim=1).long()
    else:
        parts = [part for part in parts if part.shape[0]] or parts[:1]
        joined = concatenate(parts, place, may_be_ragged=name == "x" and key != LINK)
        if joined.is_floating_point() and any(has_ids(part) for part in parts):
            first = next(number for number in sorted(given) if has_ids(_as_tensor(given[number])))
            raise ValueError(
                f"{place} holds text in some trees and floats in others; tree {first} has text. "
                "Give each a domain of its own."
            )
    return Column(joined.detach().cpu(), offsets(counts))


def _first_lacking(key: Any, name: str, store: dict[str, dict[int, Any]], num_trees: int) -> int:
    """The first tree that has rows in this store but not this attribute, or -1."""
    holders: Iterable[int] = range(num_trees)
    if key not in (None, NODE, LINK, CHILD_OF, SIBLING):
        rows = store.get("x" if isinstance(key, str) else "edge_index", {})
        holders = (number for number, value in rows.items() if 0 not in np.shape(value))
    return next((number for number in holders if number not in store[name]), -1)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufc"
    return isinstance(value, Tensor | int | float)


def _as_tensor(value: Any) -> Tensor:
    """An array keeps its type, and a Python float its digits."""
    return as_numbers(value, "") if type(value) is float else torch.as_tensor(value)
