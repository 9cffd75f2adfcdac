"""Fitting and testing on several folds, in parallel processes where that pays."""

import signal
import threading
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil  # type: ignore[import-untyped]
from joblib import Parallel, cpu_count, delayed, parallel_config
from sklearn.base import clone
from tqdm import tqdm

from tann_pyg.cli.folds import Fold
from tann_pyg.cli.models import history_of
from tann_pyg.data import NeuroTreeDataset

_WORTH_STARTING = 2000  # training samples over all folds, which outlast importing torch again
_PROCESS_BYTES, _NODE_BYTES = 2**30, 800  # generous guesses at what a worker needs


class Job(NamedTuple):
    estimator: Any
    samples: Any
    labels: list[Any]
    fold: Fold


class Outcome(NamedTuple):
    job: int
    predicted: list[Any]
    """For the fold's test samples."""
    seconds: float
    history: list[dict[str, float]]


def default_workers(jobs: Sequence[Job]) -> int:
    """One for little work; otherwise as many as there are cores, and as memory holds."""
    if sum(len(job.fold.train) for job in jobs) < _WORTH_STARTING:
        return 1
    samples = jobs[0].samples
    nodes = int(samples.node_counts.sum()) if isinstance(samples, NeuroTreeDataset) else 0
    room = psutil.virtual_memory().available // (_PROCESS_BYTES + _NODE_BYTES * nodes)
    return max(min(cpu_count(), room), 1)


def run_jobs(jobs: Sequence[Job], workers: int) -> Generator[Outcome, None, None]:
    """Each job's outcome, as it ends. Closing the iterator, or an exception, ends the workers."""
    workers = min(workers, len(jobs))
    if workers == 1:
        yield from (_run(number, job, alone=True) for number, job in enumerate(jobs))
        return
    with parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        with _workers_ignore_interrupts():
            outcomes = parallel(delayed(_run)(*each, alone=False) for each in enumerate(jobs))
        # joblib warns of the jobs that it cancels, which is what is wanted here.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")
            yield from outcomes


def _run(number: int, job: Job, alone: bool) -> Outcome:
    start = time.perf_counter()
    estimator = clone(job.estimator)
    if not alone and "verbose" in estimator.get_params():
        estimator.set_params(verbose=False)  # several bars would write over each other
        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    train, test = job.fold
    estimator.fit(_take(job.samples, train), _take(job.labels, train))
    predicted = estimator.predict(_take(job.samples, test)).tolist()
    return Outcome(number, predicted, time.perf_counter() - start, history_of(estimator))


def _take(samples: Any, indices: list[int]) -> Any:
    return [samples[at] for at in indices] if isinstance(samples, list) else samples[indices]


@contextmanager
def _workers_ignore_interrupts() -> Iterator[None]:
    """Ctrl-C reaches the whole process group. Only this process is to answer it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
