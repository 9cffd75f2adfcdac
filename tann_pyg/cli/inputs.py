"""From the command's arguments to samples: neurotrees, or a table's rows."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sklearn.base import is_regressor

from tann_pyg.cli.arguments import given
from tann_pyg.cli.models import takes_tables
from tann_pyg.cli.output import tell
from tann_pyg.data import NeuroTreeDataset
from tann_pyg.io import Table, read_programs, read_table_for
from tann_pyg.io.entries import Omissions, Stored, count
from tann_pyg.io.labels import label_text
from tann_pyg.io.numerals import parse_numeral
from tann_pyg.io.reader import Reader
from tann_pyg.io.samples import read_stored_table

_MANY_CLASSES = 20
_AS_GIVEN = ("flow", "unfold", "height", "direction", "ordered", "target")
_RENAMED = {"node_attr": "node_attrs", "edge_attr": "edge_attrs", "bracket_labels": "labels"}


class Data(NamedTuple):
    samples: list[Any]
    labels: list[Any]
    """Numbers for regression, and otherwise text."""
    noun: str
    for_fit: dict[str, Any]
    """What else the estimator's ``fit`` takes."""
    stored: Stored = Stored((), None)
    graphs: Sequence[Any] = ()
    """For each tree, the graph that it was made from, or ``None``."""

    def take_dataset(self) -> NeuroTreeDataset:
        """The trees as one data set. The list is emptied, or they would be in memory twice."""
        dataset = NeuroTreeDataset(self.samples)
        self.samples.clear()
        return dataset


def converter_options(args: Namespace) -> dict[str, Any]:
    """The options of ``read_folder`` that the command line holds."""
    names = given(args, [*_AS_GIVEN, *_RENAMED])
    options = {_RENAMED.get(name, name): getattr(args, name) for name in names}
    return options | {name[3:]: False for name in given(args, ["no_names", "no_attributes"])}


def read_training_data(args: Namespace, keep_graphs: bool = False) -> Data:
    numeric = bool(args.regression)
    if args.label is None:
        data = _trees(args, numeric, None, keep_graphs)
    else:
        omissions = Omissions(tell, "row")
        table, stored = read_stored_table(
            args.data,
            args.label,
            header=not args.no_header,
            numeric=numeric,
            ignore=args.ignore or (),
            text=args.text or (),
            encoding=args.encoding,
            omissions=omissions,
        )
        omissions.summarize(len(table.rows), stacklevel=1)
        data = Data(table.rows, table.labels, "row", {"layout": table.layout}, stored)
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
        data = _trees(args, numeric, estimator.converter_, keep_graphs=False)
    _announce(args, data, numeric)
    return data


def read_new_samples(args: Namespace, estimator: Any) -> Iterator[tuple[str, Any]]:
    """The name and the input of each sample at PATH."""
    if not takes_tables(estimator):
        yield from read_programs(
            *args.paths,
            encoding=args.encoding,
            report=tell,
            language=args.language,
            formats=args.format,
            converter=estimator.converter_,
        )
        return
    tables = [_table_for(args, estimator, path, None) for path in args.paths]
    for path, table in zip(args.paths, tables, strict=True):
        yield from zip((f"{path}:{line}" for line in table.lines), table.rows, strict=True)


def _trees(args: Namespace, numeric: bool, converter: Any, keep_graphs: bool) -> Data:
    options = converter_options(args)
    reader = Reader(args.encoding, tell, args.language, args.format, converter, options)
    trees, labels, graphs, stored, noun = reader.labelled(args.data, numeric, keep_graphs)
    reader.omissions.summarize(len(trees), stacklevel=1)
    labels = labels if numeric else list(map(label_text, labels))
    return Data(trees, labels, noun, {}, stored, graphs)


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
