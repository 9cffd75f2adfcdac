"""Reads any layout and format, for the public readers and for the command."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tann_pyg.convert.graphs.attribute_names import check_names
from tann_pyg.data import NeuroTree
from tann_pyg.io.files import existing
from tann_pyg.io.folders import formats as known
from tann_pyg.io.folders.convert import SEVERAL, Converters, Sample, root_label
from tann_pyg.io.folders.discover import LAYOUTS, Listing, Search
from tann_pyg.io.folders.formats import FORMATS, TU, noun_for, spelled
from tann_pyg.io.graphs.tu import TUFolder, find_tu
from tann_pyg.io.labels import as_classes, as_numbers
from tann_pyg.io.omissions import Entry, Omissions, Report, Stored
from tann_pyg.utils.archive import FilePath

_Read = tuple[list[Sample], list[Any], Stored]


class Labelled(NamedTuple):
    trees: list[NeuroTree]
    labels: list[Any]
    graphs: list[Any]
    """For each tree, the PyG or networkx graph that it was made from, or ``None``."""
    stored: Stored
    noun: str


class Reader:
    """One reading of data. The arguments are those of ``read_folder``."""

    def __init__(
        self,
        encoding: str,
        report: Report | None,
        language: str | None,
        formats: str | Iterable[str] | None,
        converter: Mapping[str, Any] | None,
        options: Mapping[str, Any],
    ) -> None:
        self.omissions = Omissions(report)
        self._given = set(options) | ({"language"} if language else set())
        self._given |= set() if formats is None else {"formats"}
        self._fitted = converter and converter["name"].split("+")
        if self._fitted and formats is None:
            formats = known.formats_for(self._fitted)
        self._options = {**(converter["options"] if converter else {}), **options}
        language = None if language is None else known.checked_format(language)
        chosen = known.checked_formats(formats)
        self._search = Search(True, encoding, language, chosen, self.omissions)
        self._converters = Converters(self._options, encoding, bool(converter), self.omissions)

    def labelled(
        self, path: FilePath, numeric: bool, keep_graphs: bool = False, as_records: bool = False
    ) -> Labelled:
        found = self._search.records(existing(path)) if as_records else self._find(path, True)
        self._check_options([found])
        if isinstance(found, TUFolder):
            labels = found.labels(numeric)
            samples = list(self._converters.samples(found))
            stored = Stored(range(len(labels)), len(labels))
        elif found.is_treebank:
            samples, labels, stored = self._treebank(found.entries[0], numeric)
        else:
            samples, labels, stored = self._files(path, found, numeric, keep_graphs)
        graphs = [sample.graph if keep_graphs else None for sample in samples]
        self.omissions.summarize(len(samples))
        return Labelled([s.input for s in samples], labels, graphs, stored, self.omissions.noun)

    def unlabelled(self, paths: Sequence[FilePath]) -> Iterator[Sample]:
        found, read = [self._find(path, labelled=False) for path in paths], 0
        self._check_options(found)
        for each in found:
            for sample in self._converters.samples(each):
                read += 1
                yield sample
        if not read:
            raise ValueError(self._nothing_read(paths[0] if len(paths) == 1 else "these paths"))
        self.omissions.summarize(read)

    def _find(self, path: FilePath, labelled: bool) -> Listing | TUFolder:
        folder = find_tu(existing(path), self._search.encoding)
        if folder is None and self._fitted == [TU]:
            raise ValueError(f"The model was fitted on a TU folder, but {path} is none.")
        if folder and self._fitted and TU not in self._fitted:
            names = " and ".join(self._fitted)
            raise ValueError(f"{path} is a TU folder, but the model was fitted on {names}'s trees.")
        return folder or replace(self._search, labelled=labelled).find(existing(path))

    def _check_options(self, found: Sequence[Listing | TUFolder]) -> None:
        """Each option that the user gave must apply to some of the data."""
        entries = [entry for each in found if isinstance(each, Listing) for entry in each.entries]
        folders = [each for each in found if isinstance(each, TUFolder)]
        formats = sorted({str(entry.format) for entry in entries})
        used = {name for each in formats for name in self._converters.options(each)}
        used |= {"formats"} if entries or not folders else set()
        used |= {"language"} if any(isinstance(entry.source, str) for entry in entries) else set()
        used |= {"columns", *self._converters.tu_options()} if folders else set()
        used |= {"attributes"} if any(map(TUFolder.has_attributes, folders)) else set()
        if (unused := self._given - used) and (kinds := formats + ["TU format"] * bool(folders)):
            lacking = ", with no real attributes" * bool(folders and "attributes" in unused)
            raise ValueError(
                f"{spelled(min(unused))} applies to nothing here: the data is in "
                f"{', '.join(kinds)}{lacking}."
            )
        self.omissions.noun = "graph" if folders and not entries else noun_for(formats)

    def _files(self, path: FilePath, found: Listing, numeric: bool, keep_graphs: bool) -> _Read:
        samples, labels, positions = [], [], []
        extra, is_exact = 0, True  # the trees of a file count one by one
        for entry, label in zip(found.entries, self._labels(found.entries, numeric), strict=True):
            own = self._converters.attempt(entry)
            for position, sample in enumerate(own, entry.position + extra):
                if sample:
                    samples.append(sample if keep_graphs else Sample(sample.name, sample.input))
                    labels.append(label)
                    positions.append(position)
            extra += len(own) - 1
            is_exact &= own != [None] or entry.format not in SEVERAL
        is_guess = self._search.language is None and any(
            isinstance(entry.source, str) and entry.format == "python" for entry in found.entries
        )
        hint = " If they are not Python, pass --language (language= in Python)." * is_guess
        if not samples:
            raise ValueError(self._nothing_read(path) + (hint if found.entries else f" {LAYOUTS}"))
        if not self._fitted and self._converters.attribute_names is not None:
            check_names(self._options, self._converters.attribute_names, spell=spelled)
        if hint and len(samples) < len(self.omissions.causes):
            self.omissions.report(hint.strip())
        size = found.size + extra if is_exact or not extra else None
        return samples, labels, Stored(positions, size)

    def _treebank(self, file: Entry, numeric: bool) -> _Read:
        if self._options.setdefault("labels", "target") != "target":
            raise ValueError(
                f"The classes of {file.name} are its roots' labels, so its labels cannot be input "
                "as well. For that, put the trees into a folder for each class."
            )
        found, samples, entries = self._converters.attempt(file), [], []
        for position, sample in enumerate(found):
            if sample and (label := root_label(sample.input)) is not None:
                entries.append(Entry(sample.name, "", label, sample.name, position=position))
                samples.append(sample)
            elif sample:
                self.omissions.leave_out(f"{sample.name}: its root has no label")
        if not samples:
            raise ValueError(self._nothing_read(file.name))
        stored = Stored([entry.position for entry in entries], len(found))
        return samples, self._labels(entries, numeric), stored

    def _labels(self, entries: list[Entry], numeric: bool) -> list[Any]:
        found = [entry.label for entry in entries], [entry.place for entry in entries]
        merge = not any(entry.is_in_folder for entry in entries[:1])
        return as_numbers(*found) if numeric else as_classes(*found, self.omissions.report, merge)

    def _nothing_read(self, path: FilePath) -> str:
        if causes := self.omissions.causes:
            return (
                f"No {self.omissions.noun} in {path} could be used: {len(causes):,} left out, the "
                f"first being {causes[0].removesuffix('.')}."
            )
        if (wanted := self._search.formats) is None:
            return f"Found no programs (.py, .c, .java, ...), documents, trees or graphs in {path}."
        suffixes = ", ".join(suffix for suffix, name in FORMATS.items() if name in wanted)
        return f"Found no {noun_for(wanted)}s ({suffixes or '.json'}) in {path}."
