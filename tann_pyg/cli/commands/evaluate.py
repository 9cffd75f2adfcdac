"""``tann-pyg evaluate``."""

import os
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Hashable
from contextlib import closing
from statistics import fmean
from typing import Any, NamedTuple

from sklearn.base import is_regressor

from tann_pyg.cli.arguments import given, refuse
from tann_pyg.cli.cross_validation import Job, Outcome, default_workers, run_jobs
from tann_pyg.cli.duplicates import count_repeats, graph_keys, tree_keys
from tann_pyg.cli.folds import Fold, bundle_copies, draw_folds, hold_out, locate, read_splits
from tann_pyg.cli.gin import GINClassifier, GINRegressor
from tann_pyg.cli.gin_inputs import for_gin, plain_graph
from tann_pyg.cli.inputs import Data, converter_options, read_test_data, read_training_data
from tann_pyg.cli.models import history_of, load_estimator, new_estimator, takes_tables
from tann_pyg.cli.output import print_figures, print_line, tell
from tann_pyg.cli.output_files import check_picture
from tann_pyg.cli.scores import chance, describe, score
from tann_pyg.io.labels import class_of, label_text
from tann_pyg.utils.text import count

_GIN = "GIN "


class Results(NamedTuple):
    figures: dict[str, str]
    truth: list[Any]
    """Of the test samples of all folds."""
    predicted: list[Any]
    histories: list[list[dict[str, float]]]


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

    results = (_train_and_test if args.model is None else _test_saved)(args, estimator)
    print_figures({**results.figures, "time": f"{time.perf_counter() - start:.1f} s"})
    if args.confusion:
        viz.confusion_matrix(
            results.truth, list(map(label_text, results.predicted)), args.confusion
        )
    if args.curves:
        viz.learning_curves(results.histories, args.curves)


def _train_and_test(args: Namespace, estimator: Any) -> Results:
    regression = bool(args.regression)
    splits = None if args.splits is None else read_splits(args.splits)
    data = read_training_data(args, keep_graphs=True)
    labels, noun, stored = data.labels, data.noun, data.stored
    samples, keys, graphs = _prepare(args, data, takes_tables(estimator))
    del data
    folds = (
        _draw(args, labels, keys, noun)
        if splits is None
        else locate(splits, stored, args.splits, noun)
    )
    parts = [([labels[at] for at in train], [labels[at] for at in test]) for train, test in folds]
    for number, (known, _) in enumerate(parts, 1):
        if not regression and len(set(known)) < 2:
            raise ValueError(f"Fold {number} would train on one label only, {known[0]!r}.")

    models = {"": (estimator, samples)}
    if args.gin:
        models[_GIN] = (
            (GINRegressor if regression else GINClassifier)(random_state=args.seed),
            graphs,
        )
    outcomes = _run_folds(args, models, labels, folds)

    tested = [label for _, truth in parts for label in truth]
    first = (
        ("folds", len(folds)) if _has_folds(args) else (f"training {noun}s", len(folds[0].train))
    )
    figures = {
        first[0]: f"{first[1]:,}",
        f"test {noun}s": f"{len(tested):,}",
        "also in training": f"{sum(count_repeats(keys, fold) for fold in folds):,}",
    }
    for prefix, own in outcomes.items():
        scores = [
            score(each.predicted, truth, regression)
            for each, (_, truth) in zip(own, parts, strict=True)
        ]
        figures |= {prefix + name: text for name, text in describe(scores).items()}
        if args.gin or _has_folds(args):
            figures[f"{prefix}time a fold"] = f"{fmean(each.seconds for each in own):.1f} s"
    figures["chance"] = chance(parts, regression)
    predicted = [label for each in outcomes[""] for label in each.predicted]
    return Results(figures, tested, predicted, [each.history for each in outcomes[""]])


def _has_folds(args: Namespace) -> bool:
    return args.folds is not None or args.splits is not None


