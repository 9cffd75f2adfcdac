"""A data set's file: written a few trees at a time, and mapped into memory."""

import errno
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.store.columns import (
    Column,
    Columns,
    Place,
    describe_attribute,
    is_index,
    shared_cuts,
)
from tann_pyg.data.store.packed import PackedItems, PackedTexts, as_bytes, pack
from tann_pyg.data.strings import StringTable
from tann_pyg.data.subtrees import Subtrees
from tann_pyg.utils.archive import (
    FilePath,
    blaming,
    check_plain,
    read_archive,
    writable,
    write_archive,
)
from tann_pyg.utils.arrays import Array

_FORMAT = ("data set", 3)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TEXTS_AT_ONCE = 2**14
_SHARED_ITEMS, _SHARED_BYTES = 4096, 1024  # so many items of this size are stored only once


class StoredColumns(Columns):
    """Columns as a file holds them. A mapped file has a ``stamp``; other processes map it too."""

    def __init__(
        self,
        path: Path,
        stamp: tuple[int, ...] | None,
        content: dict[str, Any],
        dropped: Collection[Any],
    ) -> None:
        self._path, self._stamp, self._content, self._dropped = path, stamp, content, dropped
        arrays = content["arrays"]
        columns = {}
        for number, (key, name, cut, is_tensor) in enumerate(content["columns"]):
            values = arrays[number]
            if not is_tensor:
                values = PackedItems(values.numpy(), arrays["items"].numpy())
            if key not in dropped and (key, name) not in dropped:
                columns[key, name] = Column(values, cut)
        texts = PackedTexts(*(arrays[name].numpy() for name in ("ids", "text_ptr", "texts")))
        super().__init__(columns, arrays["ptrs"].numpy(), StringTable.of(texts))
        self.subtrees = Subtrees(*(arrays[name].numpy() for name in Subtrees._fields))

    def without(self, keys: Collection[Any]) -> Columns:
        # The hints go stale, which the model notices.
        return StoredColumns(self._path, self._stamp, self._content, {*self._dropped, *keys})

    def __reduce__(self) -> tuple[Any, ...]:
        if _stamp(self._path) == self._stamp:
            return _reopen, (self._path, self._stamp, self._dropped)
        return self.select(np.arange(len(self))).__reduce__()  # type: ignore[return-value]


def read_columns(path: FilePath, mmap: bool, check: bool) -> Columns:
    """The trees in a file. ``check`` reads all of it once."""
    file = Path(path).resolve()
    stamp = _stamp(file) if mmap else None
    content = read_archive(path, *_FORMAT, mapped="arrays" if mmap else None, check=check)
    with blaming(path):
        is_current = content["version"] == _FORMAT[1]
        columns = StoredColumns(file, stamp, content, ()) if is_current else _upgrade(content)
        if check:
            columns.validate()
    return columns


def _upgrade(content: dict[str, Any]) -> Columns:
    """Versions 1 and 2 hold lists, a ``ptr`` beside each column, and an edge in each column."""
    counted = {
        (key, name): (values.t().contiguous() if is_index(key, name) else values, np.diff(ptr))
        for key, name, values, ptr in content["columns"]
    }
    return Columns.from_counts(counted, StringTable(content["strings"]))


def _stamp(path: Path) -> tuple[int, ...]:
    """What tells a file from one that has replaced it."""
    if not path.exists():
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _reopen(path: Path, stamp: tuple[int, ...], dropped: Collection[Any]) -> Columns:
    if _stamp(path) != stamp:
        raise FileNotFoundError(
            f"This data set lies in {path}, which was changed or removed since it was loaded."
        )
    return read_columns(path, mmap=True, check=False).without(dropped)


def for_saving(columns: Columns) -> Columns:
    """With only the texts that these trees hold, so that a subset gives away nothing of the rest.

    Raises:
        TypeError: If an attribute could not be loaded again.
    """
    labels = [np.arange(0)]
    for place, (values, _) in columns.columns.items():
        check_plain(values, describe_attribute(*place))
        if isinstance(values, Tensor) and values.dtype == torch.long and not is_index(*place):
            labels.append(np.unique(values.numpy()))
    used = columns.strings.only(np.unique(np.concatenate(labels)).tolist())
    return Columns(columns.columns, columns.ptrs, used)


