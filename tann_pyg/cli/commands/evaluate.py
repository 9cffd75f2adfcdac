"""``tann-pyg evaluate``."""

import os
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Hashable
from contextlib import closing
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from tann_pyg.cli.arguments import given, refuse
from tann_pyg.cli.cross_validation import Outcome, cross_validate, default_workers, outcome_of, take
from tann_pyg.cli.folds import Fold, draw_folds, hold_out_fifth, sample_keys
from tann_pyg.cli.gin import GINClassifier, GINRegressor
from tann_pyg.cli.gin_inputs import gin_inputs
from tann_pyg.cli.inputs import LabelledData, converter_options, read_test_data, read_training_data
from tann_pyg.cli.models import load_estimator, new_estimator
from tann_pyg.cli.output import print_figures, print_line, tell
from tann_pyg.cli.output_files import check_picture
from tann_pyg.cli.scores import Parts, chance, score_lines
from tann_pyg.cli.splits_file import locate, read_splits
from tann_pyg.io.labels import class_of, label_text
from tann_pyg.utils.splits import group_copies
from tann_pyg.utils.text import count

Results = tuple[dict[str, str], Parts, list[Outcome]]
"""The lines to print, and each fold's true labels and outcome."""


def run(args: Namespace) -> None:
    start = time.perf_counter()
    pictures = [getattr(args, name) for name in given(args, ["curves", "confusion"])]
    for picture in pictures:
        viz = check_picture(picture, *filter(None, (args.data, args.model, args.splits)))
    if len(set(map(os.path.realpath, pictures))) < len(pictures):
        raise ValueError("--curves and --confusion name the same file. Give each its own.")
    estimator = new_estimator(args, args.regression) if args.model is None else load_estimator(args)
    if is_regressor(estimator):
        refuse(args, ["confusion"], "is for classes, but a regressor predicts numbers.")

    test = _train_and_test if args.model is None else _test_saved
    lines, truths, outcomes = test(args, estimator)
    print_figures({**lines, "time": f"{time.perf_counter() - start:.1f} s"})
    if args.confusion:
        predicted = [label_text(label) for each in outcomes for label in each.predicted]
        viz.confusion_matrix(list(chain(*truths)), predicted, args.confusion)
    if args.curves:
        viz.learning_curves([each.history for each in outcomes], args.curves)


def _train_and_test(args: Namespace, estimator: Any) -> Results:
    regression, has_folds = bool(args.regression), bool(given(args, ["folds", "splits"]))
    splits = args.splits is not None and read_splits(args.splits)
    data = read_training_data(args, keep_graphs=bool(args.gin))
    labels, noun = data.labels, data.noun
    samples = data.samples_for(estimator)
    keys = sample_keys(samples)
    folds = locate(splits, data.stored, args.splits, noun) if splits else _draw(args, data, keys)
    knowns, truths = ([take(labels, fold[part]) for fold in folds] for part in (0, 1))
    for number, known in enumerate(knowns, 1):
        if not regression and len(set(known)) < 2:
            raise ValueError(f"Fold {number} would train on one label only, {known[0]!r}.")
    # Each worker would take its own share of a device's memory.
    workers = args.jobs or (default_workers(samples, folds) if args.device == "cpu" else 1)

    lines = (
        {"folds": f"{len(folds):,}"} if has_folds else {f"training {noun}s": f"{len(knowns[0]):,}"}
    )
    lines[f"test {noun}s"] = f"{sum(map(len, truths)):,}"
    lines["also in training"] = f"{sum(_count_seen(keys, fold) for fold in folds):,}"

    def run_folds(prefix: str, model: Any, inputs: Any) -> list[Outcome]:
        """Prints each fold as it ends, and adds the model's lines."""
        ended = {}
        with closing(cross_validate(model, inputs, labels, folds, workers)) as running:
            for number, outcome in running:
                ended[number] = outcome
                if has_folds:
                    scores = score_lines([outcome.predicted], [truths[number]], regression)
                    shown = ", ".join(map(" ".join, scores.items()))
                    print_line(f"{prefix}fold {number + 1}  {shown}, {outcome.seconds:.1f} s")
        outcomes = [ended[number] for number in sorted(ended)]
        own = _model_lines(outcomes, truths, regression)
        if args.gin or has_folds:
            own["time a fold"] = f"{fmean(each.seconds for each in outcomes):.1f} s"
        lines.update({prefix + name: text for name, text in own.items()})
        return outcomes

    outcomes = run_folds("", estimator, samples)
    if args.gin:
        left_out = {name: place for each in outcomes for name, place in each.left_out.items()}
        gin = (GINRegressor if regression else GINClassifier)(random_state=args.seed)
        run_folds("GIN ", gin, gin_inputs(samples, data.graphs, converter_options(args), left_out))
    return lines | {"chance": chance(knowns, truths, regression)}, truths, outcomes


def _draw(args: Namespace, data: LabelledData, keys: list[Hashable]) -> list[Fold]:
    groups = group_copies(keys)
    strata = [None] * len(keys) if args.regression else data.labels
    distinct = take(strata, np.unique(groups, return_index=True)[1].tolist())
    noun = f"distinct {data.noun}" if len(distinct) < len(keys) else data.noun
    if args.folds is None:
        folds, fate = [hold_out_fifth(strata, groups, args.seed)], "Not tested"
        if not folds[0].test:
            raise ValueError(
                f"Nothing in {args.data} can be held out for testing: no label has two {noun}s."
            )
    elif args.folds > len(distinct):
        raise ValueError(
            f"{args.data} holds {count(len(distinct), noun)}, too few for {args.folds} folds."
        )
    else:
        folds, fate = draw_folds(strata, groups, args.folds, args.seed), "Bound to be wrong"
    if alone := sum(times == 1 for times in Counter(distinct).values()):
        tell(f"{fate}, having one {noun} only: {count(alone, 'label')}.")
    return folds


def _count_seen(keys: list[Hashable], fold: Fold) -> int:
    """How many test samples equal a training sample."""
    seen = set(take(keys, fold.train))
    return sum(keys[index] in seen for index in fold.test)


def _model_lines(outcomes: list[Outcome], truths: Parts, regression: bool) -> dict[str, str]:
    """The model's scores, and the first of these for each member that all folds have."""
    lines = score_lines([each.predicted for each in outcomes], truths, regression)
    first = next(iter(lines))
    for name in outcomes[0].alone:
        if all(name in each.alone for each in outcomes):
            scores = score_lines([each.alone[name] for each in outcomes], truths, regression)
            lines[f"{first}, {name} alone"] = scores[first]
    return lines


def _test_saved(args: Namespace, estimator: Any) -> Results:
    data = read_test_data(args, estimator)
    truth, regression = data.labels, is_regressor(estimator)
    if not regression:
        classes = set(map(label_text, estimator.classes_.tolist()))
        spelled = {class_of(label): label for label in sorted(classes)}
        truth = [each if each in classes else spelled.get(class_of(each), each) for each in truth]
        if unknown := [label for label in truth if label not in classes]:
            tell(
                f"Counted as wrong: {count(len(unknown), data.noun)} with a label that the model "
                f"does not know, such as {unknown[0]!r}."
            )
    outcomes = [outcome_of(estimator, data.samples_for(estimator), time.perf_counter())]
    lines = {f"test {data.noun}s": f"{len(truth):,}"} | _model_lines(outcomes, [truth], regression)
    return lines | {"chance": chance([truth], [truth], regression)}, [truth], outcomes
