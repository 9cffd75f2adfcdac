"""How compiled loops borrow torch's own OpenMP threads.

Other threads would compete with torch's, which spin after each operation. Numba's threading
layers also change torch's thread count, and abort after a fork or under two callers.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

_NAMES = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")
START, BARRIER, NUMBER, SIZE = range(len(_NAMES))
_TORCH = ctypes.CDLL(torch._C.__file__)  # a search here covers the libraries that it needs
OPENMP = tuple(ctypes.cast(getattr(_TORCH, name, 0), ctypes.c_void_p).value or 0 for name in _NAMES)
"""The addresses of those functions."""
_OWNER = os.getpid()
_Worker = ctypes.CFUNCTYPE(None, ctypes.py_object)


def available_threads() -> int:
    """As many as torch uses, if its OpenMP can be called. Its threads do not survive a fork."""
    return torch.get_num_threads() if all(OPENMP) and os.getpid() == _OWNER else 1


def map_on_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """``map``, for a function that releases the GIL, and that needs none of torch's modes."""
    count = min(available_threads(), len(items))
    if count < 2:
        return list(map(function, items))
    results, errors, waiting = [None] * len(items), list[BaseException](), enumerate(items)

    def work() -> None:
        try:
            for place, item in waiting:
                results[place] = function(item)
        except BaseException as error:
            errors.append(error)

    _TORCH.GOMP_parallel(_call, ctypes.py_object(work), count, 0)
    if errors:
        raise errors[0]
    return results


@_Worker
def _call(work: Callable[[], None]) -> None:
    work()
