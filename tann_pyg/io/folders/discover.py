"""Which samples a path holds, and where their labels are."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tann_pyg.io.files import JSON_LINES, TABLES, extension, is_program, walk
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


class Listing(NamedTuple):
    entries: list[Entry]
    """Those that can be used, in an order that never varies."""
    size: int
    """How many records, rows or files are stored, which the entries' positions count."""
    is_treebank: bool = False
    """Whether the one entry is a file of trees whose roots hold the labels."""


@dataclass
class Search:
    """What to look for."""

    labelled: bool
    encoding: str
    language: str | None
    """Of records that name none."""
    formats: Collection[str] | None
    """``None`` leaves the choice to ``_choose_formats``."""
    omissions: Omissions

    def find(self, path: Path) -> Listing:
        if path.is_dir():
            return self._folder(path)
        format = format_of(path, self.encoding, is_named=True)
        [entry] = self._with_graphs([Entry(str(path), path, None, str(path), format)])
        may_be_sample = not self.labelled and self._wants(entry.format)
        if extension(path) in JSON_LINES and (not may_be_sample or self._holds_records(entry)):
            return self.records(path)
        if extension(path) in TABLES and (rows := table_entries(path, self.encoding)):
            return self._listed(rows, path, [])
        if self.labelled and entry.format != "brackets":
            raise ValueError(f"{path} holds no labelled programs, trees or graphs. {LAYOUTS}")
        found = replace(self, labelled=False)._usable([entry], [], self.formats)
        return found._replace(is_treebank=self.labelled and bool(found.entries))

    def records(self, path: Path) -> Listing:
        language, known = self.language, self.formats
        if language is None and known is not None and "python" not in known:
            language = next(iter(known)) if len(known) == 1 else ""
        records = list(jsonl_entries(path, self.encoding, self.labelled, language, self.omissions))
        if not records:
            if self.labelled:
                raise ValueError(f"{path} is empty.")
            self.omissions.leave_out(f"{path}: it is empty")  # other paths may hold samples
        return self._usable(records, [], self.formats)

    def _wants(self, format: str | None) -> bool:
        return format in (self.formats or KINDS)

    def _with_graphs(self, entries: list[Entry]) -> list[Entry]:
        """The JSON samples are node-link graphs if all of them are, or if no document is wanted."""
        files = {e for e in entries if e.format == "json" and (e.label or not self.labelled)}
        if not self._wants("node-link"):
            return entries
        if self._wants("json"):
            verdicts = {is_node_link(entry.source, self.encoding) for entry in files} - {None}
            if verdicts == {True, False}:
                self.omissions.report(
                    "Reading the JSON files as documents, since only some are node-link graphs. "
                    f"To read the graphs, set {spelled('formats')} to node-link."
                )
            files = files if verdicts == {True} else set()
        return [e._replace(format="node-link") if e in files else e for e in entries]

    def _holds_records(self, entry: Entry) -> bool:
        """Whether a file is JSON Lines, and not one document or graph."""
        if not self.labelled and self.formats == {entry.format} == {"json"}:
            return False
        needs_label = self.labelled or "json" in (self.formats or ())
        return holds_records(entry.source, self.encoding, needs_label)

    def _folder(self, folder: Path) -> Listing:
        found, top = [], []
        for file in walk(folder, self.omissions):
            above = file.parts[len(folder.parts) : -1]
            is_installed = "node_modules" in above and not is_program(file.name)
            format = None if is_installed else format_of(file, self.encoding)
            label = above[0] if above and self.labelled else None
            found.append(Entry(str(file), file, label, str(file), format))
            top += found[-1:] if not above and file.is_file() else []
        python = {entry.label for entry in found if entry.format == "python"}
        tables = {
            entry: rows
            for entry in top
            if self.labelled
            and extension(entry.source) in TABLES
            and (rows := table_entries(entry.source, self.encoding, len(python - {None}) > 1))
        }
        if tables:
            table = _only(list(tables), "tables of labels")
            return self._listed(tables[table], table.source, found)

        found = self._with_graphs(found)
        placed = [entry for entry in found if entry.label is not None or not self.labelled]
        if not (python and self._wants("python")) and (single := self._single_file(top, placed)):
            for entry in found:
                if entry.name != single.name:
                    self.omissions.pass_over(entry.source)
            return self.find(single.source)
        formats = self.formats or _choose_formats(folder, placed, self.omissions)
        samples = [entry for entry in placed if entry.format in formats]
        others = [entry for entry in found if entry.label is None and self.labelled]
        others += [entry for entry in placed if entry.format not in formats]
        return self._usable(samples, others, formats or None)

    def _single_file(self, top: list[Entry], placed: list[Entry]) -> Entry | None:
        """The file of many samples, if that is what the folder is for."""
        has_samples = any(self._wants(entry.format) for entry in placed)
        candidates = [entry for entry in top if extension(entry.source) in JSON_LINES]
        if records := list(filter(self._holds_records, candidates)) if has_samples else candidates:
            return _only(records, "JSON files")
        treebanks = [entry for entry in top if entry.format == "brackets"]
        return _only(treebanks, "files of trees") if treebanks and not has_samples else None

    def _listed(self, rows: list[Entry], table: Path, files: list[Entry]) -> Listing:
        """What a table lists is meant as a sample, whatever its format."""
        listed = {str(table), *(row.name for row in rows)}
        files = [entry for entry in files if entry.name not in listed]
        known = set(map(os.path.realpath, listed if files else ()))
        unlisted = [
            entry._replace(label=None, place=f"{entry.name} (not in {table.name})")
            for entry in files
            if os.path.realpath(entry.name) not in known
        ]
        rows = [r._replace(format=format_of(r.source, self.encoding, is_named=True)) for r in rows]
        rows = self._with_graphs(rows)
        usual = formats_for({"from_python", *(KINDS[r.format].converter for r in rows if r.format)})
        return self._usable(rows, unlisted, usual if self.formats is None else self.formats)

    def _usable(
        self, stored: list[Entry], others: list[Entry], formats: Collection[str] | None
    ) -> Listing:
        """The entries that have one of the ``formats`` and, if they need one, a label."""
        entries, omissions = [], self.omissions
        for position, entry in enumerate(stored + others):
            is_wanted = entry.format in (KINDS if formats is None else formats)
            if entry.is_repeat:
                continue
            if not is_wanted and isinstance(entry.source, Path):
                omissions.pass_over(entry.source)
            elif not is_wanted:
                omissions.leave_out(f"{entry.place}: {entry.format} is not among the formats read")
            elif self.labelled and _lacks_label(entry):
                omissions.leave_out(f"{entry.place}: it has no label")
            else:
                entries.append(entry._replace(position=position))
        return Listing(entries, len(stored))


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


def _only(entries: list[Entry], kind: str) -> Entry:
    if len(entries) > 1:
        names = ", ".join(entry.source.name for entry in entries[:8]) + ", ..." * (len(entries) > 8)
        raise ValueError(
            f"{entries[0].source.parent} holds several {kind}: {names}. Give the path of the one "
            "to use in place of the folder; or, if each is one sample, put them into a folder "
            "for each label."
        )
    return entries[0]


def _lacks_label(entry: Entry) -> bool:
    """A cell or a record may say ``NA``, but a folder of that name is a class."""
    text = "" if entry.label is None else str(entry.label).strip()
    return not text or (not entry.is_in_folder and is_gap(text, numeric=False))
