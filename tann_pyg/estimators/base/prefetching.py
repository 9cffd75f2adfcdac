"""The host's work on the next batches, done while a device trains."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

_AHEAD = 3


def prefetched[Item, Result](
    prepare: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> Iterator[Result]:
    """``map``, for a function that draws no random numbers and does not touch the device.

    On the CPU no core is idle, so nothing is done ahead. Elsewhere one thread is, since more would
    only take Python's lock from the one that launches kernels.
    """
    if device.type == "cpu":
        yield from map(prepare, items)
        return
    # A thread does not inherit this mode, on which the merging of subtrees depends.
    prepare = torch.set_grad_enabled(torch.is_grad_enabled())(prepare)
    waiting = deque[Future[Result]]()
    with ThreadPoolExecutor(1, "tann-pyg") as thread:
        for item in items:
            waiting.append(thread.submit(prepare, item))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
