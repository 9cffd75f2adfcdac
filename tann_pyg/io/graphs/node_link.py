"""A graph in node-link JSON, as networkx and D3 write it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tann_pyg.io.files import read_text


def is_node_link(file: Path, encoding: str) -> bool | None:
    """Whether the file is a graph whose attributes are no objects; ``None`` if it is unreadable."""
    try:
        text = read_text(file, encoding) if file.is_file() else ""
        data = json.loads(text) if '"nodes"' in text or not text.strip() else None
    except (OSError, ValueError, RecursionError):
        return None  # which its converter will report
    items = data["nodes"] + data[key] if data and (key := _edges_key(data)) else []
    return bool(items) and not any(type(value) is dict for item in items for value in item.values())


def read_node_link(content: str | bytes) -> list[Any]:
    """The one networkx graph. The document's other keys become attributes of the graph."""
    import networkx as nx  # which is slow to import

    data = json.loads(content)
    if (key := _edges_key(data)) is None:
        raise ValueError("each node needs an 'id' of its own, and each edge two of these")
    graph = nx.node_link_graph(data | {"graph": dict(data.get("graph") or {})}, edges=key)
    for name in data.keys() - {"directed", "multigraph", "graph", "nodes", key}:
        graph.graph[name] = data[name]
    return [graph]


def _edges_key(data: Any) -> str | None:
    """The key of a list of edges that all join ``nodes`` of the document."""
    for key in ("edges", "links"):
        with suppress(AttributeError, KeyError, TypeError):
            ids = {repr(node.get("id", number)) for number, node in enumerate(data["nodes"])}
            ends = {repr(edge[end]) for edge in data[key] for end in ("source", "target")}
            if len(ids) == len(data["nodes"]) > 0 and type(data[key]) is list and ends <= ids:
                return key
    return None
