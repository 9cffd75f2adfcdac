"""A graph in node-link JSON, as networkx and D3 write it."""

import json
from pathlib import Path
from typing import Any

from tann_pyg.io.files import read_text


def is_node_link(file: Path, encoding: str) -> bool:
    """Whether the file is an object with a list of ``nodes``, and one of edges between them."""
    try:
        text = read_text(file, encoding) if file.is_file() else ""
        return '"nodes"' in text and _edges_key(json.loads(text)) is not None
    except (OSError, ValueError, RecursionError):
        return False  # which the converter of documents will report


def read_node_link(content: str | bytes, filename: str) -> Any:
    """The networkx graph. The document's other keys become attributes of the graph."""
    import networkx as nx  # which is slow to import

    data = json.loads(content)
    key, place = _edges_key(data), (filename, None, None, None)
    try:
        graph = nx.node_link_graph(data | {"graph": dict(data.get("graph") or {})}, edges=key)
    except (TypeError, ValueError) as error:
        raise SyntaxError(f"this is not valid node-link JSON ({error})", place) from None
    if len(graph) != len(data["nodes"]):
        raise SyntaxError("each node needs an 'id' of its own, and each edge two of these", place)
    for name in data.keys() - {"directed", "multigraph", "graph", "nodes", key}:
        graph.graph[name] = data[name]
    for *_, values in graph.edges(data=True):
        values.pop("id", None)
    return graph


def _edges_key(data: Any) -> str | None:
    def lists(key: str, *needed: str) -> bool:
        return isinstance(data.get(key), list) and all(
            isinstance(item, dict) and item.keys() >= {*needed} for item in data[key]
        )

    if not isinstance(data, dict) or not lists("nodes") or not data["nodes"]:
        return None
    return next((key for key in ("edges", "links") if lists(key, "source", "target")), None)
