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


def read_node_link(content: str | bytes) -> list[Any]:
    """The one networkx graph. The document's other keys become attributes of the graph."""
    import networkx as nx  # which is slow to import

    data = json.loads(content)
    key = _edges_key(data)
    graph = nx.node_link_graph(data | {"graph": dict(data.get("graph") or {})}, edges=key)
    if len(graph) != len(data["nodes"]):
        raise ValueError("each node needs an 'id' of its own, and each edge two of these")
    for name in data.keys() - {"directed", "multigraph", "graph", "nodes", key}:
        graph.graph[name] = data[name]
    return [graph]


def _edges_key(data: Any) -> str | None:
    def lists(key: str, *needed: str) -> bool:
        return isinstance(data.get(key), list) and all(
            isinstance(item, dict) and item.keys() >= {*needed} for item in data[key]
        )

    if not isinstance(data, dict) or not lists("nodes") or not data["nodes"]:
        return None
    return next((key for key in ("edges", "links") if lists(key, "source", "target")), None)
