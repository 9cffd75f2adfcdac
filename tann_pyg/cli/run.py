"""Runs a subcommand, and turns however it ends into an exit status."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from tann_pyg.cli.arguments import parse_arguments
from tann_pyg.cli.output import tell

# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``tann-pyg`` with these arguments (by default the process's) and return its status."""
    args = parse_arguments(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _uncollected() if argv is None else nullcontext():
            command = import_module(f"tann_pyg.cli.commands.{args.command}")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"tann-pyg: warning: {message}")
            if "device" in args:
                from tann_pyg.utils.devices import checked_device  # --help needs no torch

                checked_device(args.device)
            command.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("tann-pyg: interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain of the pipe again.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        tell(f"tann-pyg: error: {_describe(error)}")
        return 1
    return 0


@contextmanager
def _uncollected() -> Iterator[None]:
    """Importing torch makes half a million objects that live as long as the process. Searching
    them for garbage, during the import and again at the exit, takes longer than a prediction."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        # Triton, which some builds of torch load, lists every object that is left at the exit.
        atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else None)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError | ValueError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error} (PYTHONDEVMODE=1 shows the traceback)"
