"""GraphML and GEXF as networkx graphs.

networkx's own readers drop nested nodes and some defaults, take a drawing's coordinates for data,
and refuse namespaces, types and values that Gephi, igraph and yEd write.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring

import networkx as nx

from tann_pyg.convert.graphs.to_networkx import new_graph

Values = dict[str, Any]
Edge = tuple[str, str, bool, Values]
"""Its source, its target, whether it is directed, and its attributes."""

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TYPES: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("int", "integer", "long", "short", "byte", "biginteger"), int),
    **dict.fromkeys(("float", "double", "bigdecimal"), float),
    "boolean": lambda text: _BOOLEANS[text.strip().lower()],
}
_LIST_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|([^\s,;|[\]][^,;|[\]]*)""")
_GEPHI_DRAWING = {"x", "y", "size", "r", "g", "b"}


class _Key(NamedTuple):
    """An attribute as the file declares it."""

    name: str
    type: str
    owner: str
    default: str | None

    def read(self, text: str) -> Any:
        """The value, which is ``None`` for an empty number."""
        if self.type.startswith("list"):
            item = self._replace(type=self.type.removeprefix("list"))
            return [item.read("".join(found).strip()) for found in _LIST_ITEM.findall(text)]
        if self.type not in _TYPES:
            return text
        try:
            return _TYPES[self.type](text) if text.strip() else None
        except (KeyError, ValueError):
            raise ValueError(f"{self.name!r} holds {text!r:.40}, which is no {self.type}") from None


def read_graphml(content: bytes | str) -> list[nx.Graph]:
    """Each graph at the top of the file."""
    root = _parse(content)
    if root.find(".//hyperedge") is not None:
        raise ValueError("it has hyperedges")
    keys, declared = {}, root.findall("key")
    plain = {key.attrib["id"] for key in declared if key.get("attr.name") == key.attrib["id"]}
    drawing = {*_GEPHI_DRAWING, "z"} if plain >= _GEPHI_DRAWING else set()
    for key in declared:
        name, kind = key.get("attr.name", key.attrib["id"]), key.get("attr.type", "string")
        is_data = not (
            key.get("yfiles.type") or name in drawing or key.find("default/*") is not None
        )
        found = _Key(name, kind, key.get("for", "all"), key.findtext("default"))
        keys[key.attrib["id"]] = found if is_data else None

    def values(element: Element) -> Values:
        found = _defaults(keys.values(), element.tag)
        for data in element.findall("data"):
            key = keys[data.attrib["key"]]
            if len(data):  # a drawing, of which only the caption is data
                if (label := data.findtext(f".//{element.tag.title()}Label", "")).strip():
                    found["label"] = label
            elif key and (value := key.read(data.text or "")) is not None:
                found[key.name] = value
        return found

    def build(top: Element) -> nx.Graph:
        edges: list[Edge] = []
        for graph in top.iter("graph"):
            usual = str(graph.get("edgedefault", top.get("edgedefault")) == "directed")
            for edge in graph.findall("edge"):
                directed = _TYPES["boolean"](edge.get("directed", usual))
                edges.append((edge.attrib["source"], edge.attrib["target"], directed, values(edge)))
        nodes = [(node.attrib["id"], values(node)) for node in top.iter("node")]
        inside = _nested(top, "graph", "node", "id")
        return _graph(nodes, edges, inside, top.get("edgedefault") == "directed", values(top))

    return list(map(build, root.findall("graph")))


def read_gexf(content: bytes | str) -> list[nx.Graph]:
    """Each graph of the file."""
    root = _parse(content)
    meta = {part.tag: part.text for part in root.findall("meta/*")}
    return [_gexf_graph(top, meta | top.attrib) for top in root.findall("graph")]


