"""The detection of leaks: inputs that give the label away, in any kind of data."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import filterfalse
from numbers import Real
from typing import Any

import numpy as np

from tann_pyg.data.targets import is_missing
from tann_pyg.utils.text import fold
from tann_pyg.utils.user_warnings import warn

_EXCEPTIONS = 0.05  # the share of the samples that "nearly all" may miss
_FEWEST_TEXTS, _FEWEST_NUMBERS = 4, 8  # fewer may equal the labels by chance
_FEWEST_COUNTED, _FEWEST_FROM_ANYWHERE = 20, 40  # a short run from elsewhere may be of ages
_PROBED = 100  # samples, which rule out most inputs
_DATE = re.compile(r"(?i:(.*[\W_])?(year|date)s?([\W_].*)?)|.*[a-z](Year|Date)")
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|index|row|#|unnamed: 0)|.*[a-z]I[dD]")
_COUNTER = re.compile(r"(?i:(.*[\W_])?(no|nr)\.?|(row[\W_]?)?number)")
_SERIAL = re.compile(r"([^\W\d]\S{0,30}?|#)??(-?\d{1,18})(?:\.0)?")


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
        may_count: The names of inputs that are measurements, even if they count up.
    """
    rows = np.array([[]] if labels is None else labels, object)
    targets = [list(map(_comparable, each)) for each in rows.reshape(len(rows), -1).T.tolist()]
    keep, leaks = [keep] if isinstance(keep, str) else keep or (), {}
    for name, values in inputs.items():
        if name in keep:
            continue
        if any(_repeats(values, target) for target in targets):
            leaks[name] = "it repeats the label"
        elif _identifies(name, values) or (name not in may_count and _counts(name, values)):
            leaks[name] = "it only numbers the samples"
    return leaks


def find_leaking_columns(
    columns: Mapping[str, Sequence[Any]], labels: Any, keep: Collection[str] | None
) -> dict[str, str]:
    """``find_leaks`` for a table. Its only input is meant as one, even if it counts up."""
    return find_leaks(columns, labels, keep, columns if len(columns) == 1 else ())


def warn_of(leaks: Mapping[str, str], listing: str = "keep= (--keep in the command)") -> None:
    """Name each leak, and the ``listing`` that would keep it."""
    for name, cause in leaks.items():
        message = f"The input {name!r} is left out: {cause}. To use it, list it in {listing}."
        warn(message)


def _repeats(values: Sequence[Any], labels: Sequence[Any]) -> bool:
    """Whether most labelled samples have a value, and nearly all of these equal their label."""
    step = len(values) // _PROBED + 1
    if _tally(values[::step], labels[::step])[1].total() > _PROBED // 4:
        return False
    matched, wrong, lacking = _tally(values, labels)
    right = matched.total()
    if right < max(lacking, _FEWEST_TEXTS if str in map(type, matched) else _FEWEST_NUMBERS):
        return False
    # Where one label is nearly everywhere, so is a constant. The other labels must match too.
    [(commonest, times)] = matched.most_common(1)
    false_alarms = wrong[commonest]
    are_found = right - times > 4 * (wrong.total() - false_alarms) + false_alarms
    return are_found and wrong.total() <= _EXCEPTIONS * (right + wrong.total())


def _tally(values: Sequence[Any], labels: Sequence[Any]) -> tuple[Counter[Any], Counter[Any], int]:
    """How often each label is matched and how often it is not, and how many values are missing."""
    matched, wrong, lacking = Counter[Any](), Counter[Any](), 0
    for (value, label), times in Counter(zip(values, labels, strict=True)).items():
        if label is None:
            continue
        if (value := _comparable(value)) is None:
            lacking += times
        else:
            (matched if value == label else wrong)[label] += times
    return matched, wrong, lacking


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


def _identifies(name: str, values: Sequence[Any]) -> bool:
    """Whether the input is called an identifier, hardly a value repeats, and none is a fraction."""
    if not _IDENTIFIER.fullmatch(name) or len(distinct := _if_distinct(values)) < 2:
        return False
    return not any(isinstance(each, float) and each % 1 for each in map(_comparable, distinct))


def _counts(name: str, values: Sequence[Any]) -> bool:
    """Whether the values go by one step from sample to sample, as no measurement but a date does.

    A text such as ``S-017``, or a column such as ``No.``, counts in any order.
    """
    probed = values[:: len(values) // _PROBED + 1]
    if _DATE.fullmatch(name) or not _if_distinct(list(map(_serial, probed)), 0.2):
        return False
    if not _if_distinct(serials := list(map(_serial, values))):
        return False
    prefixes, numbers = zip(*filter(None, serials), strict=True)
    is_serial = all(prefixes) or _COUNTER.fullmatch(name)
    is_from_start = min(map(abs, numbers)) < 5
    if len(numbers) < (_FEWEST_COUNTED if is_serial or is_from_start else _FEWEST_FROM_ANYWHERE):
        return False
    # A split leaves gaps, and a few steps may be equal by chance.
    steps = Counter(np.diff(sorted(numbers) if is_serial else numbers).tolist())
    return max(steps.values()) > 0.3 * len(numbers) + 4


def _if_distinct(values: Sequence[Any], exceptions: float = _EXCEPTIONS) -> set[Any]:
    """The values, unless too many are repeats or missing."""
    distinct = set(filterfalse(is_missing, set(values)))
    return distinct if len(distinct) >= (1 - exceptions) * len(values) else set()


def _serial(value: Any) -> tuple[str | None, int] | None:
    """The prefix and the number of ``"S017"``, or of ``17.0``, which has no prefix."""
    found = _SERIAL.fullmatch(str(value))
    return (found[1], int(found[2])) if found else None
