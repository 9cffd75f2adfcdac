"""Whether a file can be written, found out before the work and not after it."""

import os
import tempfile
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

from tann_pyg.io.files import JSON_LINES, TABLES, extension
from tann_pyg.io.folders.formats import FORMATS


def check_picture(output: str, *inputs: str) -> Any:
    """Returns ``tann_pyg.viz``, whose import says so if the extra is missing."""
    if extension(Path(output)) not in (".svg", ".png"):
        raise ValueError(
            f"Cannot write the picture to {output}: its name must end in .svg or .png."
        )
    check_output(output, "picture", *inputs)
    return import_module("tann_pyg.viz")


def check_output(output: str, noun: str, *inputs: str) -> None:
    """A file of a type that the command reads is never written over."""
    target = Path(os.path.realpath(output))
    problem = f"Cannot write the {noun} to {output}"
    if target.is_dir() or output.endswith(("/", os.sep)):
        raise ValueError(f"{problem}: it is a folder. Name a file.")
    if target.exists():
        if any(os.path.exists(each) and target.samefile(each) for each in inputs):
            raise ValueError(f"{problem}: that is the data. Choose another name.")
        may_be_data = extension(target) in (*FORMATS, *TABLES, *JSON_LINES, ".txt")
        if not target.is_file() or (may_be_data and not zipfile.is_zipfile(target)):
            raise ValueError(f"{problem}: it exists and is no {noun} file. Choose another name.")
        if not os.access(target, os.W_OK):
            raise ValueError(f"{problem}: it is read-only.")
    if not target.parent.is_dir():
        raise ValueError(f"{problem}: there is no folder {target.parent}.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ValueError(f"{problem}: {error.strerror}.") from None
