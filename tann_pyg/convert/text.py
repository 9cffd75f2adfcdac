"""What the converters of text share: decoding, lines, and an error with its place."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from tann_pyg.data import NeuroTree
from tann_pyg.utils.arrays import Array

_BREAK, _BYTE_BREAK = re.compile("\n"), re.compile(b"\n")
# For each kind of quote: a line whose strings are all closed, and a backslash that may be none.
_QUOTES = (
    (re.compile(rb'(?:[^"\\]|"(?:[^"\\]|\\.)*+")*+'), re.compile(rb'(?<=[\x80-\xff])\\(?="|$)')),
    (re.compile(rb"(?:[^'\\]|'(?:[^'\\]|\\.)*+')*+"), re.compile(rb"(?<=[\x80-\xff])\\(?=')")),
)


class FormatError(SyntaxError, ValueError):
    """Malformed JSON, brackets or Newick. ``filename``, ``lineno`` and ``offset`` say where."""

    def __str__(self) -> str:
        place = f", line {self.lineno}, column {self.offset}" if self.lineno else ""
        return f"{self.filename}{place}: {self.msg}"


Found = Iterator[tuple[int, int, NeuroTree] | FormatError]
"""For each tree of a text: its index, its line and itself, or else what is wrong with it."""
OnError = Callable[[FormatError], object] | None


def error_at(message: str, text: str, index: int, filename: str) -> FormatError:
    """The error for the character ``text[index]``."""
    return FormatError(message, place_of(text, index, filename))


def place_of(text: str, index: int, filename: str) -> tuple[str, int, int, str | None]:
    """File, line and column as ``SyntaxError`` takes them, and the line if it is fit to print."""
    number = int(_last_line_starts(text).searchsorted(index, "right"))
    start = text.rfind("\n", 0, index) + 1
    line = text[start : start + 200].partition("\n")[0]
    shown = line if len(line) < 200 and line.expandtabs().isprintable() else None
    return str(filename), number, index - start + 1, shown


def as_text(text: str | bytes, filename: str, lenient: bool = False) -> str:
    """``text`` with no byte order mark, and with ``\\n`` for every line end. Bytes are UTF-8.

    With ``lenient``, any other byte becomes its escape, and a stray null byte a space.
    """
    if isinstance(text, bytes | bytearray | memoryview):
        try:
            text = str(text, "utf-8")
        except UnicodeDecodeError as error:
            if lenient:
                return as_text(_escaped(error.object), filename, lenient)
            before = as_text(error.object[: error.start], filename)
            message = "This is not UTF-8 text. Save the file as UTF-8."
            raise error_at(message, before, len(before), filename) from None
    if not isinstance(text, str):
        raise TypeError(
            f"Expected the text as str or bytes, not {type(text).__name__}. "
            "For a file, pass path.read_bytes()."
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\0") > lenient * len(text) / 20:
        message = "A null byte: the file is binary, or UTF-16. Save text as UTF-8."
        raise error_at(message, text, text.index("\0"), filename)
    return text.replace("\0", " ")


def _escaped(code: bytes) -> str:
    """Shift JIS, Big5 and GBK may end a character with the byte of a backslash. It is taken for
    that wherever a backslash would swallow the end of a line or of a string."""
    lines = code.splitlines()
    for closed, second_byte in _QUOTES:
        lines = [n if closed.fullmatch(n) else second_byte.sub(rb"\\x5c", n) for n in lines]
    return b"\n".join(lines).decode("utf-8", "backslashreplace")


def line_starts(text: str | bytes) -> Array:
    """Where each line starts. ``searchsorted(index, "right")`` gives the line of an index."""
    breaks = _BREAK.finditer(text) if isinstance(text, str) else _BYTE_BREAK.finditer(text)
    return np.array([0, *map(re.Match.end, breaks)])


_last_line_starts = lru_cache(maxsize=1)(line_starts)  # a long text may have many errors


def valid_trees(found: Found, on_error: OnError) -> Iterator[tuple[int, NeuroTree]]:
    """Each tree after its line. A malformed one goes to ``on_error``, or else is raised."""
    for each in found:
        if not isinstance(each, FormatError):
            yield each[1:]
        elif on_error is None:
            raise each
        else:
            on_error(each)


def only_tree(found: Found, text: str, filename: str, many: str) -> NeuroTree:
    """The one tree that was ``found``. ``many`` is the function that reads several."""
    if isinstance(first := next(found, None), FormatError):
        raise first
    if isinstance(second := next(found, None), FormatError):
        raise second
    if first is None:
        raise error_at("The text holds no tree.", text, 0, filename)
    if second is not None:
        message = f"The text holds several trees; the second starts here. Read them with {many}."
        raise error_at(message, text, second[0], filename)
    return first[2]
