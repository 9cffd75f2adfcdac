"""``tann-pyg evaluate``."""

import time
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import f1_score, mean_absolute_error, r2_score, root_mean_squared_error

from tann_pyg.cli.holdout import count_repeated_rows, count_repeats, hold_out
from tann_pyg.cli.inputs import read_test_data, read_training_data
from tann_pyg.cli.models import load_estimator, new_estimator, takes_tables
from tann_pyg.cli.output import print_figures, tell
from tann_pyg.data import NeuroTreeDataset
from tann_pyg.io.entries import count
from tann_pyg.io.labels import label_text


def run(args: Namespace) -> None:
    start = time.perf_counter()
    figures = _train_and_test(args) if args.model is None else _test_saved(args)
    print_figures({**figures, "time": f"{time.perf_counter() - start:.1f} s"})


def _train_and_test(args: Namespace) -> dict[str, str]:
    estimator = new_estimator(args, args.regression)
    samples, labels, noun, _ = read_training_data(args)
    train, test = hold_out([None] * len(labels) if args.regression else labels, args.seed)
    if not test:
        raise ValueError(
            f"Nothing in {args.data} can be held out for testing: no label has two {noun}s."
        )
    known, truth = [labels[index] for index in train], [labels[index] for index in test]
    if not args.regression and (untested := len(set(known) - set(truth))):
        tell(f"Not tested, having one {noun} only: {count(untested, 'label')}.")
    seen: Any
    unseen: Any
    if takes_tables(estimator):
        seen, unseen = [samples[index] for index in train], [samples[index] for index in test]
        repeats = count_repeated_rows(unseen, seen)
    else:
        dataset = NeuroTreeDataset(samples)
        del samples
        seen, unseen = dataset[train], dataset[test]
        repeats = count_repeats(unseen, seen)
    estimator.fit(seen, known)
    return {
        f"training {noun}s": f"{len(train):,}",
        f"test {noun}s": f"{len(test):,}",
        "also in training": f"{repeats:,}",
        **_scores(estimator, unseen, truth, known),
    }


def _test_saved(args: Namespace) -> dict[str, str]:
    estimator = load_estimator(args)
    samples, truth, noun, _ = read_test_data(args, estimator)
    if not is_regressor(estimator):
        classes = set(map(label_text, estimator.classes_.tolist()))
        if unknown := [label for label in truth if label not in classes]:
            tell(
                f"Counted as wrong: {count(len(unknown), noun)} with a label that the model "
                f"does not know, such as {unknown[0]!r}."
            )
    return {f"test {noun}s": f"{len(samples):,}", **_scores(estimator, samples, truth, truth)}


def _scores(estimator: Any, samples: Any, truth: list[Any], known: list[Any]) -> dict[str, str]:
    """The estimator's scores, beside that of the best constant guess for the ``known`` labels."""
    predicted = estimator.predict(samples).tolist()
    if is_regressor(estimator):
        guessed = root_mean_squared_error(truth, np.full(len(truth), np.mean(known)))
        return {
            "R2": f"{r2_score(truth, predicted):.3f}" if len(set(truth)) > 1 else "undefined",
            "MAE": f"{mean_absolute_error(truth, predicted):.4g}",
            "RMSE": f"{root_mean_squared_error(truth, predicted):.4g}",
            "chance": f"{guessed:.4g} (RMSE of always the mean)",
        }
    predicted = [label_text(label) for label in predicted]
    [(commonest, _)] = Counter(known).most_common(1)
    macro_f1 = f1_score(truth, predicted, labels=sorted(set(truth)), average="macro")
    return {
        "accuracy": f"{np.mean(np.array(truth) == np.array(predicted)):.1%}",
        "macro F1": f"{macro_f1:.1%}",
        "chance": f"{truth.count(commonest) / len(truth):.1%} (always {commonest!r})",
    }
