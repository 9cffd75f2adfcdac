"""``tann-pyg evaluate``."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Hashable
from contextlib import closing
from typing import Any

from sklearn.base import is_regressor

from tann_pyg.cli.folds import Fold, draw_folds, hold_out, locate, read_splits
from tann_pyg.cli.gin import GINClassifier, GINRegressor
from tann_pyg.cli.graphs import for_gin, plain_graph
from tann_pyg.cli.inputs import Data, converter_options, read_test_data, read_training_data
from tann_pyg.cli.models import load_estimator, new_estimator, takes_tables
from tann_pyg.cli.output import print_figures, print_line, tell
from tann_pyg.cli.repeats import count_repeats, graph_keys, tree_keys
from tann_pyg.cli.scores import Scores, chance, describe, score
from tann_pyg.cli.workers import Job, default_workers, run_jobs
from tann_pyg.io.entries import count
from tann_pyg.io.labels import label_text

_GIN = "GIN "


def run(args: Namespace) -> None:
    start = time.perf_counter()
    figures = _train_and_test(args) if args.model is None else _test_saved(args)
    print_figures({**figures, "time": f"{time.perf_counter() - start:.1f} s"})


def _train_and_test(args: Namespace) -> dict[str, str]:
    regression = bool(args.regression)
    estimator = new_estimator(args, regression)
    splits = None if args.splits is None else read_splits(args.splits)
    data = read_training_data(args, keep_graphs=True)
    labels, noun = data.labels, data.noun
    folds = _draw(args, data) if splits is None else locate(splits, data.stored, args.splits, noun)
    parts = [([labels[at] for at in train], [labels[at] for at in test]) for train, test in folds]
    for number, (known, _) in enumerate(parts, 1):
        if not regression and len(set(known)) < 2:
            raise ValueError(f"Fold {number} would train on one label only, {known[0]!r}.")

    samples, keys, graphs = _prepare(args, data, takes_tables(estimator))
    del data
    models = {"": (estimator, samples)}
    if args.gin:
        models[_GIN] = (
            (GINRegressor if regression else GINClassifier)(random_state=args.seed),
            graphs,
        )
    scores, seconds = _run_folds(args, models, labels, folds)

    repeats, tested = sum(count_repeats(keys, fold) for fold in folds), [f.test for f in folds]
    is_one_split = args.folds is None and args.splits is None
    first = (f"training {noun}s", len(folds[0].train)) if is_one_split else ("folds", len(folds))
    figures = {
        first[0]: f"{first[1]:,}",
        f"test {noun}s": f"{sum(map(len, tested)):,}",
        "also in training": f"{repeats:,}",
    }
    for prefix in models:
        figures |= {prefix + name: text for name, text in describe(scores[prefix]).items()}
        if args.gin or not is_one_split:
            figures[f"{prefix}time a fold"] = f"{seconds[prefix] / len(folds):.1f} s"
    return figures | {"chance": chance(parts, regression)}


def _draw(args: Namespace, data: Data) -> list[Fold]:
    groups, noun = [None] * len(data.labels) if args.regression else data.labels, data.noun
    alone = 0 if args.regression else sum(times == 1 for times in Counter(groups).values())
    if args.folds is not None:
        if args.folds > len(groups):
            raise ValueError(
                f"{args.data} holds {count(len(groups), noun)}, too few for {args.folds} folds."
            )
        if alone:
            tell(f"Bound to be wrong, having one {noun} only: {count(alone, 'label')}.")
        return draw_folds(groups, args.folds, args.seed)
    fold = hold_out(groups, args.seed)
    if not fold.test:
        raise ValueError(
            f"Nothing in {args.data} can be held out for testing: no label has two {noun}s."
        )
    if alone:
        tell(f"Not tested, having one {noun} only: {count(alone, 'label')}.")
    return [fold]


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
) -> tuple[dict[str, list[Scores]], dict[str, float]]:
    """Each model's scores in the folds' order, and its seconds. A fold is printed as it ends."""
    plan = [(number, prefix) for number in range(len(folds)) for prefix in models]
    jobs = [Job(*models[prefix], labels, folds[number]) for number, prefix in plan]
    is_one_split = args.folds is None and args.splits is None
    workers = args.jobs or (1 if is_one_split else default_workers(jobs))
    scores: dict[str, list[Scores]] = {prefix: [{}] * len(folds) for prefix in models}
    seconds = dict.fromkeys(models, 0.0)
    with closing(run_jobs(jobs, workers)) as outcomes:
        for job, predicted, spent in outcomes:
            number, prefix = plan[job]
            truth = [labels[at] for at in folds[number].test]
            scores[prefix][number] = found = score(predicted, truth, bool(args.regression))
            seconds[prefix] += spent
            if not is_one_split:
                shown = ", ".join(map(" ".join, describe([found]).items()))
                print_line(f"{prefix}fold {number + 1}  {shown}, {spent:.1f} s")
    return scores, seconds


def _test_saved(args: Namespace) -> dict[str, str]:
    estimator = load_estimator(args)
    data = read_test_data(args, estimator)
    truth, regression = data.labels, is_regressor(estimator)
    if not regression:
        classes = set(map(label_text, estimator.classes_.tolist()))
        if unknown := [label for label in truth if label not in classes]:
            tell(
                f"Counted as wrong: {count(len(unknown), data.noun)} with a label that the model "
                f"does not know, such as {unknown[0]!r}."
            )
    scores = score(estimator.predict(data.samples).tolist(), truth, regression)
    return {
        f"test {data.noun}s": f"{len(truth):,}",
        **describe([scores]),
        "chance": chance([(truth, truth)], regression),
    }
