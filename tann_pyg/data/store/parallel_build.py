"""Converting more trees than memory holds, in several processes."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.data.store import collate
from tann_pyg.data.store.collate import Chunk, CommonSchema, Transform, make_chunks
from tann_pyg.data.store.columns import Columns
from tann_pyg.data.store.file import for_saving, scratch_folder, write_columns
from tann_pyg.utils.archive import FilePath

_TASKS_PER_JOB = 4  # in one round, whose results wait in memory


def build_file(path: FilePath, items: Iterable[Any], transform: Transform, jobs: int) -> None:
    """Chunks wait on disk until the last one has shown what they must all be padded to."""
    schema, size = CommonSchema(), 0
    made = _convert(items, transform, 0) if jobs == 1 else _in_parallel(items, transform, jobs)
    with scratch_folder(path) as folder:
        for size, chunk in enumerate(made, 1):
            schema.add(chunk)
            (folder / str(size)).write_bytes(pickle.dumps(chunk))
        if not size:
            raise ValueError("A NeuroTreeDataset needs at least one tree.")
        schema.settle(_waiting(folder, size, keep=True))
        write_columns(
            path,
            (
                Columns.from_counts(schema.conform(chunk), chunk.columns.strings)
                for chunk in _waiting(folder, size, keep=False)
            ),
        )


def _waiting(folder: Path, size: int, keep: bool) -> Iterator[Chunk]:
    for number in range(1, size + 1):
        yield pickle.loads((folder / str(number)).read_bytes())
        if not keep:
            (folder / str(number)).unlink()


def _convert(items: Iterable[Any], transform: Transform, start: int) -> Iterator[Chunk]:
    for chunk in make_chunks(items, transform, start):
        yield chunk._replace(columns=for_saving(chunk.columns))


def _convert_all(items: list[Any], transform: Transform, start: int) -> list[Chunk]:
    return list(_convert(items, transform, start))


def _in_parallel(items: Iterable[Any], transform: Transform, jobs: int) -> Iterator[Chunk]:
    import joblib

    # A view would take the whole of its base along, as a PyG data set's graphs do.
    stream = (item.clone() if isinstance(item, Data | Tensor) else item for item in items)
    lists = iter(lambda: list(islice(stream, collate.CHUNK_TREES)), [])
    tasks = zip(lists, count(0, collate.CHUNK_TREES))
    convert, width = joblib.delayed(_convert_all), _TASKS_PER_JOB * joblib.effective_n_jobs(jobs)
    # In rounds, since joblib would read the items in a thread, and let results pile up.
    with joblib.Parallel(jobs, batch_size=1, max_nbytes=None) as parallel:
        while due := [convert(some, transform, start) for some, start in islice(tasks, width)]:
            for made in parallel(due):
                yield from made
