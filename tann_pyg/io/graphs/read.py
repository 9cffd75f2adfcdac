"""A GraphML, GML, GEXF or node-link file as a networkx graph. None of these can run code."""

import re
from typing import Any

import networkx as nx

from tann_pyg.io.graphs.node_link import read_node_link
from tann_pyg.io.graphs.xml import add_containment, read_gexf, read_graphml

_DRAWING = ("graphics", "LabelGraphics", "edgeAnchor", "isGroup")
# A string or a comment, which stays; or a value that igraph writes and networkx misreads.
_GML_VALUE = re.compile(
    r'"[^"]*"|#.*|(?<![\w.])(?P<whole>\d+)(?=[eE][-+]?\d)'
    r"|\b(?P<word>NaN|Inf)\b|(?P<top>\bgraph\s*\[)"
)
_GML_RARE = re.compile(r"[eE][-+]?\d|NaN|Inf")
# Lists, nodes within nodes, Gephi's colours, defaults for all, and whole numbers with an exponent.
_REVISED = re.compile(
    rb'type="list|pid="|<parents|isGroup|</graph>\s*</node|</nodes>\s*</node|attr\.name="r"'
    rb'|for="all"| -?\d+e[-+]\d'
)
_DIGITS = re.compile(r"-?\d+")


def read_graph(content: bytes | str, format: str, filename: str) -> nx.Graph:
    """The file's graph, without what only says how it was numbered or drawn.

    A node that contains others has an edge to each.

    Raises:
        SyntaxError: If the file is malformed.
    """
    readers = {"graphml": read_graphml, "gexf": read_gexf, "gml": _read_gml}
    try:
        graphs = readers.get(format, read_node_link)(content)
    except MemoryError:
        raise
    except Exception as error:  # networkx lets many kinds through, from KeyError to TypeError
        line = getattr(error, "position", [None])[0]
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        message = f"this is not valid {format} ({cause})"
        raise SyntaxError(message, (filename, line, None, None)) from None
    if len(graphs) != 1:
        message = f"it holds {len(graphs)} graphs, but a file must hold one"
        raise SyntaxError(message, (filename, None, None, None))
    [graph] = graphs
    for *_, values in graph.edges(data=True):
        values.pop("id", None)
    if format in ("gml", "gexf") and _labels_are_names(graph, format):
        for values in graph.nodes.values():
            del values["label"]
    return graph


def is_revised(content: bytes | str) -> bool:
    """Whether version 0.3 may have read another graph from this file."""
    return bool(_REVISED.search(content if isinstance(content, bytes) else content.encode()))


def _read_gml(content: bytes | str) -> list[nx.Graph]:
    text = content if isinstance(content, str) else content.decode("utf-8-sig")

    def parse(header: str) -> nx.Graph:
        def mended(found: re.Match[str]) -> str:
            if found["word"]:
                return found[0].upper()
            return found[0] + {"whole": ".0", "top": header}.get(str(found.lastgroup), "")

        is_plain = not (header or _GML_RARE.search(text))
        return nx.parse_gml(text if is_plain else _GML_VALUE.sub(mended, text), label=None)

    try:
        graph = parse("")
    except nx.NetworkXError as error:
        if "is duplicated" not in str(error):
            raise
        graph = parse(" multigraph 1 ")  # which only networkx asks of a file with parallel edges
    groups = {key for key, flag in graph.nodes(data="isGroup") if flag}
    for *_, values in (*graph.nodes(data=True), *graph.edges(data=True)):
        for name in _DRAWING:
            values.pop(name, None)
    nodes = graph.nodes(data=True)  # yEd gives each member of a group the group's id
    inside = [(own.pop("gid"), key) for key, own in nodes if groups and own.get("gid") in groups]
    return [add_containment(graph, inside)]


def _labels_are_names(graph: nx.Graph, format: str) -> bool:
    """networkx writes each node's key as its label. Labels such as ``C`` and ``O`` are data.

    GEXF keeps the key beside it. In GML the key is lost, but a numbering shows as texts that differ
    in their digits alone.
    """
    labels: dict[Any, Any] = dict(graph.nodes(data="label"))
    if None in labels.values() or len(set(map(str, labels.values()))) < len(labels):
        return False
    if all(str(label) == str(key) for key, label in labels.items()):
        return True
    if format != "gml" or not all(isinstance(label, str) for label in labels.values()):
        return False
    stems = {_DIGITS.sub("0", label) for label in labels.values()}
    return len(stems) == 1 and "0" in stems.pop()
