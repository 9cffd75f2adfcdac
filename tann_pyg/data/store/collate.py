"""Trees become columns a few hundred at a time, so that no list of all trees exists."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.schema import NODE, TARGET
from tann_pyg.data.store.columns import Columns, Place, Values, is_index, items_at, row_name
from tann_pyg.data.store.padding import EVERY_TREE_HAS, gather, is_numeric, join
from tann_pyg.data.strings import StringTable
from tann_pyg.data.targets import has_target
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.garbage_collection import no_full_collections

CHUNK_TREES = 512
_CHUNK_NODES = 2**17

Transform = Callable[[Any], NeuroTree] | None


class Chunk(NamedTuple):
    """Consecutive trees, checked and padded among themselves."""

    start: int
    columns: Columns
    originals: dict[Place, dict[int, Any]]
    """The numbers that were no tensors. They come back if other chunks hold text there."""


def make_chunks(items: Iterable[Any], transform: Transform, start: int = 0) -> Iterator[Chunk]:
    """Convert and check the items, which errors number from ``start``."""
    numbered = enumerate(items, start)
    while True:
        trees, nodes = {}, 0
        with no_full_collections():
            for number, item in numbered:
                trees[number] = tree = _converted(number, item, transform)
                nodes += tree[NODE].get("num_nodes", 0)
                if nodes >= _CHUNK_NODES or len(trees) == CHUNK_TREES:
                    break
            if not trees:
                return
            try:
                chunk = _chunk(trees)
            except (AttributeError, IndexError, KeyError, RuntimeError, ValueError):
                _blame(trees)
                raise
        yield chunk


def join_chunks(chunks: list[Chunk]) -> Columns:
    """All trees in memory. The list is emptied, so that the rows are held about once."""
    if len(chunks) == 1:
        return chunks.pop().columns
    schema = CommonSchema()
    for chunk in chunks:
        schema.add(chunk)
    schema.settle(chunks)
    strings = StringTable.union(chunk.columns.strings for chunk in chunks)
    pieces = defaultdict(list)
    while chunks:
        for place, piece in schema.conform(chunks.pop(0)).items():
            pieces[place].append(piece)
    columns: dict[Place, tuple[Values, Array]] = {}
    for place in list(pieces):
        values, counts = zip(*pieces.pop(place), strict=True)
        is_tensor = isinstance(values[0], Tensor)
        joined = torch.cat(values) if is_tensor else [item for each in values for item in each]
        columns[place] = joined, np.concatenate(counts)
    return Columns.from_counts(columns, strings)


class CommonSchema:
    """The attributes of all chunks, each with one row of its final type and shape.

    A chunk is padded by joining it to these rows, so the rules are those for single trees.
    """

    def __init__(self) -> None:
        self._places: dict[Place, bool] = {}  # whether each is numeric
        self._rows: dict[Any, dict[str, Tensor]] = {}
        self._first: dict[Any, int] = {}
        self._types: set[tuple[Place, torch.dtype]] = set()

    def add(self, chunk: Chunk) -> None:
        """Take note of a chunk, or raise if it does not fit the earlier ones."""
        for place, (values, _) in chunk.columns.columns.items():
            self._places[place] = self._places.get(place, True) and isinstance(values, Tensor)
            if isinstance(values, Tensor):
                self._types.add((place, values.dtype))
        for key in self._keys():
            joined = self._joined(key, chunk)
            if key not in self._first and (number := _first_with_rows(key, chunk)) is not None:
                self._first[key] = number
            self._rows[key] = {name: _one_row(name, rows) for name, (rows, _) in joined.items()}

    def settle(self, chunks: Iterable[Chunk]) -> None:
        """Call this after the last ``add``. Late floats may not be able to hold early integers."""
        if len(self._types) > len(dict(self._types)):
            for chunk in chunks:
                self.add(chunk)

    def conform(self, chunk: Chunk) -> dict[Place, tuple[Values, Array]]:
        """The chunk with every attribute of the schema, for ``Columns.from_counts``."""
        columns, size = chunk.columns, len(chunk.columns)
        joined = {key: self._joined(key, chunk) for key in self._keys()}
        found: dict[Place, tuple[Values, Array]] = {}
        for (key, name), is_tensor in self._places.items():
            if not is_tensor:
                found[key, name] = _items(chunk, (key, name)), np.ones(size, dtype=np.int64)
                continue
            rows, own = joined[key][name]
            counted = (key, name if (key, name) in columns.columns else row_name(key))
            counts = columns.counts(counted) if own else np.zeros(size, dtype=np.int64)
            found[key, name] = rows[len(rows) - own :], counts
        return found

    def _keys(self) -> dict[Any, None]:
        return dict.fromkeys(key for key, _ in self._places)

    def _joined(self, key: Any, chunk: Chunk) -> dict[str, tuple[Tensor, int]]:
        """Each tensor of a store: the schema's row, then the chunk's rows, and their count."""
        number = _first_with_rows(key, chunk)
        number = chunk.start if number is None else number
        first = self._first.get(key, number)
        stores = {-1 if first == number else first: self._rows[key]} if key in self._rows else {}
        stores[number] = chunk.columns.store(key)
        parts = {
            each: {
                name: rows.t() if is_index(key, name) else rows
                for name, rows in store.items()
                if self._places[key, name]
            }
            for each, store in stores.items()
        }
        joined = {}
        for name, given in gather(key, parts).items():
            rows, counts = join(key, name, given, parts)
            joined[name] = rows, counts[-1] if number in given else 0
        return joined


def _first_with_rows(key: Any, chunk: Chunk) -> int | None:
    """The tree that an error about this store of the chunk names."""
    if key in EVERY_TREE_HAS:
        return chunk.start
    counts = [chunk.columns.counts((key, name)) for name in list(chunk.columns.store(key))[:1]]
    return chunk.start + int(counts[0].nonzero()[0][0]) if np.any(counts) else None


def _one_row(name: str, rows: Tensor) -> Tensor:
    # Rows with no target have no say in a task's type.
    start = int(has_target(rows).byte().argmax()) if name.startswith(TARGET) and len(rows) else 0
    return rows[start : start + 1].clone()


def _items(chunk: Chunk, place: Place) -> list[Any]:
    """An attribute as an item for each tree."""
    if place not in chunk.columns.columns:
        return [None] * len(chunk.columns)
    values = chunk.columns.columns[place].values
    if not isinstance(values, Tensor):
        return items_at(values, np.arange(len(values)))
    parts = enumerate(values.split(chunk.columns.counts(place).tolist()), chunk.start)
    return [chunk.originals[place].get(number, part.clone()) for number, part in parts]


def _converted(number: int, item: Any, transform: Transform) -> NeuroTree:
    try:
        tree = item if transform is None else transform(item)
    except Exception as error:
        error.add_note(f"The transform failed on item {number}.")
        raise
    if type(tree) is not NeuroTree and (
        not isinstance(tree, NeuroTree) or hasattr(tree, "to_data_list")
    ):
        raise TypeError(
            f"Item {number} is a {type(tree).__name__}, not a NeuroTree. Convert it "
            "first, for example with from_python or NeuroNode.to_tree."
        )
    return tree


def _chunk(trees: dict[int, NeuroTree]) -> Chunk:
    stores: dict[Any, dict[int, dict[str, Any]]] = defaultdict(dict)
    for number, tree in trees.items():
        for key, store in tree.to_stores().items():
            stores[key][number] = store
    start, originals = min(trees), {}
    columns: dict[Place, tuple[Values, Array]] = {}
    for key, parts in stores.items():
        if key in EVERY_TREE_HAS and len(parts) < len(trees):
            raise KeyError(key)
        for name, given in gather(key, parts).items():
            if all(map(is_numeric, given.values())):
                counts = np.zeros(len(trees), dtype=np.int64)
                rows, counts[np.array(list(given)) - start] = join(key, name, given, parts)
                columns[key, name] = rows, counts
                originals[key, name] = {n: v for n, v in given.items() if not isinstance(v, Tensor)}
            else:
                # NumPy's own strings, as an array of labels yields them, could not be saved.
                items = [str(v) if type(v) is np.str_ else v for v in map(given.get, trees)]
                columns[key, name] = items, np.ones(len(trees), dtype=np.int64)
    if columns[NODE, "n_id"][1].tolist() != [part["num_nodes"] for part in stores[NODE].values()]:
        raise ValueError("tree['node'].n_id must have a row for each node of its tree.")
    tables = (part["strings"] for part in stores[None].values() if "strings" in part)
    joined = Columns.from_counts(columns, StringTable.union(tables))
    joined.validate()
    return Chunk(start, joined, originals)


def _blame(trees: dict[int, NeuroTree]) -> None:
    """Name the tree that made the check of all fail, if one is at fault by itself."""
    for number, tree in trees.items():
        try:
            tree.validate()
        except ValueError as error:
            raise ValueError(f"Tree {number}: {error}") from None
