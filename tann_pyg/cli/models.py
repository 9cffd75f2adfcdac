"""From the command's arguments to data and estimators."""

from argparse import Namespace
from typing import Any

from tann_pyg.cli.output import tell
from tann_pyg.data import NeuroTree
from tann_pyg.estimators import NeuroTreeClassifier, NeuroTreeRegressor, load
from tann_pyg.io import read_folder
from tann_pyg.io.entries import count
from tann_pyg.io.labels import label_text

Estimator = NeuroTreeClassifier | NeuroTreeRegressor


def new_estimator(args: Namespace, regression: bool) -> Estimator:
    chosen = {
        name: value
        for name in ("epochs", "cell", "hidden_channels")
        if (value := getattr(args, name)) is not None
    }
    kind = NeuroTreeRegressor if regression else NeuroTreeClassifier
    return kind(random_state=args.seed, verbose=not args.quiet, **chosen)


def load_estimator(path: str) -> tuple[Any, dict[str, Any]]:
    """A saved estimator, and the options with which its programs were converted."""
    estimator: Any = load(path)
    converter = estimator.converter_
    if converter is None or converter["name"] != "from_python":
        raise ValueError(
            f"{path} was not fitted on trees from from_python, so the command cannot make its "
            "input. Use it from Python, through tann_pyg.load."
        )
    return estimator, converter["options"]


def read_data(
    args: Namespace, regression: bool, options: dict[str, Any]
) -> tuple[list[NeuroTree], list[Any]]:
    """DATA's trees, with numbers as their labels for regression and otherwise text."""
    trees, labels = read_folder(
        args.data, numeric=regression, encoding=args.encoding, report=tell, **options
    )
    if not regression:
        labels = [label_text(label) for label in labels]
    if not args.quiet:
        classes = "" if regression else f" with {count(len(set(labels)), 'label')}"
        tell(f"Read {count(len(trees), 'program')}{classes}.")
    return trees, labels


def read_training_data(args: Namespace) -> tuple[list[NeuroTree], list[Any]]:
    trees, labels = read_data(args, bool(args.regression), {"names": not args.no_names})
    if not args.regression:
        _check_classes(args.data, labels)
    return trees, labels


def _check_classes(data: str, labels: list[str]) -> None:
    classes = set(labels)
    if len(classes) == 1:
        raise ValueError(
            f"Every program in {data} has the label {labels[0]!r}, but a classifier needs two "
            "labels or more. In a folder, the labels are the folders directly below it."
        )
    try:
        numbers = [float(label.replace(",", ".")) for label in classes]
    except ValueError:
        return
    if 2 * len(classes) > len(labels) and not all(number.is_integer() for number in numbers):
        raise ValueError(
            f"The labels in {data} look like measurements, not classes: {len(classes):,} different "
            f"numbers for {len(labels):,} programs. Pass --regression to predict a number."
        )
