"""Reads any layout and format, for the public readers and for the command."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tann_pyg.convert.graphs.attribute_names import check_names
from tann_pyg.data import NeuroTree
from tann_pyg.io.files import existing
from tann_pyg.io.folders.convert import (
    SEVERAL,
    Converters,
    Sample,
    recording,
    root_label,
)
from tann_pyg.io.folders.discover import LAYOUTS, Listing, Search, find_entries, list_records
from tann_pyg.io.folders.formats import (
    FORMATS,
    TU,
    checked_format,
    checked_formats,
    formats_for,
    noun_for,
    options_for,
    spelled,
)
from tann_pyg.io.graphs.tu import TUFolder, find_tu
from tann_pyg.io.labels import as_classes, as_numbers
from tann_pyg.io.omissions import Entry, Omissions, Report, Stored
from tann_pyg.transforms.to_neuro_tree import ToNeuroTree
from tann_pyg.utils.archive import FilePath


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
        self._options, self._fitted = dict(options), None
        self._formats_given = formats is not None
        if converter is not None:
            self._fitted = converter["name"].split("+")
            self._options = converter["options"] | self._options
            formats = formats_for(self._fitted) if formats is None else formats
        language = None if language is None else checked_format(language)
        self._search = Search(True, encoding, language, checked_formats(formats))

    def labelled(
        self, path: FilePath, numeric: bool, keep_graphs: bool = False, as_records: bool = False
    ) -> Labelled:
        found = (
            list_records(existing(path), self._search, self.omissions)
            if as_records
            else self._find(path, labelled=True)
        )
        if isinstance(found, TUFolder):
            data = self._labelled_tu(found, numeric, keep_graphs)
        elif found.is_treebank:
            data = self._treebank(found, numeric)
        else:
            data = self._labelled_files(path, found, numeric, keep_graphs)
        self.omissions.summarize(len(data.trees), stacklevel=3)
        return data

    def unlabelled(self, paths: Sequence[FilePath]) -> Iterator[Sample]:
        found = [self._find(path, labelled=False) for path in paths]
        converters = self._converters(found)
        read = 0
        for each in found:
            samples: Iterable[Sample | None] = (
                self._convert_tu(each)
                if isinstance(each, TUFolder)
                else (s for e in each.entries for s in converters.attempt(e, self.omissions))
            )
            for sample in filter(None, samples):
                read += 1
                yield sample
        if not read:
            raise ValueError(self._nothing_read(paths[0] if len(paths) == 1 else "these paths"))
        self.omissions.summarize(read, stacklevel=3)

    def _find(self, path: FilePath, labelled: bool) -> Listing | TUFolder:
        place = existing(path)
        if (folder := find_tu(place, self._search.encoding)) is None:
            if self._fitted == [TU]:
                raise ValueError(f"The model was fitted on a TU folder, but {path} is none.")
            return find_entries(place, self._search._replace(labelled=labelled), self.omissions)
        if self._fitted is not None and TU not in self._fitted:
            raise ValueError(
                f"{path} is a TU folder, but the model was fitted on trees from "
                f"{' and '.join(self._fitted)}."
            )
        return folder

    def _converters(self, found: Sequence[Listing | TUFolder]) -> Converters:
        """Also checks that each option applies to some of the data."""
        entries = [entry for each in found if isinstance(each, Listing) for entry in each.entries]
        folders = [each for each in found if isinstance(each, TUFolder)]
        formats = sorted({str(entry.format) for entry in entries})
        converters = Converters(formats, self._options, self._search.encoding, self._fitted is None)
        unused = self._given & (converters.unused | {"language"})
        if any(isinstance(entry.source, str) for entry in entries):
            unused -= {"language"}
        if folders:
            unused -= {"columns", *self._for_graphs()}
            unused -= {"attributes"} if any(map(TUFolder.has_attributes, folders)) else set()
            unused |= {"formats"} if self._formats_given and not entries else set()
        if unused and (kinds := formats + ["TU format"] * bool(folders)):
            lacking = ", with no real attributes" * bool(folders and "attributes" in unused)
            raise ValueError(
                f"{spelled(min(unused))} applies to nothing here: the data is in "
                f"{', '.join(kinds)}{lacking}."
            )
        self.omissions.noun = "graph" if folders and not entries else noun_for(formats)
        return converters

    def _for_graphs(self) -> dict[str, Any]:
        """A TU graph's attributes have no names that a user could choose among."""
        named = self._given & {"node_attrs", "edge_attrs"}
        options = options_for(ToNeuroTree, self._options)
        return {name: v for name, v in options.items() if name not in named or v is None}

    def _labelled_files(
        self, path: FilePath, found: Listing, numeric: bool, keep_graphs: bool
    ) -> Labelled:
        converters = self._converters([found])
        trees, labels, graphs, positions = [], [], [], list[int]()
        extra, is_exact = 0, True  # the trees of a file count one by one
        for entry, label in zip(found.entries, self._labels(found.entries, numeric), strict=True):
            samples = converters.attempt(entry, self.omissions)
            for position, sample in enumerate(samples, entry.position + extra):
                if sample:
                    trees.append(sample.input)
                    labels.append(label)
                    graphs.append(sample.graph if keep_graphs else None)
                    positions.append(position)
            extra += len(samples) - 1
            is_exact &= samples != [None] or entry.format not in SEVERAL
        if not trees:
            hint = "" if found.entries else f" {LAYOUTS}"
            raise ValueError(self._nothing_read(path) + hint + self._language_hint(found))
        if self._fitted is None and converters.names:
            check_names(self._options, set().union(*converters.names), spell=spelled)
        if len(trees) < len(self.omissions.causes) and (hint := self._language_hint(found)):
            self.omissions.report(hint.strip())
        stored = Stored(positions, found.size + extra if is_exact or not extra else None)
        return Labelled(trees, labels, graphs, stored, self.omissions.noun)

    def _treebank(self, found: Listing, numeric: bool) -> Labelled:
        [file] = found.entries
        if self._options.setdefault("labels", "target") != "target":
            raise ValueError(
                f"The classes of {file.name} are its roots' labels, so its labels cannot be input "
                "as well. For that, put the trees into a folder for each class."
            )
        samples = self._converters([found]).attempt(file, self.omissions)
        entries, trees = [], []
        for position, sample in enumerate(samples):
            if sample and (label := root_label(sample.input)) is not None:
                entries.append(Entry(sample.name, "", label, sample.name, position=position))
                trees.append(sample.input)
            elif sample:
                self.omissions.leave_out(f"{sample.name}: its root has no label")
        if not entries:
            raise ValueError(self._nothing_read(file.name))
        stored = Stored([entry.position for entry in entries], len(samples))
        return Labelled(trees, self._labels(entries, numeric), [None] * len(trees), stored, "tree")

    def _labelled_tu(self, folder: TUFolder, numeric: bool, keep_graphs: bool) -> Labelled:
        self._converters([folder])
        labels = (
            (folder.targets() or list(map(float, folder.labels()))) if numeric else folder.labels()
        )
        _, trees, graphs, _ = map(list, zip(*self._convert_tu(folder), strict=True))
        stored = Stored(range(len(trees)), len(trees))
        return Labelled(
            trees, labels, graphs if keep_graphs else [None] * len(trees), stored, "graph"
        )

    def _convert_tu(self, folder: TUFolder) -> Iterator[Sample]:
        """The trees record what their columns stand for, so that a model refuses other ones."""
        transform, report = ToNeuroTree(**self._for_graphs()), self.omissions.report
        attributes, columns = self._options.get("attributes", True), self._options.get("columns")
        graphs, columns = folder.graphs(attributes, columns, report)
        if self._fitted is None and not self._options.get("direction"):
            folder.point_out_direction(graphs, report)
        record = ""
        for name, graph in zip(folder.names(), graphs, strict=True):
            try:
                tree = transform(graph)
            except ValueError as error:
                raise ValueError(f"{name} (the graph of this number): {error}") from None
            record = record or recording(tree, TU, columns=columns)
            tree.converter = record
            yield Sample(name, tree, graph)

    def _labels(self, entries: list[Entry], numeric: bool) -> list[Any]:
        return as_numbers(entries) if numeric else as_classes(entries, self.omissions)

    def _language_hint(self, found: Listing) -> str:
        is_default = self._search.language is None and any(
            isinstance(entry.source, str) and entry.format == "python" for entry in found.entries
        )
        return " If they are not Python, pass --language (language= in Python)." * is_default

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
