"""From the samples that were found to their neurotrees."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tann_pyg.convert.json import from_json
from tann_pyg.data import NeuroTree
from tann_pyg.data.tree import describe_converter
from tann_pyg.io.entries import Entry, Omissions
from tann_pyg.io.files import read_text
from tann_pyg.io.formats import KINDS, options_for, spelled
from tann_pyg.io.graphs import read_graph

SEVERAL = ("brackets", "newick")
"""The formats in which a file may hold several trees."""

Converted = tuple[str, NeuroTree, Any]
"""A sample's name, its tree, and the graph that the tree was made from, if any."""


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
        self._met: dict[str, set[Any]] = {}  # for each option, the attributes that it could name

    def attempt(self, entry: Entry, omissions: Omissions) -> list[Converted]:
        """The entry's trees, or none if it has to be left out."""
        source = entry.source
        try:
            if isinstance(source, str) or source.is_file():  # a named pipe would wait for ever
                return self.convert(entry)
            listed = "" if entry.place == entry.name else f" (listed at {entry.place})"
            omissions.leave_out(f"{entry.name}: there is no such file{listed}")
        except SyntaxError as error:
            omissions.leave_out(describe(entry, error))
        except OSError as error:
            omissions.leave_out(f"{entry.name}: {error.strerror}")
        return []

    def convert(self, entry: Entry) -> list[Converted]:
        """The entry's trees. A graph that the options do not suit is an error, since leaving
        out, say, those with a cycle would bias the data."""
        try:
            return list(self._convert(entry))
        except SyntaxError:
            raise
        except ValueError as error:
            if str(error).startswith(entry.name):
                raise
            raise ValueError(f"{entry.name}: {error}") from None

    def check_attributes(self, options: Mapping[str, Any]) -> None:
        """One graph may lack an attribute, but not all: a misspelt target would stay an input."""
        for option, met in self._met.items():
            if (given := options.get(option)) is None:
                continue
            for name in [given] if isinstance(given, str | int) else given:
                if name not in met:
                    owner = {"target": "graph or node"}.get(option, option[:4])
                    raise ValueError(
                        f"{spelled(option)} names {name!r}, but no {owner} has that attribute. "
                        f"They have {sorted(met, key=str)!r:.200}."
                    )

    def _note_attributes(self, graph: Any) -> None:
        nodes = {key for _, values in graph.nodes(data=True) for key in values}
        edges = {key for *_, values in graph.edges(data=True) for key in values}
        found = {"node_attrs": nodes, "edge_attrs": edges, "target": {*nodes, *graph.graph}}
        for option, names in found.items():
            self._met.setdefault(option, set()).update(names)

    def _convert(self, entry: Entry) -> Iterator[Converted]:
        name, format = entry.name, str(entry.format)
        kind, options = KINDS[format], self._options[format]
        content: Any = entry.source
        if isinstance(content, Path):
            is_text = format in SEVERAL and self._encoding != "utf-8"
            content = read_text(content, self._encoding) if is_text else content.read_bytes()
        if kind.noun == "graph":
            graph = read_graph(content.encode() if type(content) is str else content, format, name)
            self._note_attributes(graph)
            yield name, kind.function(graph, **options), graph
        elif format in SEVERAL:
            trees = list(kind.function(content, filename=name, **options))
            if not trees or (len(trees) > 1 and isinstance(entry.source, str)):
                raise SyntaxError(f"it holds {len(trees) or 'no'} trees")
            yield from ((f"{name}:{at}" if len(trees) > 1 else name, t, None) for at, t in trees)
        elif format == "json":
            yield name, self._document(content, name, **options), None
        else:
            language = [format] * (format != "python")
            yield name, kind.function(content, *language, filename=name, **options), None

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
