"""A GraphML, GML or GEXF file as a networkx graph. None of these formats can run code."""

import io
import re
from typing import Any

import networkx as nx
from networkx.readwrite.graphml import GraphMLReader

_DRAWING = ("viz", "graphics", "LabelGraphics")
_DIGITS = re.compile(r"-?\d+")


def read_graph(content: bytes, format: str, filename: str) -> nx.Graph:
    """The file's graph, without what only says how it was numbered or drawn.

    Raises:
        SyntaxError: If the file is malformed.
    """
    try:
        graphs = _parse(content, format)
    except MemoryError:
        raise
    except Exception as error:  # networkx lets many kinds through, from KeyError to TypeError
        line = getattr(error, "position", [None])[0]
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        message = f"this is not valid {format.upper().replace('GRAPH', 'Graph')} ({cause})"
        raise SyntaxError(message, (filename, line, None, None)) from None
    if len(graphs) > 1:
        message = f"it holds {len(graphs)} graphs, but each needs a file of its own"
        raise SyntaxError(message, (filename, None, None, None))
    [graph] = graphs
    nodes = [values for _, values in graph.nodes(data=True)]
    edges = [values for *_, values in graph.edges(data=True)]
    for owner, rows in (("node", nodes), ("edge", edges)):
        defaults = graph.graph.pop(f"{owner}_default", None)
        for values in rows:
            values.update((defaults if isinstance(defaults, dict) else {}) | values)
            for name in (*_DRAWING, *["id"] * (owner == "edge")):
                values.pop(name, None)
    if format != "graphml" and _labels_are_names(graph, format):
        for values in nodes:
            del values["label"]
    return graph


def _parse(content: bytes, format: str) -> list[nx.Graph]:
    if format == "gml":
        return [nx.parse_gml(content.decode("utf-8-sig"), label=None)]
    if format == "gexf":
        return [nx.read_gexf(io.BytesIO(content))]
    # read_graphml would drop all graphs but the first, but only it copes without a namespace.
    return list(GraphMLReader()(string=content)) or [nx.read_graphml(io.BytesIO(content))]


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
