"""Labels of one type, as an estimator needs them."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tann_pyg.io.omissions import Entry, Omissions
from tann_pyg.io.tables.numbers import HOW_TO_WRITE, Notation, parse_numeral

_ZEROS = re.compile(r"^(-?\d+)[.,]00?$")  # three zeros may mean thousands


def label_text(label: Any) -> str:
    """One spelling for a class, whether it came from a folder's name, a table or JSON."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    if isinstance(label, bool):
        return json.dumps(label)
    return unicodedata.normalize("NFC", str(label).strip())


def class_of(label: Any) -> str:
    """What labels are compared by: ``1``, ``1.0`` and ``1,00`` are one class, but not ``01``."""
    return _ZEROS.sub(r"\1", label_text(label))


def as_classes(entries: Sequence[Entry], omissions: Omissions) -> list[Any]:
    """JSON's numbers or booleans if there is nothing else, and else each class's shortest text."""
    types = {type(entry.label) for entry in entries}
    if types <= {int, float} or types == {bool}:
        return [entry.label for entry in entries]
    texts = [label_text(entry.label) for entry in entries]
    classes = {text: class_of(text) for text in sorted(dict.fromkeys(texts), key=len, reverse=True)}
    shortest = {name: text for text, name in classes.items()}
    labels = [shortest[classes[text]] for text in texts]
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
    texts = [str(entry.label).strip() for entry in entries]
    numbers = []
    numerals = list(map(parse_numeral, texts))
    read = map(Notation.of(numerals).read, numerals)
    for entry, text, number in zip(entries, texts, read, strict=True):
        if number is None:
            raise ValueError(
                f"{entry.place}: regression needs a number as the label, not {text!r}. "
                f"{HOW_TO_WRITE}."
            )
        numbers.append(number)
    return numbers
