"""From the samples that were found to their neurotrees."""

import io
import json
import tokenize
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tann_pyg.convert.graphs.attribute_names import Names, graph_names
from tann_pyg.convert.json import from_json
from tann_pyg.convert.text import as_text
from tann_pyg.data import NeuroTree
from tann_pyg.data.tree import describe_converter
from tann_pyg.io.files import read_text
from tann_pyg.io.folders.formats import KINDS, options_for
from tann_pyg.io.graphs.node_link import read_node_link
from tann_pyg.io.omissions import Entry, Omissions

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


class Converters:
    """Gives each entry to its format's converter, with the options that this one takes.

    Without ``needs_target`` a JSON document may lack the key ``target``, as a new one does.
    """

    def __init__(
        self, formats: Iterable[str], options: Mapping[str, Any], encoding: str, needs_target: bool
    ) -> None:
        self._needs_target = needs_target
        self._options = {name: options_for(KINDS[name].function, options) for name in formats}
        self._encoding = encoding
        self.unused = set(options).difference(*self._options.values())
        self.names: list[Names] = []
        """The attributes of each graph so far."""

    def attempt(self, entry: Entry, omissions: Omissions) -> list[Sample | None]:
        """The entry's samples, with ``None`` for each that has to be left out.

        A graph that the options do not suit is an error, since leaving out, say, those with a
        cycle would bias the data.
        """
        source = entry.source
        try:
            if isinstance(source, str) or source.is_file():  # a named pipe would wait for ever
                return self._convert(entry, omissions)
            listed = "" if entry.place == entry.name else f" (listed at {entry.place})"
            omissions.leave_out(f"{entry.name}: there is no such file{listed}")
        except SyntaxError as error:
            omissions.leave_out(describe(entry, error))
        except OSError as error:
            omissions.leave_out(f"{entry.name}: {error.strerror}")
        except ValueError as error:
            if str(error).startswith(entry.name):
                raise
            raise ValueError(f"{entry.name}: {error}") from None
        return [None]

    def _convert(self, entry: Entry, omissions: Omissions) -> list[Sample | None]:
        name, format = entry.name, str(entry.format)
        kind, options = KINDS[format], self._options[format]
        content: Any = self._content(entry)
        if kind.noun == "graph":
            from tann_pyg.io.graphs.read import read_graph  # networkx is slow to import

            is_json = format == "node-link"
            graph = read_node_link(content, name) if is_json else read_graph(content, format, name)
            self.names.append(graph_names(graph))
            return [Sample(name, kind.function(graph, **options), graph)]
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
                omissions.leave_out(describe(entry, each))
            else:
                samples[number] = Sample(f"{name}:{each[0]}" if len(found) > 1 else name, each[1])
        return samples

    def _content(self, entry: Entry) -> str | bytes:
        """The text, if an encoding was given for it. Where a table lists programs, documents or
        graphs, the encoding is the table's alone."""
        if isinstance(entry.source, str):
            return entry.source
        is_meant = entry.format in SEVERAL or entry.place == entry.name
        is_default = self._encoding.lower() in ("utf-8", "utf8", "utf-8-sig")
        if is_default or not is_meant:
            return entry.source.read_bytes()
        return read_text(entry.source, self._encoding)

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
            elif self._needs_target:
                raise
        if target is not None:  # so that a saved model has the key left out of new documents too
            tree.converter = recording(tree, KINDS["json"].converter, target=target)
        return tree


def recording(tree: NeuroTree, name: str, **options: Any) -> str:
    """A ``converter`` of this name, with the tree's options and more."""
    return describe_converter(name, **json.loads(tree.converter)["options"] | options)


def describe(entry: Entry, error: SyntaxError) -> str:
    line = ": line {} of its source" if isinstance(entry.source, str) else ":{}"
    return f"{entry.name}{line.format(error.lineno) if error.lineno else ''}: {error.msg}"


def root_label(tree: NeuroTree) -> Any:
    """The label that ``from_brackets(labels="target")`` took off the root, if it had one."""
    values, nodes = tree.targets("label")
    if not len(nodes) or nodes[0]:
        return None
    if values.is_floating_point():
        return float(str(values.numpy()[0]))  # 0.1, not 0.10000000149
    return tree.strings.get(int(values[0])) or int(values[0])
