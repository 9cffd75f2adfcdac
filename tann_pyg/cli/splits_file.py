"""The folds of a JSON file, for ``--splits``."""

import json
from collections import Counter
from typing import Any

from tann_pyg.cli.folds import Fold
from tann_pyg.cli.output import tell
from tann_pyg.io.files import existing, read_text
from tann_pyg.io.omissions import Stored
from tann_pyg.utils.text import count

_VALIDATION = ("validation", "valid", "val", "dev")
_FORM = (
    'A splits file is a list of folds, such as [{"test": [0, 1], "model_selection": '
    '[{"train": [2, 3], "validation": [4]}]}] or [{"train": [2, 3, 4], "test": [0, 1]}].'
)


def read_splits(path: str) -> list[Fold]:
    """The folds of a JSON file, as numbers of stored samples. Validation samples join ``train``."""
    text = read_text(existing(path), "utf-8")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise ValueError(f"{path}:{line}: this is not JSON ({cause}). {_FORM}") from None
    folds = content if isinstance(content, list) else [content]
    if not folds:
        raise ValueError(f"{path} holds no folds. {_FORM}")
    return [_fold(each, f"{path}, fold {number}") for number, each in enumerate(folds, 1)]


def locate(folds: list[Fold], stored: Stored, path: str, noun: str) -> list[Fold]:
    """The folds as indices of the samples that were read, which may be fewer than are stored."""
    if stored.size is None:
        raise ValueError(
            f"The indices in {path} cannot be followed past a file of several trees that was left "
            "out. Mend or remove that file."
        )
    index = {position: at for at, position in enumerate(stored.positions)}
    located = []
    for number, fold in enumerate(folds, 1):
        if (last := max(fold.train + fold.test)) >= stored.size:
            raise ValueError(
                f"{path}, fold {number}: there is no index {last}, as the data holds "
                f"{count(stored.size, noun)}, numbered from 0."
            )
        located.append(Fold(*([index[at] for at in part if at in index] for part in fold)))
        if not all(located[-1]):
            raise ValueError(
                f"{path}, fold {number}: all its test or training {noun}s are left out."
            )
    if unused := len(index) - len({at for fold in located for part in fold for at in part}):
        tell(f"{path} does not use {unused:,} of the {count(len(index), noun)}.")
    tested = Counter(at for fold in located for at in fold.test)
    if again := sum(times > 1 for times in tested.values()):
        tell(f"{path} tests {count(again, noun)} in more than one fold.")
    return located


def _fold(given: Any, place: str) -> Fold:
    fold = _object(given, place)
    test, train = _indices(fold, "test", place), set[int]()
    selections = fold.get("model_selection", [fold])
    for each in selections if isinstance(selections, list) and selections else [selections]:
        selection = _object(each, place)
        parts = {"test": test}
        for name in ("train", *(name for name in _VALIDATION if selection.get(name))):
            indices = _indices(selection, name, place)
            for other, taken in parts.items():
                if both := indices & taken:
                    raise ValueError(f"{place}: index {min(both)} is in {name!r} and in {other!r}.")
            parts[name] = indices
            train |= indices
    return Fold(sorted(train), sorted(test))


def _object(given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"{place}: {json.dumps(given):.40} is not a JSON object. {_FORM}")
    return {key.strip().lower(): value for key, value in given.items()}


def _indices(fold: dict[str, Any], name: str, place: str) -> set[int]:
    indices = fold.get(name)
    if not isinstance(indices, list) or not indices:
        raise ValueError(f"{place}: {name!r} must be a list of indices, and not empty. {_FORM}")
    for index, times in Counter(map(json.dumps, indices)).items():
        if not index.isdecimal():
            raise ValueError(f"{place}: {name!r} holds {index:.40}, not a whole number from 0.")
        if times > 1:
            raise ValueError(f"{place}: {name!r} holds the index {index} more than once.")
    return set(indices)
