"""Users' text and values, as messages show them and as names are compared."""

import unicodedata
from typing import Any

from torch import Tensor


def count(number: int, noun: str) -> str:
    """``1 node``, ``1,200 nodes``."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def legible(value: Any, width: int = 28) -> str:
    """A user's value on one short line, with escapes for what neither XML nor a font can hold."""
    text = str(value)
    if len(text) > width:
        text = f"{text[: width - width // 3 - 1]}…{text[-(width // 3) :]}"
    # Persian and emoji need the two joiners.
    text = "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in text)
    return text if text.strip() else f"'{text}'"


def brief(value: Any) -> str:
    """An array's shape, a long list's length, or else the start of the value."""
    if isinstance(value, Tensor) and value.numel() == 1 and not value.is_meta:
        value = value.item()
    elif getattr(value, "ndim", 0):
        value = list(value.shape)
    elif isinstance(value, list | tuple):
        value = [len(value)]
    text = f"{value:.6g}" if isinstance(value, float) else repr(value)
    return text if len(text) <= 30 else f"{text[:27]}..."


def fold(text: str) -> str:
    """One spelling for a text, whatever its letter case, spaces and form of Unicode."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
