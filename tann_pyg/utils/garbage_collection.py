"""Sparing a conversion the garbage collector's full passes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**30


@contextmanager
def no_full_collections() -> Iterator[None]:
    """Objects that pile up set off searches of all memory, which can cost more than the work.

    Young garbage is still collected.
    """
    thresholds = gc.get_threshold()
    if thresholds[2] == _NEVER:  # an outer call, perhaps in another thread, will restore them
        yield
        return
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
