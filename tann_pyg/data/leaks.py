"""Inputs that give the label away."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from tann_pyg.data.spelling import fold
from tann_pyg.data.targets import is_missing

_EXCEPTIONS = 0.05  # the share of the samples that "nearly all" may miss
_FEWEST_MATCHES = 8  # fewer numbers may equal the labels by chance
_FEWEST_COUNTED = 20
_YEARS = range(1700, 2200)
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|index|row|#|unnamed: 0)|.*[a-z]I[dD]")
_SERIAL = re.compile(r"([^\d\s]*)(\d{1,18})([^\d\s]*)")


def find_leaks(
    inputs: Mapping[str, Sequence[Any]],
    labels: Any,
    keep: Collection[str] | None = None,
    may_count: Collection[str] = (),
) -> dict[str, str]:
    """The inputs that repeat the label or only number the samples, each with the cause.

    An input that predicts the label in any other way, even one to one, is no leak.

    Args:
        inputs: By its name, each input's text or number for every sample, or ``None``.
        labels: A label, a row of targets or ``None`` for every sample; or ``None`` for all.
        keep: The names that the user listed, which are not checked.
        may_count: The names of inputs that are no identifiers, even if they count up.
    """
    targets = [] if labels is None else np.array(labels, object).reshape(len(labels), -1).T.tolist()
    keep, leaks = [keep] if isinstance(keep, str) else keep or (), {}
    for name, values in inputs.items():
        if name in keep:
            continue
        if any(_repeats(values, target) for target in targets):
            leaks[name] = "it repeats the label"
        elif name not in may_count and _numbers_samples(name, values):
            leaks[name] = "it only numbers the samples"
    return leaks


def warn_of(leaks: Mapping[str, str], listing: str = "keep= (--keep in the command)") -> None:
    """Name each leak, and the ``listing`` that would keep it."""
    for name, cause in leaks.items():
        message = f"The input {name!r} is left out: {cause}. To use it, list it in {listing}."
        warnings.warn(message, stacklevel=3)


def _repeats(values: Sequence[Any], labels: Sequence[Any]) -> bool:
    """Whether most labelled samples have a value, and nearly all of these equal their label."""
    matched, wrong, lacking = Counter[Any](), 0, 0
    for value, label in zip(values, labels, strict=True):
        if (label := _comparable(label)) is None:
            continue
        if (value := _comparable(value)) is None:
            lacking += 1
        elif value == label:
            matched[label] += 1
        elif (wrong := wrong + 1) > _EXCEPTIONS * len(labels):
            return False
    right = matched.total()
    if right < lacking or (right < _FEWEST_MATCHES and str not in map(type, matched)):
        return False
    # Where one label is nearly everywhere, so is a constant. The other labels must match too.
    others = right - max(matched.values(), default=0)
    return wrong <= _EXCEPTIONS * (right + wrong) and others > 4 * wrong


def _comparable(value: Any) -> float | str | None:
    """One form for ``1``, ``"1.0"`` and ``"True"``, in the precision that payloads have."""
    if is_missing(value):
        return None
    if not isinstance(value, Real):
        text = fold(str(value))
        try:
            value = float({"true": "1", "false": "0"}.get(text, text))
        except ValueError:
            return text or None
    return float(np.float32(value)) if abs(value) < 1e38 else str(value)


def _numbers_samples(name: str, values: Sequence[Any]) -> bool:
    """Whether hardly a value repeats, and the values count up or are called identifiers.

    Their order does not matter, since a split shuffles them. Years are measurements.
    """
    distinct = set(values)
    if len(distinct) < max((1 - _EXCEPTIONS) * len(values), 2):
        return False
    if _IDENTIFIER.fullmatch(name):
        return True
    serials = []
    for value in distinct:
        text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
        if found := _SERIAL.fullmatch(text):
            serials.append(int(found[2]))
        elif not is_missing(value):
            return False
    if len(serials) < _FEWEST_COUNTED or (min(serials) in _YEARS and max(serials) in _YEARS):
        return False
    return bool(np.mean(np.diff(np.sort(serials)) == 1) > 0.5)