def _gexf_graph(top: Element, own: Values) -> nx.Graph:
    keys = {("edge", "weight"): _Key("weight", "double", "edge", None)}
    for group in top.findall("attributes"):
        for key in group.findall("attribute"):
            owner, name = group.attrib["class"], key.get("title", key.attrib["id"])
            found = _Key(name, key.get("type", "string").lower(), owner, key.findtext("default"))
            keys[owner, key.attrib["id"]] = found
    with_default = [key for key in keys.values() if key.default is not None]
    time = _Key("time", top.get("timeformat", "double"), "all", None)
    built_in: dict[str, Callable[[str], Any]] = {"label": str, "kind": str, "weight": float}
    built_in |= {"start": time.read, "end": time.read}

    def span(element: Element) -> list[Any]:
        return [time.read(element.attrib[end]) for end in ("start", "end") if end in element.attrib]

    def values(element: Element) -> Values:
        found, timed = _defaults(with_default, element.tag), dict[str, Any]()
        for part in (part for group in element for part in group):
            if part.tag in ("spell", "slice"):
                timed.setdefault(f"{part.tag}s", []).append(span(part))
            elif part.tag == "attvalue":
                key = keys[element.tag, part.get("for") or part.attrib["id"]]
                if (value := key.read(part.get("value", ""))) is None:
                    continue
                if "start" in part.attrib or "end" in part.attrib:
                    timed.setdefault(key.name, []).append((value, *span(part)))
                else:
                    found[key.name] = value
        found.pop("networkx_key", None)
        found |= {name: built_in[name](text) for name, text in element.items() if name in built_in}
        return found | timed

    usual = top.get("defaultedgetype", "undirected")
    edges: list[Edge] = []
    for edge in top.iter("edge"):
        kind, data = edge.get("type", usual), values(edge)
        if kind not in ("directed", "undirected", "mutual"):  # networkx's attribute of that name
            data["type"], kind = kind, usual
        edges.append((edge.attrib["source"], edge.attrib["target"], kind == "directed", data))
    nodes = [(node.attrib["id"], values(node)) for node in top.iter("node")]
    inside = _nested(top, "nodes", "node", "id")
    inside += [(parent, node) for node, parent in _nested(top, "parents", "parent", "for")]
    inside += [(node.get("pid", ""), node.attrib["id"]) for node in top.iterfind(".//node[@pid]")]
    return _graph(nodes, edges, inside, usual == "directed", own)


def add_containment(graph: nx.Graph, inside: Iterable[tuple[Any, Any]]) -> nx.Graph:
    """An edge from each group to each member that no edge joins it to.

    A graph that has no other edges becomes directed.
    """
    if pairs := [(group, member) for group, member in inside if group in graph]:
        graph = graph if graph.number_of_edges() else graph.to_directed()
        for group, member in pairs:
            if not (graph.has_edge(group, member) or graph.has_edge(member, group)):
                graph.add_edge(group, member, contains=True)
    return graph


def _parse(content: bytes | str) -> Element:
    """Without namespaces, of which programs write many."""
    root = fromstring(content)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _defaults(keys: Iterable[_Key | None], owner: str) -> Values:
    own = (key for key in keys if key and key.owner in (owner, "all"))
    return {key.name: key.read(key.default) for key in own if key.default is not None}


def _nested(top: Element, group: str, tag: str, name: str) -> list[tuple[str, str]]:
    """Each node's id, with what the elements two levels below it name."""
    return [
        (node.attrib["id"], each.attrib[name])
        for node in top.iter("node")
        for inner in node.findall(group)
        for each in inner.findall(tag)
    ]


def _graph(
    nodes: list[tuple[str, Values]],
    edges: list[Edge],
    inside: list[tuple[str, str]],
    by_default: bool,
    own: Mapping[str, Any],
) -> nx.Graph:
    """Directed if any edge is. Its other edges then run both ways."""
    is_directed = any(edge[2] for edge in edges) if edges else by_default
    links = [(source, target, values) for source, target, _, values in edges]
    if is_directed:
        links += [(b, a, values) for a, b, directed, values in edges if not directed and a != b]
    distinct = {link[:2] if is_directed else frozenset(link[:2]) for link in links}
    graph = new_graph(is_directed, len(distinct) < len(links))
    graph.graph.update(own)
    graph.add_nodes_from(nodes)
    graph.add_edges_from(links)
    return add_containment(graph, inside)
