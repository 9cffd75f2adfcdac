"""From the command's arguments to estimators."""

from argparse import Namespace
from typing import Any

from tann_pyg.cli.arguments import FOR_FILES, FOR_TABLES, given, refuse
from tann_pyg.estimators import (
    NeuroTreeClassifier,
    NeuroTreeRegressor,
    TableClassifier,
    TableRegressor,
    load,
)
from tann_pyg.io.folders.formats import KINDS, TU

_PARAMETERS = ("epochs", "hidden_channels", "cell", "depth", "combine")


def new_estimator(args: Namespace, regression: bool) -> Any:
    """For a table if there is a ``--label``, and otherwise for neurotrees."""
    chosen = {name: getattr(args, name) for name in given(args, _PARAMETERS)}
    if not given(args, ["label"]) and given(args, ["keep", "bracket_labels"]):
        chosen["keep"] = (args.keep or []) + ["label"] * (args.bracket_labels == "input")
    kinds = (NeuroTreeClassifier, NeuroTreeRegressor), (TableClassifier, TableRegressor)
    kind = kinds[bool(given(args, ["label"]))][bool(regression)]
    return kind(device=args.device, random_state=args.seed, verbose=not args.quiet, **chosen)


def load_estimator(args: Namespace) -> Any:
    """A saved estimator whose input the command can make."""
    estimator = load(args.model, args.device)
    if takes_tables(estimator):
        refuse(
            args, (*FOR_FILES, "nodes"), f"is not for tables, but {args.model} was fitted on one."
        )
        return estimator
    takes_trees = isinstance(estimator, NeuroTreeClassifier | NeuroTreeRegressor)
    converter = estimator.converter_ if takes_trees else None
    nouns = {kind.converter: kind.noun for kind in KINDS.values()} | {TU: "graph"}
    if converter is None or not nouns.keys() >= set(names := converter["name"].split("+")):
        raise ValueError(
            f"{args.model} was not fitted on trees from from_python or another converter of files, "
            "nor on a table's rows, so the command cannot make its input. Use it from Python, "
            "through tann_pyg.load."
        )
    refuse(args, FOR_TABLES, f"is for tables, but {args.model} was fitted on {nouns[names[0]]}s.")
    return estimator


def takes_tables(estimator: Any) -> bool:
    return isinstance(estimator, TableClassifier | TableRegressor)
