"""Files of tensors and plain values, written atomically and read without running code."""

import os
import pickle
import secrets
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

FilePath = str | os.PathLike[str]


def write_archive(path: FilePath, kind: str, version: int, content: dict[str, Any]) -> None:
    """Save ``content``. Whatever goes wrong, an earlier file at ``path`` stays whole."""
    check_plain(content, kind)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a device or a pipe, which would be replaced.")
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        # Created with the earlier file's permissions, so that a private file stays private.
        draft.touch(target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            torch.save({"format": f"tann-pyg {kind}", "version": version, **content}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_archive(path: FilePath, kind: str, version: int) -> dict[str, Any]:
    """Load what ``write_archive`` saved with this ``kind`` and at most this ``version``."""
    problem = f"{path} is damaged, or is not a tann-pyg {kind} file"
    with open(path, "rb") as file:
        try:
            # torch does not compare the checksums that it writes.
            with zipfile.ZipFile(file) as archive:
                broken = archive.testzip()
            if broken is not None:
                raise ValueError(f"the checksum of {broken} is wrong")
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError(f"{problem}: it holds more than tensors and plain values.") from error
        except Exception as error:  # zipfile and torch raise a dozen types for broken bytes
            raise ValueError(f"{problem}: {str(error).partition(chr(10))[0]}") from error
    found = content.get("format") if isinstance(content, dict) else None
    if found != f"tann-pyg {kind}" or not isinstance(content.get("version"), int):
        raise ValueError(f"{problem}: its format is {found!r}.")
    if content["version"] > version:
        raise ValueError(
            f"{path} has format version {content['version']}, but this tann-pyg reads versions "
            f"up to {version}. Upgrade tann-pyg."
        )
    return content


def check_plain(value: Any, place: str) -> None:
    """Refuse now what ``read_archive`` would refuse later."""
    if type(value) is dict:
        for key, item in value.items():
            check_plain(key, place)
            check_plain(item, f"{place}[{key!r}]")
    elif type(value) in (list, tuple):
        for item in value:
            check_plain(item, place)
    elif type(value) not in (Tensor, str, int, float, bool, type(None)):
        raise TypeError(
            f"Cannot save {place}: loading a {type(value).__name__} would run code. "
            "Use tensors, strings, numbers, and lists or dictionaries of them."
        )
