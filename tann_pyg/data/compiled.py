"""Loops that Numba compiles once for a machine, and keeps in its cache."""

import sys
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import overload

_ANNOUNCED = threading.Lock()
_OPTIONS = {"nogil": True, "error_model": "numpy"}

INT = numba.int64
# Arrays that a loop only reads. Any layout will do, so that a view costs no second compilation.
INTS = numba.types.Array(numba.int64, 1, "A", readonly=True)
LOOPS: list[Callable[[], Any]] = []
"""For each ``compiled`` function so far, a call that compiles it ahead of its use."""


def compiled[Function: Callable[..., Any]](*argument_types: Any) -> Callable[[Function], Function]:
    """Compile a function for these Numba types, and no others, when it is first called.

    It checks no index, so its caller must. It can call other such functions, and those under
    Numba's ``register_jitable``, but the cache does not notice a change to one in another file.
    """

    def decorate(function: Function) -> Function:
        loop = cache(lambda: compile_now(function, argument_types))
        LOOPS.append(loop)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return loop()(*arguments)

        overload(call, strict=False)(lambda *_: function)
        return cast(Function, call)

    return decorate


def compile_now(
    function: Callable[..., Any], signature: Any, jit: Any = numba.njit, **options: Any
) -> Any:
    """``function`` as machine code, from the cache if it is there."""
    with event.install_listener("numba:run_pass", _Notice()):
        try:
            return jit(signature, cache=True, **_OPTIONS, **options)(function)
        except (OSError, RuntimeError):  # no folder takes the cache
            return jit(signature, **_OPTIONS, **options)(function)


def announce() -> None:
    """Explain the wait, once in a process."""
    if _ANNOUNCED.acquire(blocking=False):
        print("tann-pyg is compiling its loops, once for this machine.", file=sys.stderr)


class _Notice(event.Listener):
    def on_start(self, event: event.Event) -> None:
        announce()

    def on_end(self, event: event.Event) -> None:
        pass
