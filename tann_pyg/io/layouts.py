"""Which samples a path holds, and where their labels are."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tann_pyg.data.wording import count
from tann_pyg.io.entries import Entry, Omissions
from tann_pyg.io.files import JSON_LINES, TABLES, extension, walk
from tann_pyg.io.formats import KINDS, format_of, formats_for
from tann_pyg.io.jsonl import holds_records, jsonl_entries
from tann_pyg.io.strays import choose_formats
from tann_pyg.io.table import table_entries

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
    """``None`` leaves the choice to ``choose_formats``."""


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
    if extension(path) in JSON_LINES and not _is_document(path, search):
        return list_records(path, search, omissions)
    if extension(path) in TABLES and (rows := table_entries(path, search.encoding)) is not None:
        return _listed(rows, [], search, omissions)
    entry = Entry(str(path), path, None, str(path), format_of(path, search.encoding, True))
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


def _is_document(path: Path, search: Search) -> bool:
    """Whether a file that the user has named is one JSON sample, and not JSON Lines."""
    if search.labelled or extension(path) != ".json" or "json" not in (search.formats or KINDS):
        return False
    return search.formats == {"json"} or not _holds_records(path, search)


def _holds_records(path: Path, search: Search) -> bool:
    return holds_records(path, search.encoding, search.labelled or "json" in (search.formats or ()))


def _folder(folder: Path, search: Search, omissions: Omissions) -> Listing:
    found = [_file_entry(file, folder, search) for file in walk(folder, omissions)]
    top = {
        file: entry
        for entry in found
        if (file := Path(entry.name)).parent == folder and file.is_file()
    }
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
    formats = choose_formats(placed) if search.formats is None else search.formats
    samples = [entry for entry in placed if entry.format in formats]
    wants_python = python and "python" in (search.formats or KINDS)
    if not wants_python and (single := _single_file(top, samples, search)):
        for entry in found:
            if entry.name != str(single):
                omissions.pass_over(Path(entry.name))
        return find_entries(single, search, omissions)

    others = [entry for entry in found if entry.label is None and search.labelled]
    others += [entry for entry in placed if entry.format not in formats]
    if search.formats is None:
        _point_out_mix(samples, omissions)
        strays = sum(entry.format is not None for entry in placed) - len(samples)
        if strays > 1 and 10 * strays > len(samples):
            omissions.report(
                f"{count(strays, 'file')} of other formats are taken for strays. To read them "
                "too, pass --format all (formats='all' in Python)."
            )
        formats = formats or choose_formats(others)
    return _usable(samples, others, search._replace(formats=formats), omissions)


def _file_entry(file: Path, folder: Path, search: Search) -> Entry:
    *folders, _ = file.relative_to(folder).parts
    format = format_of(file, search.encoding)
    if format != "python" and "node_modules" in folders:
        format = None
    label = folders[0] if folders and search.labelled else None
    return Entry(str(file), file, label, str(file), format)


def _single_file(top: dict[Path, Entry], samples: list[Entry], search: Search) -> Path | None:
    """The file of many samples, if that is what the folder is for."""
    candidates = [file for file in top if extension(file) in JSON_LINES]
    if samples:
        candidates = [
            file
            for file in candidates
            if not _is_document(file, search) and _holds_records(file, search)
        ]
    if candidates:
        return _only(candidates, "JSON files")
    treebanks = [file for file, entry in top.items() if entry.format == "brackets"]
    return _only(treebanks, "files of trees") if treebanks and not samples else None


def _listed(
    rows: list[Entry], unlisted: list[Entry], search: Search, omissions: Omissions
) -> Listing:
    """What a table lists is meant as a sample, whatever its format."""
    if search.formats is None:
        _point_out_mix(rows, omissions)
        converters = [KINDS[row.format].converter for row in rows if row.format]
        search = search._replace(formats=frozenset(formats_for({*converters, "from_python"})))
    return _usable(rows, unlisted, search, omissions)


def _point_out_mix(entries: Sequence[Entry], omissions: Omissions) -> None:
    """Python programs often have company that nobody meant as data."""
    formats = [entry.format for entry in entries if entry.format]
    if (others := len(formats) - formats.count("python")) and "python" in formats:
        omissions.report(
            f"Beside the Python programs, reading {count(others, 'file')} in "
            f"{', '.join(sorted(set(formats) - {'python'}))}. To choose, pass --format python or "
            "--format all (formats= in Python)."
        )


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
        elif search.labelled and _is_missing(entry.label):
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


def _is_missing(label: object) -> bool:
    return label is None or label != label or not str(label).strip()  # NaN differs from itself
