"""Warnings that point at the user's own line."""

import contextlib
import os
import sys
import warnings

_CALLERS = ("tann_pyg", "tann_pyg.transforms", "sklearn", "torch", "torch_geometric")


def warn(message: str) -> None:
    """Warn at the first frame outside this package and the libraries that call into it."""
    folders = [sys.modules[name].__path__[0] + os.sep for name in _CALLERS if name in sys.modules]
    decorators = contextlib.__file__.removesuffix(".py")
    warnings.warn(message, skip_file_prefixes=(*folders, decorators))
