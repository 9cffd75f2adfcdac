"""Which samples a path holds, and where their labels are."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tann_pyg.data.targets import is_missing
from tann_pyg.io.files import JSON_LINES, TABLES, extension, walk
from tann_pyg.io.folders.formats import KINDS, Kind, format_of, formats_for, spelled
from tann_pyg.io.folders.jsonl import holds_records, jsonl_entries
from tann_pyg.io.folders.label_table import table_entries
from tann_pyg.io.graphs.node_link import is_node_link
from tann_pyg.io.omissions import Entry, Omissions
from tann_pyg.io.tables.numbers import is_gap

LAYOUTS = (
    "Labelled data is a folder of <label>/<file>, a folder with a CSV or TSV table of 'path' and "
    "'label', a .jsonl file with 'source' and 'label', a file of bracketed trees, or a folder in "
    "TU format. For a table of text or numbers, name the column to predict with --label."
)


class Search(NamedTuple):
    """What to look for."""

    labelled: bool
    encoding: str
    language: str | None
    """Of records that name none."""
    formats: frozenset[str] | None
    """``None`` leaves the choice to ``_choose_formats``."""


class Listing(NamedTuple):
    entries: list[Entry]
    """Those that can be used, in an order that never varies."""
    size: int
    """How many records, rows or files are stored, which the entries' positions count."""
    is_treebank: bool = False
    """Whether the one entry is a file of trees whose roots hold the labels."""


def find_entries(path: Path, search: Search, omissions: Omissions) -> Listing:
    if path.is_dir():
        return _folder(path, search, omissions)
    format = format_of(path, search.encoding, is_named=True)
    entry = _typed(Entry(str(path), path, None, str(path), format), search)
    if extension(path) in JSON_LINES and not _is_sample(entry, search):
        return list_records(path, search, omissions)
    if extension(path) in TABLES and (rows := table_entries(path, search.encoding)) is not None:
        return _listed(rows, [], search, omissions)
    if not search.labelled:
        return _usable([entry], [], search, omissions)
    if entry.format != "brackets":
        raise ValueError(f"{path} holds no labelled programs, trees or graphs. {LAYOUTS}")
    found = _usable([entry], [], search._replace(labelled=False), omissions)
    return found._replace(is_treebank=bool(found.entries))


def list_records(path: Path, search: Search, omissions: Omissions) -> Listing:
    language, known = search.language, search.formats
    if language is None and known is not None and "python" not in known:
        language = next(iter(known)) if len(known) == 1 else ""
    records = list(jsonl_entries(path, search.encoding, search.labelled, language, omissions))
    if not records:
        if search.labelled:
            raise ValueError(f"{path} is empty.")
        omissions.leave_out(f"{path}: it is empty")  # other paths may hold samples
    return _usable(records, [], search, omissions)


def _typed(entry: Entry, search: Search) -> Entry:
    """Node-link JSON is a graph, unless the formats that were given lack it."""
    may_be_graph = entry.format == "json" and "node-link" in (search.formats or KINDS)
    is_graph = may_be_graph and is_node_link(Path(entry.name), search.encoding)
    return entry._replace(format="node-link") if is_graph else entry


def _is_sample(entry: Entry, search: Search) -> bool:
    """Whether a file that may be JSON Lines is one document or graph instead."""
    if search.labelled or entry.format not in (search.formats or KINDS):
        return False
    return search.formats == {"json"} or not _holds_records(Path(entry.name), search)


def _holds_records(path: Path, search: Search) -> bool:
    return holds_records(path, search.encoding, search.labelled or "json" in (search.formats or ()))


def _folder(folder: Path, search: Search, omissions: Omissions) -> Listing:
    files = {file: _file_entry(file, folder, search) for file in walk(folder, omissions)}
    found, depth = list(files.values()), len(folder.parts) + 1
    top = {file: files[file] for file in files if len(file.parts) == depth and file.is_file()}
    python = [entry for entry in found if entry.format == "python"]
    beside_python = len({entry.label for entry in python} - {None}) > 1
    tables = {
        file: rows
        for file in top
        if search.labelled
        and extension(file) in TABLES
        and (rows := table_entries(file, search.encoding, beside_python))
    }
    if tables:
        table = _only(list(tables), "tables of labels")
        listed = {str(table), *(row.name for row in tables[table])}
        found = [entry for entry in found if entry.name not in listed]
        known = set(map(os.path.realpath, listed if found else ()))
        unlisted = [
            entry._replace(label=None, place=f"{entry.name} (not in {table.name})")
            for entry in found
            if os.path.realpath(entry.name) not in known
        ]
        return _listed(tables[table], unlisted, search, omissions)

    placed = [entry for entry in found if entry.label is not None or not search.labelled]
    unplaced = [entry for entry in found if entry.label is None and search.labelled]
    is_python = python and "python" in (search.formats or KINDS)
    if not is_python and (single := _single_file(top, placed, search)):
        for entry in found:
            if entry.name != str(single):
                omissions.pass_over(Path(entry.name))
        return find_entries(single, search, omissions)
    formats = search.formats or _choose_formats(folder, placed, omissions)
    samples = [entry for entry in placed if entry.format in formats]
    others = unplaced + [entry for entry in placed if entry.format not in formats]
    return _usable(samples, others, search._replace(formats=formats or None), omissions)


