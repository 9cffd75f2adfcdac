"""From the command's arguments to samples: neurotrees, or a table's rows."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sklearn.base import is_regressor

from tann_pyg.cli.arguments import CHOICE, flag, given
from tann_pyg.cli.models import takes_tables
from tann_pyg.cli.output import tell
from tann_pyg.data import NeuroTreeDataset
from tann_pyg.io import Table, read_table_for
from tann_pyg.io.folders.convert import Sample
from tann_pyg.io.folders.formats import FLAGS
from tann_pyg.io.folders.reader import Reader
from tann_pyg.io.labels import label_text
from tann_pyg.io.omissions import Stored
from tann_pyg.io.tables.numbers import parse_numeral
from tann_pyg.io.tables.read import read_stored_table
from tann_pyg.utils.text import count

_MANY_CLASSES = 20


class LabelledData(NamedTuple):
    samples: list[Any]
    labels: list[Any]
    """Numbers for regression, and otherwise text."""
    noun: str
    for_fit: dict[str, Any]
    """What else the estimator's ``fit`` takes."""
    stored: Stored = Stored((), None)
    graphs: Sequence[Any] = ()
    """For each tree, the graph that it was made from, or ``None``."""

    def samples_for(self, estimator: Any) -> Any:
        """The rows, or the trees moved into a data set, so that they are not in memory twice."""
        if takes_tables(estimator):
            return self.samples
        dataset = NeuroTreeDataset(self.samples)
        self.samples.clear()
        return dataset


def converter_options(args: Namespace) -> dict[str, Any]:
    """The options of ``read_folder`` that the command line holds."""
    values = {flag(name): getattr(args, name) for name in given(args, vars(args))}
    return {
        option: False if spelled.startswith("--no-") else values[spelled]
        for option, spelled in FLAGS.items()
        if spelled in values
    }


def read_training_data(args: Namespace, keep_graphs: bool = False) -> LabelledData:
    numeric = bool(args.regression)
    if args.label is None:
        data = _trees(args, numeric, None, keep_graphs)
    else:
        table, stored = read_stored_table(
            args.data,
            args.label,
            header=not args.no_header,
            numeric=numeric,
            ignore=args.ignore or (),
            text=args.text or (),
            keep=args.keep or (),
            encoding=args.encoding,
            report=tell,
        )
        data = LabelledData(table.rows, table.labels, "row", {"layout": table.layout}, stored)
    _announce(args, data, numeric)
    if not numeric:
        _check_classes(args.data, data)
    return data


def read_test_data(args: Namespace, estimator: Any) -> LabelledData:
    """DATA, read as the saved estimator's training data was."""
    numeric = is_regressor(estimator)
    if takes_tables(estimator):
        label = args.label or (estimator.layout_ and estimator.layout_.label)
        if label is None:
            raise ValueError(f"{args.model} does not record its label's column. Pass --label.")
        table = _table_for(args, estimator, args.data, label)
        data = LabelledData(table.rows, table.labels, "row", {})
    else:
        data = _trees(args, numeric, estimator, keep_graphs=False)
    _announce(args, data, numeric)
    return data


def read_new_samples(args: Namespace, paths: Sequence[str], estimator: Any) -> Iterator[Sample]:
    """The samples at these paths, as the estimator, if there is one, takes them."""
    if not takes_tables(estimator):
        yield from _reader(args, estimator).unlabelled(paths)
        return
    tables = [_table_for(args, estimator, path, None) for path in paths]
    for path, table in zip(paths, tables, strict=True):
        yield from map(Sample, (f"{path}:{line}" for line in table.lines), table.rows)


def choose_sample(args: Namespace, samples: Iterator[Sample]) -> Sample:
    """The one that ``--nth`` or ``--line`` asks for, or else the only one."""
    if not given(args, CHOICE):
        first, *more = islice(samples, 2)
        if more:
            raise ValueError(
                f"A picture shows one sample, but there are several: {first.name}, "
                f"{more[0].name}, ... Choose one with --nth or --line."
            )
        return first
    for number, sample in enumerate(samples, 1):
        if number == args.nth or (args.line and sample.name.endswith(f":{args.line}")):
            return sample
    wanted = f"number {args.nth}" if args.nth else f"that starts on line {args.line}"
    raise ValueError(
        f"There is no sample {wanted} among the {number:,}, of which the last is {sample.name}."
    )


def _reader(args: Namespace, estimator: Any) -> Reader:
    converter = None if estimator is None else estimator.converter_
    return Reader(
        args.encoding, tell, args.language, args.format, converter, converter_options(args)
    )


def _trees(args: Namespace, numeric: bool, estimator: Any, keep_graphs: bool) -> LabelledData:
    reader = _reader(args, estimator)
    trees, labels, graphs, stored, noun = reader.labelled(args.data, numeric, keep_graphs)
    labels = labels if numeric else list(map(label_text, labels))
    return LabelledData(trees, labels, noun, {}, stored, graphs)


def _table_for(args: Namespace, estimator: Any, path: str, label: str | None) -> Table:
    return read_table_for(
        estimator,
        path,
        label,
        header=False if args.no_header else None,
        numeric=is_regressor(estimator),
        encoding=args.encoding,
        report=tell,
    )


def _announce(args: Namespace, data: LabelledData, numeric: bool) -> None:
    if not args.quiet:
        classes = "" if numeric else f" with {count(len(set(data.labels)), 'label')}"
        tell(f"Read {count(len(data.samples), data.noun)}{classes}.")


def _check_classes(path: str, data: LabelledData) -> None:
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
