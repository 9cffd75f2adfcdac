"""A model's scores on test samples, and their lines of output."""

from collections.abc import Sequence
from statistics import mode
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, mean_absolute_error, r2_score, root_mean_squared_error

from tann_pyg.io.labels import label_text

Parts = Sequence[list[Any]]
"""Labels or values, in one list for each fold."""

_FORMS = {"accuracy": ".1%", "macro F1": ".1%", "R2": ".3f", "MAE": ".4g", "RMSE": ".4g"}


def score_lines(predicted: Parts, truths: Parts, regression: bool) -> dict[str, str]:
    """Each score's mean over the folds and, if there are several, its standard deviation."""
    scores = list(map(_value_scores if regression else _label_scores, predicted, truths))
    lines = {}
    for name in scores[0]:
        values, form = np.array([each[name] for each in scores]), _FORMS[name]
        spread = f" +- {values.std():{form}}" * (len(values) > 1)
        lines[name] = "undefined" if np.isnan(values).any() else f"{values.mean():{form}}{spread}"
    return lines


def chance(knowns: Parts, truths: Parts, regression: bool) -> str:
    """The score of always guessing the mean, or the commonest, of each fold's known labels."""
    guesses = [np.mean(known, axis=0) if regression else mode(known) for known in knowns]
    predicted = [[guess] * len(truth) for guess, truth in zip(guesses, truths, strict=True)]
    lines = score_lines(predicted, truths, regression)
    if regression:
        return f"{lines['RMSE'].split()[0]} (RMSE of always the mean)"
    guessed = repr(guesses[0]) if len(set(guesses)) == 1 else "the commonest training label"
    return f"{lines['accuracy'].split()[0]} (always {guessed})"


def _value_scores(predicted: list[Any], truth: list[Any]) -> dict[str, float]:
    varies = any(each != truth[0] for each in truth)
    return {
        "R2": r2_score(truth, predicted) if varies else np.nan,
        "MAE": mean_absolute_error(truth, predicted),
        "RMSE": root_mean_squared_error(truth, predicted),
    }


def _label_scores(predicted: list[Any], truth: list[Any]) -> dict[str, float]:
    predicted, truth = list(map(label_text, predicted)), list(map(label_text, truth))
    return {
        "accuracy": float(np.mean(np.array(truth) == np.array(predicted))),
        "macro F1": f1_score(truth, predicted, labels=sorted(set(truth)), average="macro"),
    }