def _choose_formats(folder: Path, entries: list[Entry], omissions: Omissions) -> frozenset[str]:
    """The samples are of the kind that occurs under the most labels, and of any other that all
    these labels have. JSON counts only if no other kind occurs under as many labels, or under two.
    """
    labels = defaultdict[Kind, list[object]](list)
    for entry in entries:
        if entry.format:
            labels[KINDS[entry.format]].append(entry.label)
    documents = labels.pop(KINDS["json"], [])
    main = max(labels.values(), key=lambda own: (len(set(own)), len(own)), default=[])
    chosen = {kind: own for kind, own in labels.items() if set(own) >= set(main)}
    if len(set(main)) < min(len(set(documents)), 2):
        chosen = {KINDS["json"]: documents}
    if not any(kind.noun == "program" for kind in chosen):  # beside which JSON holds settings
        labels[KINDS["json"]] = documents
    names = ", ".join(sorted({entry.format for entry in entries if entry.format}))
    advice = f"To choose the samples, set {spelled('formats')} to their formats, or to all."
    if 2 * sum(map(len, labels.values())) > 3 * sum(map(len, chosen.values())):
        raise ValueError(f"{folder} has many files of different kinds: {names}. {advice}")
    if len(chosen) > 1 and KINDS["python"] in chosen:  # which often has company that is no data
        omissions.report(f"Reading several kinds of files, among {names}. {advice}")
    return frozenset(formats_for([kind.converter for kind in chosen]))


def _file_entry(file: Path, folder: Path, search: Search) -> Entry:
    folders = file.parts[len(folder.parts) : -1]
    format = format_of(file, search.encoding)
    if format != "python" and "node_modules" in folders:
        format = None
    label = folders[0] if folders and search.labelled else None
    return _typed(Entry(str(file), file, label, str(file), format), search)


def _single_file(top: dict[Path, Entry], placed: list[Entry], search: Search) -> Path | None:
    """The file of many samples, if that is what the folder is for."""
    candidates = [file for file in top if extension(file) in JSON_LINES]
    if samples := [entry for entry in placed if entry.format in (search.formats or KINDS)]:
        candidates = [
            file
            for file in candidates
            if not _is_sample(top[file], search) and _holds_records(file, search)
        ]
    if candidates:
        return _only(candidates, "JSON files")
    treebanks = [file for file, entry in top.items() if entry.format == "brackets"]
    return _only(treebanks, "files of trees") if treebanks and not samples else None


def _listed(
    rows: list[Entry], unlisted: list[Entry], search: Search, omissions: Omissions
) -> Listing:
    """What a table lists is meant as a sample, whatever its format."""
    rows = [_typed(row, search) for row in rows]
    if search.formats is None:
        converters = [KINDS[row.format].converter for row in rows if row.format]
        search = search._replace(formats=frozenset(formats_for({*converters, "from_python"})))
    return _usable(rows, unlisted, search, omissions)


def _usable(
    stored: list[Entry], others: Iterable[Entry], search: Search, omissions: Omissions
) -> Listing:
    """The entries that have a wanted format and, if they need one, a label."""
    entries = []
    for position, entry in enumerate([*stored, *others]):
        if entry.is_repeat:
            continue
        if entry.format not in (KINDS if search.formats is None else search.formats):
            if isinstance(entry.source, Path):
                omissions.pass_over(entry.source)
            else:
                omissions.leave_out(f"{entry.place}: {entry.format} is not among the formats read")
        elif search.labelled and _is_missing(entry):
            omissions.leave_out(f"{entry.place}: it has no label")
        else:
            entries.append(entry._replace(position=position))
    return Listing(entries, len(stored))


def _only(files: list[Path], kind: str) -> Path:
    if len(files) > 1:
        raise ValueError(
            f"{files[0].parent} holds several {kind}: {', '.join(file.name for file in files[:8])}"
            f"{', ...' * (len(files) > 8)}. Give the path of the one to use in place of the "
            "folder; or, if each is one sample, put them into a folder for each label."
        )
    return files[0]


def _is_missing(entry: Entry) -> bool:
    """A cell or a record may say ``NA``, but a folder of that name is a class."""
    is_folder = isinstance(entry.source, Path) and entry.place == entry.name
    text = str(entry.label).strip()
    return is_missing(entry.label) or not text or (not is_folder and is_gap(text, numeric=False))
