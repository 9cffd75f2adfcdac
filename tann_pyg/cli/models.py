"""From the command's arguments to estimators."""

from argparse import Namespace
from typing import Any

from tann_pyg.cli.arguments import FOR_TABLES, given
from tann_pyg.estimators import (
    NeuroTreeClassifier,
    NeuroTreeRegressor,
    TableClassifier,
    TableRegressor,
    load,
)

_PARAMETERS = ("epochs", "hidden_channels", "cell", "depth", "combine")


def new_estimator(args: Namespace, regression: bool) -> Any:
    """For a table if there is a ``--label``, and otherwise for programs."""
    chosen = {name: getattr(args, name) for name in given(args, _PARAMETERS)}
    kinds = (NeuroTreeClassifier, NeuroTreeRegressor), (TableClassifier, TableRegressor)
    kind = kinds[bool(given(args, ["label"]))][bool(regression)]
    return kind(random_state=args.seed, verbose=not args.quiet, **chosen)


def load_estimator(args: Namespace) -> Any:
    """A saved estimator whose input the command can make."""
    estimator = load(args.model)
    if takes_tables(estimator):
        return estimator
    converter = getattr(estimator, "converter_", None)
    if converter is None or converter["name"] != "from_python":
        raise ValueError(
            f"{args.model} was not fitted on trees from from_python, nor on a table's rows, so the "
            "command cannot make its input. Use it from Python, through tann_pyg.load."
        )
    for name in given(args, FOR_TABLES):
        raise ValueError(
            f"--{name.replace('_', '-')} is for tables, but {args.model} was fitted on programs."
        )
    return estimator


def takes_tables(estimator: Any) -> bool:
    return isinstance(estimator, TableClassifier | TableRegressor)
