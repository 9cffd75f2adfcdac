"""Programs, documents, trees and graphs on disk as neurotrees."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tann_pyg.data import NeuroTree
from tann_pyg.io.folders.reader import Reader
from tann_pyg.io.omissions import Report
from tann_pyg.utils.archive import FilePath


class Program(NamedTuple):
    name: str
    """The file's path; ``path:line`` for one of several samples, or ``folder:number`` in TU."""
    tree: NeuroTree


def read_folder(
    path: FilePath,
    *,
    numeric: bool = False,
    encoding: str = "utf-8",
    report: Report | None = None,
    language: str | None = None,
    formats: str | Iterable[str] | None = None,
    converter: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[list[NeuroTree], list[Any]]:
    """Read labelled samples, and return their trees and their labels.

    Args:
        path: A folder of ``<label>/<file>``; a folder with a CSV or TSV table of paths and
            labels, or that table; a JSON Lines file with ``source`` and ``label``; a file of
            bracketed trees whose roots' labels are the classes; or a folder in TU format.
        numeric: Give the labels as floats, for regression.
        encoding: That of the files, other than programs, documents and graphs that a table lists.
        report: Called with a line for each sample that is left out, such as one that does not
            parse, and then with the counts. By default these lines make one warning.
        language: That of the records in JSON Lines that name none. The default is Python.
        formats: The formats to read, such as ``["python", "java"]``, or ``"all"``. By default a
            folder's stray files, such as a ``package.json`` among programs, are passed over.
        converter: A fitted estimator's ``converter_``, to read as its training data was read.
        **options: For the converters that take them, such as ``names=False`` or ``height=3``.
            ``attributes=False`` leaves out the real attributes of a TU folder.

    Raises:
        ValueError: If a table, a record or a TU file is malformed, an option applies to nothing,
            or no sample can be read.
    """
    reader = Reader(encoding, report, language, formats, converter, options)
    return reader.labelled(path, numeric)[:2]


def read_jsonl(
    path: FilePath,
    *,
    numeric: bool = False,
    encoding: str = "utf-8",
    report: Report | None = None,
    language: str | None = None,
    formats: str | Iterable[str] | None = None,
    converter: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[list[NeuroTree], list[Any]]:
    """``read_folder`` for a JSON Lines file, whatever its extension."""
    reader = Reader(encoding, report, language, formats, converter, options)
    return reader.labelled(path, numeric, as_records=True)[:2]


def read_programs(
    *paths: FilePath,
    encoding: str = "utf-8",
    report: Report | None = None,
    language: str | None = None,
    formats: str | Iterable[str] | None = None,
    converter: Mapping[str, Any] | None = None,
    **options: Any,
) -> Iterator[Program]:
    """Convert the samples in files, folders and JSON Lines one at a time. They need no labels.

    The arguments are those of ``read_folder``.
    """
    reader = Reader(encoding, report, language, formats, converter, options)
    for name, tree, *_ in reader.unlabelled(paths):
        yield Program(name, tree)
