"""Files: their kinds, their text, and those below a folder."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tann_pyg.io.omissions import Omissions
from tann_pyg.utils.archive import FilePath

PYTHON = (".py", ".pyw")
TABLES = (".csv", ".tsv")
JSON_LINES = (".jsonl", ".ndjson", ".json")

_CLUTTER = ("__pycache__", "__MACOSX")
_HIDDEN = (".", "~$")  # the second is Excel's lock on an open file


def extension(path: Path) -> str:
    return path.suffix.lower()


def is_program(name: str) -> bool:
    return name.lower().endswith(PYTHON)


def is_hidden(path: Path) -> bool:
    return path.name.startswith(_HIDDEN) or path.name in _CLUTTER


def existing(path: FilePath) -> Path:
    # Path("") would be the working folder, which an unset shell variable does not mean.
    if path == "" or not Path(path).exists():
        raise FileNotFoundError(f"There is no file or folder {str(path)!r}.")
    return Path(path)


def read_text(path: Path, encoding: str, errors: str = "strict") -> str:
    """The file's text, with its line ends as they are and without a byte-order mark."""
    try:
        return path.read_bytes().decode(encoding, errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise ValueError(
            f"{path}:{line}: this is not {encoding} text. Save the file as UTF-8, or name its "
            "encoding, such as cp1252, latin-1 or utf-16, with --encoding (encoding= in Python)."
        ) from None
    except LookupError:
        raise ValueError(f"There is no text encoding named {encoding!r}.") from None


def jsonl_records(path: Path, text: str, form: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. ``form`` tells the user what a line should be."""
    if text.lstrip().startswith("["):
        raise ValueError(f"{path} starts with a JSON array, but JSON Lines is needed. {form}")
    # str.splitlines would also cut at U+2028, which JSON allows inside a string.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        place = f"{path}:{number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ValueError(f"{place}: this is not JSON ({cause}). {form}") from None
        if not isinstance(record, dict):
            raise ValueError(f"{place}: this is not a JSON object. {form}")
        yield number, record


def walk(root: Path, omissions: Omissions) -> list[Path]:
    """The visible files at any depth, sorted. Links are followed, unless they lead in a circle."""
    files = []
    pending = [(root, [root.resolve()])]
    while pending:
        folder, above = pending.pop()
        try:
            for path in sorted(folder.iterdir()):
                if is_hidden(path):
                    continue
                if not path.is_dir():
                    files.append(path)
                elif (real := path.resolve()) not in above:
                    pending.append((path, [*above, real]))
        except OSError as error:
            if folder == root:
                raise
            omissions.report(f"{folder}: this folder cannot be read ({error.strerror})")
    return sorted(files, key=lambda file: file.parts)
