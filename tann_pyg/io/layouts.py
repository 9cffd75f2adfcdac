"""Which programs a path holds, and where their labels are."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tann_pyg.io.entries import Entry, Omissions
from tann_pyg.io.files import CONVERTERS, JSON_LINES, TABLES, extension, walk
from tann_pyg.io.jsonl import jsonl_entries
from tann_pyg.io.table import table_entries

LAYOUTS = (
    "Labelled data is a folder of <label>/<file>, a folder with a CSV or TSV table of 'path' and "
    "'label', or a .jsonl file with 'source' and 'label'. For a table of text or numbers, name "
    "the column to predict with --label."
)


def find_entries(path: Path, labelled: bool, encoding: str, omissions: Omissions) -> list[Entry]:
    """The programs at ``path`` that there is a converter for, in an order that never varies."""
    return usable(_any_entries(path, labelled, encoding, omissions), labelled, omissions)


def usable(found: Iterable[Entry], labelled: bool, omissions: Omissions) -> list[Entry]:
    """The entries that are programs and, if they need one, have a label."""
    entries = []
    for entry in found:
        if isinstance(entry.source, Path) and extension(entry.source) not in CONVERTERS:
            omissions.pass_over(entry.source)
        elif labelled and _is_missing(entry.label):
            omissions.leave_out(f"{entry.place}: it has no label")
        else:
            entries.append(entry)
    return entries


def _any_entries(
    path: Path, labelled: bool, encoding: str, omissions: Omissions
) -> Iterable[Entry]:
    if path.is_dir():
        return _folder_entries(path, labelled, encoding, omissions)
    if extension(path) in JSON_LINES:
        return jsonl_entries(path, encoding, labelled)
    if extension(path) in TABLES and (listed := table_entries(path, encoding)) is not None:
        return listed
    if labelled:
        raise ValueError(f"{path} holds no labelled programs. {LAYOUTS}")
    return [Entry(str(path), path, None, str(path))]


def _folder_entries(
    folder: Path, labelled: bool, encoding: str, omissions: Omissions
) -> Iterator[Entry]:
    files = walk(folder, omissions)
    top = [file for file in files if file.parent == folder and file.is_file()]
    tables = {
        file: listed
        for file in top
        if labelled and extension(file) in TABLES and (listed := table_entries(file, encoding))
    }
    if tables:
        table = _only(list(tables), "tables of labels")
        yield from tables[table]
        known = {os.path.realpath(table), *(os.path.realpath(row.name) for row in tables[table])}
        for file in files:
            if os.path.realpath(file) not in known:
                yield Entry(str(file), file, None, f"{file} (not in {table.name})")
        return

    records = [file for file in top if extension(file) in JSON_LINES]
    if records and not any(extension(file) in CONVERTERS for file in files):
        files.remove(_only(records, "JSON files"))
        yield from jsonl_entries(records[0], encoding, labelled)
    for file in files:
        *folders, _ = file.relative_to(folder).parts
        yield Entry(str(file), file, folders[0] if folders and labelled else None, str(file))


def _only(files: list[Path], kind: str) -> Path:
    if len(files) > 1:
        raise ValueError(
            f"{files[0].parent} holds several {kind}: {', '.join(file.name for file in files)}. "
            "Give the path of the one to use in place of the folder."
        )
    return files[0]


def _is_missing(label: object) -> bool:
    return label is None or label != label or not str(label).strip()  # NaN differs from itself
