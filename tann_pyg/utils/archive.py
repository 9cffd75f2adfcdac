"""Files of tensors and plain values, written atomically and read without running code."""

import os
import pickle
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

FilePath = str | os.PathLike[str]

_FOLDER = 0x10
_USE_PLAIN = "Use tensors, strings, numbers, and lists or dictionaries of them."
_OPENERS = {
    "tann-pyg model": "tann_pyg.load",
    "tann-pyg data set": "NeuroTreeDataset.load",
    "tann-pyg router": "TrieRouter.load",
    "tann-pyg AncestorNet": "AncestorNet.load",
}


class OtherKindError(ValueError):
    """A file that can be read, but does not hold the kind of thing that was asked for."""


def writable(path: FilePath) -> Path:
    """The file that saving to ``path`` would write, once it is known to be a fit place."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a device or a pipe, which would be replaced.")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of an earlier one at ``path`` once it is whole."""
    target = writable(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        # Created with the earlier file's permissions, so that a private file stays private.
        draft.touch(target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except (OSError, RuntimeError) as error:
        # torch answers a failed write with an error of its own, and neither names the file.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError) or cause.errno is None:
            raise
        raise OSError(cause.errno, cause.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_archive(path: FilePath, kind: str, version: int, content: dict[str, Any]) -> None:
    """Save ``content``. Whatever goes wrong, an earlier file at ``path`` stays whole."""
    check_plain(content, kind)
    with replacing(path) as file:
        torch.save({"format": f"tann-pyg {kind}", "version": version, **content}, file)


def read_archive(
    path: FilePath, kind: str, version: int, *, mapped: str | None = None, check: bool = True
) -> dict[str, Any]:
    """Load what ``write_archive`` saved with this ``kind`` and at most this ``version``.

    Args:
        mapped: The entry, if the file has it, with a dictionary of all its tensors. They are then
            mapped into memory, and must never be written to.
        check: Whether to compare the checksums, which torch writes but does not read.
    """
    problem = f"{path} is damaged, or is not a tann-pyg {kind} file"
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if check and (broken := archive.testzip()) is not None:
                    raise ValueError(f"the checksum of {broken} is wrong")
                # No checksum covers this flag, and torch would leave such a tensor unread.
                if any(
                    each.file_size and each.external_attr & _FOLDER for each in archive.infolist()
                ):
                    raise ValueError("one of its parts is marked as a folder")
                can_map = not any(entry.compress_type for entry in archive.infolist())
            content = (mapped and can_map and _map(file, mapped)) or _load(file)
        except pickle.UnpicklingError as error:
            raise ValueError(f"{problem}: it holds more than tensors and plain values.") from error
        except Exception as error:  # zipfile and torch raise a dozen types for broken bytes
            raise ValueError(f"{problem}: {str(error).partition(chr(10))[0]}") from error
    found = content.get("format") if isinstance(content, dict) else None
    if found != f"tann-pyg {kind}" and (opener := _OPENERS.get(str(found))):
        raise OtherKindError(
            f"{path} is not a tann-pyg {kind} file: its format is {found!r}. Open it with {opener}."
        )
    if found != f"tann-pyg {kind}" or not isinstance(content.get("version"), int):
        raise OtherKindError(f"{problem}: its format is {found!r}.")
    if content["version"] > version:
        raise ValueError(
            f"{path} has format version {content['version']}, but this tann-pyg reads versions "
            f"up to {version}. Upgrade tann-pyg."
        )
    return content


@contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Report a failure to rebuild something from this file's content as damage to the file."""
    try:
        yield
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise ValueError(f"{path} is damaged: its parts do not fit together ({reason}).") from error


def _load(file: BinaryIO, device: str = "cpu") -> Any:
    file.seek(0)
    return torch.load(file, map_location=device, weights_only=True)


def _map(file: BinaryIO, entry: str) -> dict[str, Any] | None:
    """Read-only, since Linux refuses torch's own, writable map of a file larger than memory."""
    content = _load(file, "meta")  # That reads no tensor, and notes where each lies.
    if not isinstance(content, dict) or entry not in content:
        return None
    whole = np.memmap(file, mode="r").view(np.ndarray)

    def mapped(stub: Any) -> Tensor:
        if not stub.numel():
            return torch.empty(stub.shape, dtype=stub.dtype, device="cpu")
        start = stub.untyped_storage()._checkpoint_offset
        data = torch.from_dlpack(whole[start : start + stub.numel() * stub.element_size()])
        return data.view(stub.dtype).view(stub.shape)

    return content | {entry: {name: mapped(stub) for name, stub in content[entry].items()}}


def check_plain(value: Any, place: str, advice: str = _USE_PLAIN) -> None:
    """Refuse now what ``read_archive`` would refuse later."""
    if type(value) is dict:
        for key, item in value.items():
            check_plain(key, place, advice)
            check_plain(item, f"{place}[{key!r}]", advice)
    elif type(value) in (list, tuple):
        for item in value:
            check_plain(item, place, advice)
    elif type(value) not in (Tensor, str, int, float, bool, type(None)):
        raise TypeError(
            f"Cannot save {place}: loading a {type(value).__name__} would run code. {advice}"
        )
