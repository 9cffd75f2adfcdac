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


def as_classes(
    labels: Sequence[Any], places: Sequence[str], report: Report, merge: bool = True
) -> list[Any]:
    """JSON's numbers or booleans if there is nothing else, and else text.

    With ``merge``, the spellings of one class all become the shortest.
    """
    if (types := set(map(type, labels))) <= {int, float} or types == {bool}:
        return list(labels)
    texts = list(map(label_text, labels))
    classes, spellings, remarks = dict[str, str](), dict[str, str](), dict[str, tuple[str, str]]()
    names = dict.fromkeys(texts, "")
    for text in sorted(names, key=len):
        names[text] = classes.setdefault(class_of(text) if merge else text, text)
        if names[text] != text:
            remarks.setdefault("are one number. They count as one", (text, names[text]))
        elif (first := spellings.setdefault(text.casefold(), text)) != text:
            remarks.setdefault("differ only in letter case. They count as two", (text, first))
    for remark, (text, other) in remarks.items():
        place = places[texts.index(text)]
        report(f"{place}: the labels {text!r} and {other!r} {remark}, as does any other such pair.")
    return [names[text] for text in texts]


def as_numbers(labels: Sequence[Any], places: Sequence[str]) -> list[Any]:
    """The labels as floats. A comma is a decimal mark only where the column proves it one."""
    numerals = [parse_numeral(str(label).strip()) for label in labels]
    numbers = list(map(Notation.of(numerals).read, numerals))
    if None in numbers:
        at = numbers.index(None)
        problem = f"regression needs a number as the label, not {str(labels[at])!r}"
        raise ValueError(f"{places[at]}: {problem}. {HOW_TO_WRITE}.")
    return numbers