@contextmanager
def scratch_folder(path: FilePath) -> Iterator[Path]:
    """A private folder beside ``path``, since the system's own is often held in memory."""
    with TemporaryDirectory(".partial", ".", writable(path).parent) as folder:
        try:
            yield Path(folder)
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot write {path}: {error}. Is the disk full?") from error
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def write_columns(path: FilePath, parts: Iterable[Columns]) -> None:
    """Save runs of trees that have one schema, and that went through ``for_saving``."""
    with scratch_folder(path) as folder, closing(sqlite3.connect(folder / "texts")) as database:
        # The database only sorts the texts, and drops repeats, without holding them in memory.
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE texts (id INTEGER PRIMARY KEY, text BLOB)"
        )
        spools: dict[Any, _Spool] = defaultdict(lambda: _Spool(folder / str(len(spools))))
        items = _ItemWriter(spools["items"])
        places: dict[Place, bool] = {}
        for part in parts:
            for number, (place, (values, _)) in enumerate(part.columns.items()):
                places[place] = isinstance(values, Tensor)
                # Again, since a chunk's arrays become items where another chunk holds text.
                check_plain(values, describe_attribute(*place))
                spools[number].add(values if isinstance(values, Tensor) else items.spans(values))
                spools[number, "ptr"].add_ptr(part.counts(place))
            for name, hint in part.subtrees._asdict().items():
                spools[name].add(hint)
            database.executemany(
                "INSERT OR IGNORE INTO texts VALUES (?, ?)", part.strings.encoded()
            )
        _spool_texts(database.execute("SELECT * FROM texts ORDER BY id"), spools)
        ptrs, cuts = shared_cuts(spools[n, "ptr"].tensor().numpy() for n in range(len(places)))
        for ptr in ptrs:
            spools["ptrs"].add(ptr[None])
        arrays = {name: spool.tensor() for name, spool in spools.items() if type(name) is not tuple}
        columns = [[*place, cut, places[place]] for place, cut in zip(places, cuts, strict=True)]
        write_archive(path, *_FORMAT, {"columns": columns, "arrays": arrays})
        del arrays, ptrs, ptr  # Windows cannot remove a file that is mapped.


def _spool_texts(cursor: sqlite3.Cursor, spools: dict[Any, "_Spool"]) -> None:
    while True:
        rows = cursor.fetchmany(_TEXTS_AT_ONCE)
        spools["ids"].add(np.array([label for label, _ in rows], dtype=np.int64))
        spools["text_ptr"].add_ptr(np.array([len(text) for _, text in rows], dtype=np.int64))
        spools["texts"].add(np.frombuffer(b"".join(text for _, text in rows), np.uint8))
        if not rows:
            return


class _Spool:
    """A tensor that grows in a file."""

    def __init__(self, path: Path) -> None:
        self._path, self._like, self._end = path, torch.empty(0, dtype=torch.uint8, device="cpu"), 0
        self.rows = 0

    def add(self, rows: Tensor | Array) -> None:
        if isinstance(rows, Tensor):
            self._like, data = rows.new_empty(0, *rows.shape[1:]), as_bytes(rows)
        else:
            self._like, data = torch.from_numpy(rows[:0].copy()), rows
        with self._path.open("ab") as file:
            file.write(data.data)
        self.rows += len(rows)

    def add_ptr(self, counts: Array) -> None:
        """Go on with the offsets of runs of these lengths."""
        if not self.rows:
            self.add(np.zeros(1, dtype=np.int64))
        self.add(self._end + counts.cumsum())
        self._end += int(counts.sum())

    def tensor(self) -> Tensor:
        shape = torch.Size([self.rows, *self._like.shape[1:]])
        if not shape.numel():
            return self._like.new_empty(shape)
        file = os.fspath(self._path)
        return torch.from_file(file, True, shape.numel(), dtype=self._like.dtype).view(shape)


class _ItemWriter:
    def __init__(self, spool: _Spool) -> None:
        self._spool, self._starts = spool, dict[bytes, int]()

    def spans(self, items: Any) -> Array:
        """Store the items, and say where each lies."""
        new, spans = bytearray(), []
        for data in map(pack, items):
            if (start := self._starts.get(data)) is None:
                start = self._spool.rows + len(new)
                new += data
                if len(data) <= _SHARED_BYTES and len(self._starts) < _SHARED_ITEMS:
                    self._starts[data] = start
            spans.append((start, start + len(data)))
        self._spool.add(np.frombuffer(new, np.uint8))
        return np.array(spans, dtype=np.int64)
