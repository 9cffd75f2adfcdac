"""Loops that Numba compiles once for a machine, and keeps in its cache."""

import re
import sys
import threading
import zlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import overload

_ANNOUNCED = threading.Lock()
_PACKAGE = Path(__file__).parents[1]
_OPTIONS = {"nogil": True, "error_model": "numpy"}

INT = numba.int64
# Arrays that a loop only reads. Any layout will do, so that a view costs no second compilation.
INTS = numba.types.Array(numba.int64, 1, "A", readonly=True)
LOOPS: list[Callable[[], Any]] = []
"""For each ``compiled`` function so far, a call that compiles it ahead of its use."""


def compiled[Function: Callable[..., Any]](*argument_types: Any) -> Callable[[Function], Function]:
    """Compile a function for these Numba types, and no others, when it is first called.

    It checks no index, so its caller must. It can call other such functions, and those under
    Numba's ``register_jitable``.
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
    # The cache goes by a function's name and its own file, but not by the code that it calls.
    sources = _sources(Path(function.__code__.co_filename), {})
    digest = zlib.crc32(b"".join(sources.values()))
    function.__qualname__ = f"{function.__name__}_{digest:x}"
    with event.install_listener("numba:run_pass", _Notice()):
        try:
            return jit(signature, cache=True, **_OPTIONS, **options)(function)
        except (OSError, RuntimeError):  # no folder takes the cache
            return jit(signature, **_OPTIONS, **options)(function)


def _sources(file: Path, found: dict[Path, bytes]) -> dict[Path, bytes]:
    """That file, and this package's modules that it imports, directly or not."""
    if file not in found and file.is_file():
        found[file] = file.read_bytes()
        for name in re.findall(rb"^from tann_pyg\.([\w.]+) import", found[file], re.MULTILINE):
            _sources(_PACKAGE.joinpath(*name.decode().split(".")).with_suffix(".py"), found)
    return found


class _Notice(event.Listener):
    """Explains the wait, once in a process."""

    def on_start(self, event: event.Event) -> None:
        if _ANNOUNCED.acquire(blocking=False):
            print("tann-pyg is compiling its loops, once for this machine.", file=sys.stderr)

    def on_end(self, event: event.Event) -> None:
        pass
