"""Labels of one type, as an estimator needs them."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tann_pyg.io.entries import Entry, Omissions

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


def label_text(label: Any) -> str:
    """One spelling for a class, whether it came from a folder's name, a table or JSON."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    if isinstance(label, bool):
        return json.dumps(label)
    return unicodedata.normalize("NFC", str(label).strip())


def as_classes(entries: Sequence[Entry], omissions: Omissions) -> list[Any]:
    """JSON's numbers or booleans if there is nothing else, and otherwise text."""
    types = {type(entry.label) for entry in entries}
    if types <= {int, float} or types == {bool}:
        return [entry.label for entry in entries]
    labels = [label_text(entry.label) for entry in entries]
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            omissions.report(
                f"{entries[labels.index(label)].place}: the labels {label!r} and {first!r} differ "
                "only in letter case. They count as two, as does any other such pair."
            )
            break
    return labels


def as_numbers(entries: Sequence[Entry]) -> list[float]:
    """The labels as floats. A comma is a decimal mark only where the column proves it one."""
    texts = [str(entry.label) for entry in entries]
    decimal_comma = any(
        _DECIMAL_COMMA.fullmatch(text) and not _THOUSANDS.fullmatch(text) for text in texts
    )
    # Beside decimal commas a point may group thousands, so it must not pass for a decimal mark.
    marks = str.maketrans(",.", ".,") if decimal_comma else {}
    numbers = []
    for entry, text in zip(entries, texts, strict=True):
        try:
            number = float(text.translate(marks))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(
                f"{entry.place}: regression needs a number as the label, not {text!r}. "
                "Write every label like 1234.5, with no unit and no thousands separator."
            )
        numbers.append(number)
    return numbers