def _draw(args: Namespace, labels: list[Any], keys: list[Hashable], noun: str) -> list[Fold]:
    bundles = bundle_copies(keys)
    groups = [None if args.regression else labels[bundle[0]] for bundle in bundles]
    noun = f"distinct {noun}" if len(bundles) < len(keys) else noun
    if args.folds is None:
        folds, fate = [hold_out(groups, args.seed)], "Not tested"
        if not folds[0].test:
            raise ValueError(
                f"Nothing in {args.data} can be held out for testing: no label has two {noun}s."
            )
    elif args.folds > len(groups):
        raise ValueError(
            f"{args.data} holds {count(len(groups), noun)}, too few for {args.folds} folds."
        )
    else:
        folds, fate = draw_folds(groups, args.folds, args.seed), "Bound to be wrong"
    if alone := sum(times == 1 for times in Counter(groups).values()):
        tell(f"{fate}, having one {noun} only: {count(alone, 'label')}.")
    return [
        Fold(*(sorted(at for each in part for at in bundles[each]) for part in fold))
        for fold in folds
    ]


def _prepare(args: Namespace, data: Data, is_table: bool) -> tuple[Any, list[Hashable], Any]:
    """The estimator's samples, a key that equal samples share, and GIN's samples."""
    if is_table:
        return data.samples, [tuple(row.values()) for row in data.samples], None
    options = converter_options(args)
    plain = {
        at: plain_graph(tree, graph, options)
        for at, (tree, graph) in enumerate(zip(data.samples, data.graphs, strict=True))
        if args.gin or graph is not None
    }
    trees = data.take_dataset()
    were_graphs = [at for at, graph in enumerate(data.graphs) if graph is not None]
    keys = dict(enumerate(tree_keys(trees))) if len(were_graphs) < len(trees) else {}
    keys.update(zip(were_graphs, graph_keys([plain[at] for at in were_graphs]), strict=True))
    return trees, list(keys.values()), for_gin(list(plain.values())) if args.gin else None


def _run_folds(
    args: Namespace, models: dict[str, tuple[Any, Any]], labels: list[Any], folds: list[Fold]
) -> dict[str, list[Outcome]]:
    """Each model's outcomes, in the folds' order. A fold is printed as it ends."""
    plan = [(number, prefix) for number in range(len(folds)) for prefix in models]
    jobs = [Job(*models[prefix], labels, folds[number]) for number, prefix in plan]
    # Each worker would take its own share of a device's memory.
    workers = args.jobs or (
        default_workers(jobs) if _has_folds(args) and args.device == "cpu" else 1
    )
    done = []
    with closing(run_jobs(jobs, workers)) as outcomes:
        for outcome in outcomes:
            done.append(outcome)
            if _has_folds(args):
                number, prefix = plan[outcome.job]
                truth = [labels[at] for at in folds[number].test]
                found = score(outcome.predicted, truth, bool(args.regression))
                shown = ", ".join(map(" ".join, describe([found]).items()))
                print_line(f"{prefix}fold {number + 1}  {shown}, {outcome.seconds:.1f} s")
    return {prefix: sorted(done)[at :: len(models)] for at, prefix in enumerate(models)}


def _test_saved(args: Namespace, estimator: Any) -> Results:
    data = read_test_data(args, estimator)
    truth, regression = data.labels, is_regressor(estimator)
    if not regression:
        classes = {class_of(label): label_text(label) for label in estimator.classes_.tolist()}
        truth = [classes.get(class_of(label), label) for label in truth]
        if unknown := [label for label in truth if class_of(label) not in classes]:
            tell(
                f"Counted as wrong: {count(len(unknown), data.noun)} with a label that the model "
                f"does not know, such as {unknown[0]!r}."
            )
    predicted = estimator.predict(data.samples).tolist()
    figures = {
        f"test {data.noun}s": f"{len(truth):,}",
        **describe([score(predicted, truth, regression)]),
        "chance": chance([(truth, truth)], regression),
    }
    return Results(figures, truth, predicted, [history_of(estimator)])
