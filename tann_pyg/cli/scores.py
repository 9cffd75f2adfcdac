"""A model's scores on test samples, and their lines of output."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, mean_absolute_error, r2_score, root_mean_squared_error

from tann_pyg.io.labels import class_of

Scores = dict[str, float]

_FORMS = {"accuracy": ".1%", "macro F1": ".1%", "R2": ".3f", "MAE": ".4g", "RMSE": ".4g"}


def score(predicted: list[Any], truth: list[Any], regression: bool) -> Scores:
    """R2 is NaN where the truth does not vary."""
    if regression:
        varies = any(each != truth[0] for each in truth)
        return {
            "R2": r2_score(truth, predicted) if varies else np.nan,
            "MAE": mean_absolute_error(truth, predicted),
            "RMSE": root_mean_squared_error(truth, predicted),
        }
    predicted, truth = list(map(class_of, predicted)), list(map(class_of, truth))
    return {
        "accuracy": float(np.mean(np.array(truth) == np.array(predicted))),
        "macro F1": f1_score(truth, predicted, labels=sorted(set(truth)), average="macro"),
    }


def describe(scores: Sequence[Scores]) -> dict[str, str]:
    """Each score's mean over the folds and, if there are several, its standard deviation."""
    lines = {}
    for name in scores[0]:
        values, form = np.array([each[name] for each in scores]), _FORMS[name]
        spread = f" +- {values.std():{form}}" * (len(values) > 1)
        lines[name] = "undefined" if np.isnan(values).any() else f"{values.mean():{form}}{spread}"
    return lines


def chance(parts: Sequence[tuple[list[Any], list[Any]]], regression: bool) -> str:
    """The score of the best constant guess, for each fold's known labels and test labels."""
    if regression:
        errors = [
            score([np.mean(known, axis=0)] * len(truth), truth, True)["RMSE"]
            for known, truth in parts
        ]
        return f"{np.mean(errors):.4g} (RMSE of always the mean)"
    guesses = [Counter(known).most_common(1)[0][0] for known, _ in parts]
    shares = [
        truth.count(guess) / len(truth) for guess, (_, truth) in zip(guesses, parts, strict=True)
    ]
    guessed = repr(guesses[0]) if len(set(guesses)) == 1 else "the commonest training label"
    return f"{np.mean(shares):.1%} (always {guessed})"
