"""``tann-pyg explain``."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from sklearn.base import is_regressor

from tann_pyg.cli.arguments import CHOICE, given
from tann_pyg.cli.commands.predict import in_chunks, predicted_rows
from tann_pyg.cli.inputs import choose_sample, read_new_samples
from tann_pyg.cli.models import load_estimator, takes_tables
from tann_pyg.cli.output import print_rows
from tann_pyg.cli.output_files import check_picture
from tann_pyg.estimators.base.tree_explanation import TreeExplanation
from tann_pyg.estimators.trees.inputs import keys_of
from tann_pyg.io.folders.convert import Sample

Evidence = tuple[str, float, str]
"""A place, its score and its text."""

_LONGEST_LINE = 200


def run(args: Namespace) -> None:
    viz = None if args.output is None else check_picture(args.output, args.model, *args.paths)
    estimator = load_estimator(args)
    samples = read_new_samples(args, args.paths, estimator)
    if viz or given(args, CHOICE):
        samples = iter([choose_sample(args, samples)])
    for chunk in in_chunks(samples):
        inputs = [sample.input for sample in chunk]
        if takes_tables(estimator):
            subject, lit = estimator, inputs[0]
            evidence = [
                [(f"leaf {each.route[-1]}", score, name) for name, score in each.features]
                for each in estimator.explain(inputs, top=args.top)
            ]
        else:
            found = list(map(_with_keys, estimator.explain(inputs), chunk))
            subject, lit = found[0], None
            evidence = [
                _strongest(args, estimator, *pair) for pair in zip(found, chunk, strict=True)
            ]
        for row, parts in zip(predicted_rows(estimator, chunk), evidence, strict=True):
            rows = [[*row, place, f"{score:+.3g}", text] for place, score, text in parts]
            print_rows(rows or [[*row, "", "", ""]])
        if viz:
            viz.draw(subject, args.output, sample=lit, max_nodes=args.max_nodes)


def _with_keys(explanation: TreeExplanation, sample: Sample) -> TreeExplanation:
    """An unfolded graph's tree knows its vertices by number only."""
    return replace(explanation, keys=explanation.keys or keys_of(sample.graph))


def _strongest(
    args: Namespace, estimator: Any, explanation: TreeExplanation, sample: Sample
) -> list[Evidence]:
    """What speaks most for a label, or moves a value most in either direction."""
    either_way = is_regressor(estimator)
    if sample.program and not args.nodes:
        lines = sample.lines()
        parts = [
            (f"line {line}", score, "".join(lines[line - 1 : line]).strip()[:_LONGEST_LINE])
            for line, score in explanation.by_line().items()
        ]
    else:
        parts = explanation.places(args.top)
    return sorted(parts, key=lambda part: -abs(part[1]) if either_way else -part[1])[: args.top]
