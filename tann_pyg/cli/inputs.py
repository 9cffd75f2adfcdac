"""From the command's arguments to samples: programs, or a table's rows."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.base import is_regressor

from tann_pyg.cli.models import takes_tables
from tann_pyg.cli.output import tell
from tann_pyg.io import Table, read_folder, read_programs, read_table, read_table_for
from tann_pyg.io.entries import count
from tann_pyg.io.labels import label_text
from tann_pyg.io.numerals import parse_numeral

_MANY_CLASSES = 20


class Data(NamedTuple):
    samples: list[Any]
    labels: list[Any]
    """Numbers for regression, and otherwise text."""
    noun: str
    for_fit: dict[str, Any]
    """What else the estimator's ``fit`` takes."""


def read_training_data(args: Namespace) -> Data:
    numeric = bool(args.regression)
    if args.label is None:
        data = _programs(args, numeric, {"names": not args.no_names})
    else:
        table = read_table(
            args.data,
            args.label,
            header=not args.no_header,
            numeric=numeric,
            ignore=args.ignore or (),
            text=args.text or (),
            encoding=args.encoding,
            report=tell,
        )
        data = Data(table.rows, table.labels, "row", {"layout": table.layout})
    _announce(args, data, numeric)
    if not numeric:
        _check_classes(args.data, data)
    return data


def read_test_data(args: Namespace, estimator: Any) -> Data:
    """DATA, read as the saved estimator's training data was."""
    numeric = is_regressor(estimator)
    if takes_tables(estimator):
        label = args.label or (estimator.layout_ and estimator.layout_.label)
        if label is None:
            raise ValueError(f"{args.model} does not record its label's column. Pass --label.")
        table = _table_for(args, estimator, args.data, label)
        data = Data(table.rows, table.labels, "row", {})
    else:
        data = _programs(args, numeric, estimator.converter_["options"])
    _announce(args, data, numeric)
    return data


def read_new_samples(args: Namespace, estimator: Any) -> Iterator[tuple[str, Any]]:
    """The name and the input of each sample at PATH."""
    if not takes_tables(estimator):
        options = estimator.converter_["options"]
        yield from read_programs(*args.paths, encoding=args.encoding, report=tell, **options)
        return
    tables = [_table_for(args, estimator, path, None) for path in args.paths]
    for path, table in zip(args.paths, tables, strict=True):
        yield from zip((f"{path}:{line}" for line in table.lines), table.rows, strict=True)


def _programs(args: Namespace, numeric: bool, options: dict[str, Any]) -> Data:
    trees, labels = read_folder(
        args.data, numeric=numeric, encoding=args.encoding, report=tell, **options
    )
    return Data(trees, labels if numeric else list(map(label_text, labels)), "program", {})


def _table_for(args: Namespace, estimator: Any, path: str, label: str | None) -> Table:
    table = read_table_for(
        estimator,
        path,
        label,
        header=False if args.no_header else None,
        numeric=is_regressor(estimator),
        encoding=args.encoding,
        report=tell,
    )
    for name, values in estimator.vectorizer_.unknown_categories(table.rows).items():
        tell(
            f"{path}: in {count(len(values), 'row')}, column {name!r} has a category that the "
            f"model does not know, such as {values[0]!r:.40}."
        )
    return table


def _announce(args: Namespace, data: Data, numeric: bool) -> None:
    if not args.quiet:
        classes = "" if numeric else f" with {count(len(set(data.labels)), 'label')}"
        tell(f"Read {count(len(data.samples), data.noun)}{classes}.")


def _check_classes(path: str, data: Data) -> None:
    classes, size, is_table = set(data.labels), len(data.labels), data.noun == "row"
    if len(classes) == 1:
        folders = " In a folder, the labels are the folders directly below it." * (not is_table)
        raise ValueError(
            f"Every {data.noun} in {path} has the label {data.labels[0]!r}, but a classifier needs "
            f"two labels or more.{folders}"
        )
    readings = [parse_numeral(label).readings.values() for label in classes]
    has_fractions = any(not number.is_integer() for each in readings for number in each)
    are_rare, are_many = 2 * len(classes) > size, is_table and len(classes) > _MANY_CLASSES
    if all(readings) and (
        (are_rare and has_fractions) or (are_many and (has_fractions or 5 * len(classes) > size))
    ):
        raise ValueError(
            f"The labels in {path} look like measurements, not classes: {len(classes):,} different "
            f"numbers for {count(size, data.noun)}. Pass --regression to predict a number."
        )
    if are_rare and are_many:
        raise ValueError(
            f"The labels in {path} do not look like classes: {len(classes):,} different ones for "
            f"{count(size, data.noun)}. Check that --label names the right column."
        )
