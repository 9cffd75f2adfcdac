"""Labels of one type, as an estimator needs them."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tann_pyg.io.omissions import Report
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


def as_classes(labels: Sequence[Any], places: Sequence[str], report: Report) -> list[Any]:
    """JSON's numbers or booleans if there is nothing else, and else each class's shortest text."""
    if (types := set(map(type, labels))) <= {int, float} or types == {bool}:
        return list(labels)
    texts = list(map(label_text, labels))
    classes = {text: class_of(text) for text in sorted(dict.fromkeys(texts), key=len, reverse=True)}
    shortest = {name: text for text, name in classes.items()}
    labels = [shortest[classes[text]] for text in texts]
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            report(
                f"{places[labels.index(label)]}: the labels {label!r} and {first!r} differ only "
                "in letter case. They count as two, as does any other such pair."
            )
            break
    return labels


def as_numbers(labels: Sequence[Any], places: Sequence[str]) -> list[Any]:
    """The labels as floats. A comma is a decimal mark only where the column proves it one."""
    numerals = [parse_numeral(str(label).strip()) for label in labels]
    numbers = list(map(Notation.of(numerals).read, numerals))
    if None in numbers:
        at = numbers.index(None)
        problem = f"regression needs a number as the label, not {str(labels[at])!r}"
        raise ValueError(f"{places[at]}: {problem}. {HOW_TO_WRITE}.")
    return numbers
