"""Sparing a conversion the garbage collector's full passes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_full_collections() -> Iterator[None]:
    """Objects that pile up set off searches of all memory, which can cost more than the work.

    Young garbage is still collected.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 2**30)
    try:
        yield
    finally:
        if thresholds[2] != 2**30:  # else an outer call, perhaps in another thread, restores them
            gc.set_threshold(*thresholds)
