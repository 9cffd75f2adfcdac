"""Programs on disk as neurotrees."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tann_pyg.convert import from_python
from tann_pyg.data import NeuroTree
from tann_pyg.data.archive import FilePath
from tann_pyg.io.entries import Entry, Omissions, Report
from tann_pyg.io.files import CONVERTERS, existing, extension
from tann_pyg.io.jsonl import jsonl_entries
from tann_pyg.io.labels import as_classes, as_numbers
from tann_pyg.io.layouts import LAYOUTS, find_entries, usable


class Program(NamedTuple):
    name: str
    """The file's path; for JSON Lines, ``path:line``."""
    tree: NeuroTree


def read_folder(
    path: FilePath,
    *,
    numeric: bool = False,
    encoding: str = "utf-8",
    report: Report | None = None,
    **options: Any,
) -> tuple[list[NeuroTree], list[Any]]:
    """Read labelled programs, and return their trees and their labels.

    Args:
        path: A folder of ``<label>/<file>``; a folder with a CSV or TSV table of paths and
            labels, or that table; or a JSON Lines file with ``source`` and ``label``.
        numeric: Give the labels as floats, for regression.
        encoding: That of a table or of JSON Lines. A source file declares its own.
        report: Called with a line for each program that is left out, such as one that does not
            parse, and then with the counts. By default these lines make one warning.
        **options: For the converter, such as ``names=False``.

    Raises:
        ValueError: If a table or a record is malformed, or no program can be read.
    """
    omissions = Omissions(report)
    entries = find_entries(existing(path), True, encoding, omissions)
    return _read_labelled(path, entries, numeric, omissions, options)


def read_jsonl(
    path: FilePath,
    *,
    numeric: bool = False,
    encoding: str = "utf-8",
    report: Report | None = None,
    **options: Any,
) -> tuple[list[NeuroTree], list[Any]]:
    """``read_folder`` for a JSON Lines file, whatever its extension."""
    omissions = Omissions(report)
    entries = usable(jsonl_entries(existing(path), encoding, True), True, omissions)
    return _read_labelled(path, entries, numeric, omissions, options)


def read_programs(
    *paths: FilePath, encoding: str = "utf-8", report: Report | None = None, **options: Any
) -> Iterator[Program]:
    """Convert the programs in files, folders and JSON Lines one at a time. They need no labels.

    The arguments are those of ``read_folder``.
    """
    omissions = Omissions(report)
    entries = [
        entry
        for path in paths
        for entry in find_entries(existing(path), False, encoding, omissions)
    ]
    read = 0
    for entry in entries:
        if (tree := _convert(entry, omissions, options)) is not None:
            read += 1
            yield Program(entry.name, tree)
    if not read:
        raise ValueError(_nothing_read(paths[0] if len(paths) == 1 else "these paths", omissions))
    omissions.summarize(read, stacklevel=2)


def _read_labelled(
    path: FilePath,
    entries: list[Entry],
    numeric: bool,
    omissions: Omissions,
    options: dict[str, Any],
) -> tuple[list[NeuroTree], list[Any]]:
    trees, labels = [], []
    given = as_numbers(entries) if numeric else as_classes(entries, omissions)
    for entry, label in zip(entries, given, strict=True):
        if (tree := _convert(entry, omissions, options)) is not None:
            trees.append(tree)
            labels.append(label)
    if not trees:
        raise ValueError(_nothing_read(path, omissions) + ("" if entries else f" {LAYOUTS}"))
    omissions.summarize(len(trees), stacklevel=3)
    return trees, labels


def _convert(entry: Entry, omissions: Omissions, options: dict[str, Any]) -> NeuroTree | None:
    source = entry.source
    try:
        if isinstance(source, str):
            return from_python(source, filename=entry.name, **options)
        if source.is_file():  # reading a named pipe would wait for ever
            convert = CONVERTERS[extension(source)]
            return convert(source.read_bytes(), filename=entry.name, **options)
        listed = "" if entry.place == entry.name else f" (listed at {entry.place})"
        omissions.leave_out(f"{entry.name}: there is no such file{listed}")
    except SyntaxError as error:
        line = ": line {} of its source" if isinstance(source, str) else ":{}"
        where = line.format(error.lineno) if error.lineno else ""
        omissions.leave_out(f"{entry.name}{where}: {error.msg}")
    except OSError as error:
        omissions.leave_out(f"{entry.name}: {error.strerror}")
    return None


def _nothing_read(path: FilePath, omissions: Omissions) -> str:
    if omissions.causes:
        return (
            f"No program in {path} could be used: {len(omissions.causes):,} left out, the first "
            f"being {omissions.causes[0]}."
        )
    return f"Found no programs ({', '.join(CONVERTERS)}) in {path}."
