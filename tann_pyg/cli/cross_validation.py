"""Fitting and testing on several folds, in parallel processes where that pays."""

import signal
import threading
import time
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import psutil  # type: ignore[import-untyped]
from joblib import Parallel, cpu_count, delayed, parallel_config
from sklearn.base import clone
from tqdm import tqdm

from tann_pyg.cli.folds import Fold
from tann_pyg.data import NeuroTreeDataset

_WORTH_STARTING = 2000  # training samples over all folds, which outlast importing torch again
_PROCESS_BYTES, _NODE_BYTES = 2**30, 800  # generous guesses at what a worker needs


class Outcome(NamedTuple):
    """What a fitted estimator says of one fold's test samples."""

    predicted: list[Any]
    alone: dict[str, list[Any]]
    """The predictions of each member of an ensemble."""
    history: list[dict[str, float]]
    left_out: Mapping[str, Any]
    seconds: float


def outcome_of(estimator: Any, samples: Any, start: float) -> Outcome:
    """The seconds count from ``start``, and leave out the predictions of single members."""
    predicted, seconds = estimator.predict(samples).tolist(), time.perf_counter() - start
    members = estimator.member_weights_ if hasattr(estimator, "member") else ()
    alone = {name: estimator.member(name).predict(samples).tolist() for name in members}
    history = getattr(estimator, "estimator_", estimator).history_
    return Outcome(predicted, alone, history, getattr(estimator, "left_out_", {}), seconds)


def default_workers(samples: Any, folds: Sequence[Fold]) -> int:
    """One for little work; otherwise as many as there are cores, and as memory holds."""
    if sum(len(fold.train) for fold in folds) < _WORTH_STARTING:
        return 1
    nodes = int(samples.node_counts.sum()) if isinstance(samples, NeuroTreeDataset) else 0
    room = psutil.virtual_memory().available // (_PROCESS_BYTES + _NODE_BYTES * nodes)
    return max(min(cpu_count(), room), 1)


def cross_validate(
    estimator: Any, samples: Any, labels: list[Any], folds: Sequence[Fold], workers: int
) -> Generator[tuple[int, Outcome], None, None]:
    """Each fold's number and outcome, as it ends. Closing the iterator ends the workers."""
    workers = min(workers, len(folds))
    run = partial(_fit_and_test, estimator, samples, labels, is_worker=workers > 1)
    if workers == 1:
        yield from starmap(run, enumerate(folds))
        return
    with parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        with _workers_ignore_interrupts():
            outcomes = parallel(starmap(delayed(run), enumerate(folds)))
        # joblib warns of the jobs that it cancels, which is what is wanted here.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")
            yield from outcomes


def take(samples: Any, indices: list[int]) -> Any:
    """Those of a list or a data set."""
    return [samples[at] for at in indices] if isinstance(samples, list) else samples[indices]


def _fit_and_test(
    estimator: Any, samples: Any, labels: list[Any], number: int, fold: Fold, is_worker: bool
) -> tuple[int, Outcome]:
    start, estimator = time.perf_counter(), clone(estimator)
    if is_worker:
        estimator.verbose = False  # several bars would write over each other
        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    estimator.fit(take(samples, fold.train), take(labels, fold.train))
    return number, outcome_of(estimator, take(samples, fold.test), start)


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
