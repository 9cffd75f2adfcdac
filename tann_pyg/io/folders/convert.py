"""From the samples that were found to their neurotrees."""

import io
import json
import tokenize
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tann_pyg.convert.graphs.attribute_names import Names, graph_names
from tann_pyg.convert.json import from_json
from tann_pyg.convert.tensors import revised
from tann_pyg.convert.text import as_text
from tann_pyg.data import NeuroTree
from tann_pyg.data.tree import describe_converter
from tann_pyg.io.files import read_text
from tann_pyg.io.folders.discover import Listing
from tann_pyg.io.folders.formats import KINDS, TU, options_for
from tann_pyg.io.graphs.tu import TUFolder
from tann_pyg.io.omissions import Entry, Omissions
from tann_pyg.transforms.to_neuro_tree import ToNeuroTree

SEVERAL = ("brackets", "newick")
"""The formats in which a file may hold several trees."""


class Sample(NamedTuple):
    name: str
    input: Any
    """A tree, or a table's row."""
    graph: Any = None
    """The PyG or networkx graph that the tree was made from."""
    program: Entry | None = None

    def lines(self) -> list[str]:
        """A program's source, cut into the lines that its tree counts."""
        if self.program is None:
            return []
        source: Any = self.program.source
        if isinstance(source, Path):
            source = source.read_bytes()
            if self.program.format == "python":
                # The parser lets a stray byte pass in a comment.
                first = io.BytesIO(source.decode(errors="replace").encode()).readline
                source = source.decode(tokenize.detect_encoding(first)[0], "backslashreplace")
        return as_text(source, self.name, lenient=True).split("\n")


@dataclass
class Converters:
    """Gives each entry to its format's converter, with the options that this one takes."""

    given: Mapping[str, Any]
    encoding: str
    is_fitted: bool
    """Whether the options are a model's. A new document may lack the key ``target``."""
    omissions: Omissions
    attribute_names: Names | None = None
    """Of all graph files so far."""

    def options(self, format: str) -> dict[str, Any]:
        return options_for(KINDS[format].function, self.given)

    def tu_options(self) -> dict[str, Any]:
        """A TU graph's attributes have no names that a user could choose among."""
        options = options_for(ToNeuroTree, self.given)
        return {name: v for name, v in options.items() if not name.endswith("_attrs") or v is None}

    def samples(self, found: Listing | TUFolder) -> Iterator[Sample]:
        if isinstance(found, TUFolder):
            return self._tu_samples(found)
        return (sample for entry in found.entries for sample in self.attempt(entry) if sample)

    def attempt(self, entry: Entry) -> list[Sample | None]:
        """The entry's samples, with ``None`` for each that has to be left out.

        A graph that the options do not suit is an error, since leaving out, say, those with a
        cycle would bias the data.
        """
        try:
            if isinstance(entry.source, str) or entry.source.is_file():  # a pipe would never end
                return self._convert(entry)
            listed = "" if entry.place == entry.name else f" (listed at {entry.place})"
            self.omissions.leave_out(f"{entry.name}: there is no such file{listed}")
        except SyntaxError as error:
            self._leave_out(entry, error)
        except OSError as error:
            self.omissions.leave_out(f"{entry.name}: {error.strerror}")
        except ValueError as error:
            if str(error).startswith(entry.name):
                raise
            raise ValueError(f"{entry.name}: {error}") from None
        return [None]

    def _leave_out(self, entry: Entry, error: SyntaxError) -> None:
        line = ": line {} of its source" if isinstance(entry.source, str) else ":{}"
        place = line.format(error.lineno) if error.lineno else ""
        self.omissions.leave_out(f"{entry.name}{place}: {error.msg}")

    def _convert(self, entry: Entry) -> list[Sample | None]:
        name, format, content = entry.name, str(entry.format), entry.source
        kind, options = KINDS[format], self.options(format)
        if isinstance(content, Path):
            # Where a table lists programs, documents or graphs, the encoding is the table's alone.
            is_meant = format in SEVERAL or entry.is_in_folder
            is_other = is_meant and self.encoding.lower() not in ("utf-8", "utf8", "utf-8-sig")
            content = read_text(content, self.encoding) if is_other else content.read_bytes()
        if kind.noun == "graph":
            from tann_pyg.io.graphs.read import is_revised, read_graph  # slow to import

            graph = read_graph(content, format, name)
            self.attribute_names = graph_names(graph).union(self.attribute_names or ())
            tree = kind.function(graph, **options)
            tree.converter = revised(tree.converter) if is_revised(content) else tree.converter
            return [Sample(name, tree, graph)]
        if format == "json":
            return [Sample(name, self._document(content, name, **options))]
        if format not in SEVERAL:
            language = [format] * (format != "python")
            tree = kind.function(content, *language, filename=name, **options)
            program = entry._replace(source=content) if type(content) is str else entry
            return [Sample(name, tree, program=program)]
        found: list[Any] = []
        for each in kind.function(content, filename=name, on_error=found.append, **options):
            found.append(each)
        if not found or (len(found) > 1 and isinstance(entry.source, str)):
            raise SyntaxError(f"it holds {len(found) or 'no'} trees")
        samples: list[Sample | None] = [None] * len(found)
        for number, each in enumerate(found):
            if isinstance(each, SyntaxError):
                self._leave_out(entry, each)
            else:
                samples[number] = Sample(f"{name}:{each[0]}" if len(found) > 1 else name, each[1])
        return samples

    def _tu_samples(self, folder: TUFolder) -> Iterator[Sample]:
        """The trees record what their columns stand for, so that a model refuses other ones."""
        transform, report = ToNeuroTree(**self.tu_options()), self.omissions.report
        attributes, columns = self.given.get("attributes", True), self.given.get("columns")
        graphs, columns = folder.graphs(attributes, columns, report)
        if not self.is_fitted and not self.given.get("direction"):
            folder.point_out_direction(graphs, report)
        record = ""
        for number, graph in enumerate(graphs, 1):
            name = f"{folder.path}:{number}"
            try:
                tree = transform(graph)
            except ValueError as error:
                raise ValueError(f"{name} (the graph of this number): {error}") from None
            record = tree.converter = record or _recording(tree, TU, columns=columns)
            yield Sample(name, tree, graph)

    def _document(self, text: Any, name: str, target: Any = None, **options: Any) -> NeuroTree:
        try:
            tree = from_json(text, filename=name, target=target, **options)
        except SyntaxError:
            if target is None:
                raise
            tree = from_json(text, filename=name, **options)  # raises if the text is at fault
            if (
                isinstance(document := json.loads(text, parse_int=float), dict)
                and target in document
            ):
                del document[target]  # it can be no y, but the label comes from elsewhere
                tree = from_json(document, filename=name, **options)
            elif not self.is_fitted:
                raise
        if target is not None:  # so that a saved model has the key left out of new documents too
            tree.converter = _recording(tree, KINDS["json"].converter, target=target)
        return tree


def _recording(tree: NeuroTree, name: str, **options: Any) -> str:
    """A ``converter`` of this name, with the tree's options and more."""
    return describe_converter(name, **json.loads(tree.converter)["options"] | options)


def root_label(tree: NeuroTree) -> Any:
    """The label that ``from_brackets(labels="target")`` took off the root, if it had one."""
    values, nodes = tree.targets("label")
    if not len(nodes) or nodes[0]:
        return None
    if values.is_floating_point():
        return float(str(values.numpy()[0]))  # 0.1, not 0.10000000149
    return tree.strings.get(int(values[0])) or int(values[0])
