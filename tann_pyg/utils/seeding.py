"""Random numbers for one fit, which other threads neither disturb nor notice."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_DRAWS = {"rand", "rand_like", "randn", "randperm", "normal_", "uniform_", "kaiming_uniform_"}
_TURN = threading.RLock()


class _OwnGenerator(TorchFunctionMode):
    """Hands a generator to the draws that have none, such as those of new ``nn.Module``s."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(int(seed))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in _DRAWS and kwargs.get("generator") is None:
            kwargs = {**kwargs, "generator": self.generator}
        return func(*args, **kwargs)


_MODE: ContextVar[_OwnGenerator | None] = ContextVar("mode", default=None)


def generator() -> torch.Generator | None:
    """The generator of the fit that this thread runs, or ``None`` for torch's global one."""
    return None if (mode := _MODE.get()) is None else mode.generator


@contextmanager
def seeded(seed: int, device: torch.device, has_foreign_modules: bool = False) -> Iterator[None]:
    """Draw from this seed, and leave torch's global generators as they were.

    A user's modules, and dropout on a device, can draw only from the global generators. Such fits
    take turns to borrow them.
    """
    if device.type == "cpu" and not has_foreign_modules:
        mode = _OwnGenerator(seed)
        token = _MODE.set(mode)
        try:
            with mode:
                yield
        finally:
            _MODE.reset(token)
        return
    backend = torch.get_device_module(device)
    others = [] if device.type == "cpu" else range(backend.device_count())
    with _TURN, torch.random.fork_rng(others, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if others:
            (getattr(backend, "manual_seed_all", None) or backend.manual_seed)(seed)
        yield


@contextmanager
def unwatched() -> Iterator[None]:
    """For training steps, which the mode would slow down. They pass ``generator()`` themselves."""
    if (mode := _MODE.get()) is None:
        yield
        return
    mode.__exit__(None, None, None)
    try:
        yield
    finally:
        mode.__enter__()
