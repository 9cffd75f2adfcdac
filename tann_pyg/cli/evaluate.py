"""``tann-pyg evaluate``."""

import time
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import f1_score, mean_absolute_error, r2_score, root_mean_squared_error

from tann_pyg.cli.holdout import count_repeats, hold_out
from tann_pyg.cli.models import load_estimator, new_estimator, read_data, read_training_data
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
    trees, labels = read_training_data(args)
    train, test = hold_out([None] * len(labels) if args.regression else labels, args.seed)
    if not test:
        raise ValueError(
            f"Nothing in {args.data} can be held out for testing: no label has two programs."
        )
    known, truth = [labels[index] for index in train], [labels[index] for index in test]
    if not args.regression and (untested := len(set(known) - set(truth))):
        tell(f"Not tested, having one program only: {count(untested, 'label')}.")
    dataset = NeuroTreeDataset(trees)
    del trees
    estimator.fit(dataset[train], known)
    return {
        "training programs": f"{len(train):,}",
        "test programs": f"{len(test):,}",
        "also in training": f"{count_repeats(dataset[test], dataset[train]):,}",
        **_scores(estimator, dataset[test], truth, known),
    }


def _test_saved(args: Namespace) -> dict[str, str]:
    estimator, options = load_estimator(args.model)
    trees, truth = read_data(args, is_regressor(estimator), options)
    if not is_regressor(estimator):
        classes = set(map(label_text, estimator.classes_.tolist()))
        if unknown := [label for label in truth if label not in classes]:
            tell(
                f"Counted as wrong: {count(len(unknown), 'program')} with a label that the model "
                f"does not know, such as {unknown[0]!r}."
            )
    return {"test programs": f"{len(trees):,}", **_scores(estimator, trees, truth, truth)}


def _scores(estimator: Any, trees: Any, truth: list[Any], known: list[Any]) -> dict[str, str]:
    """The estimator's scores, beside that of the best constant guess for the ``known`` labels."""
    predicted = estimator.predict(trees).tolist()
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
