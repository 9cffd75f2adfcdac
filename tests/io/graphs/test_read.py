import math

import networkx as nx
import pytest

from tann_pyg.io.graphs.read import read_graph


def graphml(keys, body, edges="directed"):
    return f'<graphml xmlns:y="y">{keys}<graph edgedefault="{edges}">{body}</graph></graphml>'


def key(name, kind, inner="", owner='for="node"'):
    return f'<key id="{name}" {owner} attr.name="{name}" attr.type="{kind}">{inner}</key>'


def gexf(body, namespace="http://www.gexf.net/1.3"):
    return f'<gexf xmlns="{namespace}"><graph>{body}</graph></gexf>'


def read(text):
    format = "gml" if text[0] != "<" else "gexf" if text.startswith("<gexf") else "graphml"
    return read_graph(text.encode(), format, "file")


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("write", [nx.generate_graphml, nx.generate_gexf, nx.generate_gml])
def test_what_networkx_writes_comes_back(kind, write):
    graph = kind([("0", "1", {"weight": 1e-7}), ("0", "1", {"road": " a<b "}), ("1", "1")])
    graph.add_node("0", size=3, open=True, code="007")
    found = nx.relabel_nodes(read("\n".join(write(graph))), str)
    assert type(found) is kind and dict(found.nodes.items()) == dict(graph.nodes.items())
    assert list(found.edges(data=True)) == list(graph.edges(data=True))


def test_gml_keeps_numbers_and_parallel_edges():
    graph = read(
        'Creator "graph [ 1e5" graph [ node [ id 0 a1e5 -2E3 b 1.5e3 c NaN d "3e-07 Inf" ] '
        "edge [ source 0 target 0 w 3e-07 ] edge [ source 0 target 0 w 1e+20 ] ]"
    )
    assert math.isnan(graph.nodes[0].pop("c"))
    assert graph.nodes[0] == {"a1e5": -2000, "b": 1500, "d": "3e-07 Inf"}
    assert [values for *_, values in graph.edges(data=True)] == [{"w": 3e-7}, {"w": 1e20}]


@pytest.mark.parametrize(
    "text",
    [
        gexf('<nodes><node id="1"/><node id="2" pid="1"/><node id="3" pid="2"/></nodes>'),
        gexf(
            '<nodes><node id="1"><nodes><node id="2"/></nodes></node>'
            '<node id="3"><parents><parent for="2"/></parents></node></nodes>',
            "http://gexf.net/1.2",
        ),
        graphml(
            "",
            '<node id="1"><graph><node id="2"><graph><node id="3"/></graph></node></graph></node>',
            "undirected",
        ),
        "graph [ node [ id 1 isGroup 1 ] node [ id 2 isGroup 1 gid 1 ] node [ id 3 gid 2 ] ]",
    ],
)
def test_containment_is_a_hierarchy(text):
    graph = nx.relabel_nodes(read(text), int)
    assert graph.is_directed() and not any(graph.nodes.values())
    assert list(graph.edges(data="contains")) == [(1, 2, True), (2, 3, True)]


def test_edges_stay_beside_containment():
    inner = '<graph><node id="b"/><node id="c"/><edge source="b" target="c"/></graph>'
    graph = read(graphml("", f'<node id="a">{inner}</node><edge source="a" target="b"/>'))
    found = sorted(graph.edges(data="contains"))
    assert found == [("a", "b", None), ("a", "c", True), ("b", "c", None)]


def test_a_drawing_gives_only_its_captions():
    shape = '<y:Geometry x="1" y="2"/><y:Shape type="oval"/><y:NodeLabel>mill</y:NodeLabel>'
    node = f'<node id="a"><data key="g"><y:ShapeNode>{shape}</y:ShapeNode></data></node>'
    keys = '<key id="g" for="node" yfiles.type="nodegraphics"/>'
    graph = read(graphml(keys, node + '<node id="b"><data key="g"/></node>'))
    assert list(graph.nodes.values()) == [{"label": "mill"}, {}]
    for names, kept in ((["x", "y", "size", "r", "g", "b", "age"], ["age"]), ("xy", ["x", "y"])):
        keys = "".join(key(name, "int", "<default>1</default>") for name in names)
        assert list(read(graphml(keys, '<node id="a"/>')).nodes["a"]) == kept


@pytest.mark.parametrize("owner", ['for="all"', ""])
def test_a_default_for_all_applies_everywhere(owner):
    body = '<node id="a"><data key="on"> False\n</data></node><node id="b"><data key="on"/></node>'
    keys = key("on", "boolean", "<default> true </default>", owner)
    graph = read(graphml(keys, body + '<edge source="a" target="b"/>'))
    assert dict(graph.nodes(data="on")) == {"a": False, "b": True}
    assert graph.edges["a", "b"] == graph.graph == {"on": True}


def test_gexf_has_lists_times_and_edges_of_either_kind():
    types = {"a": "liststring", "b": "listdouble", "c": "short", "d": "float"}
    given = {"a": "[old mill, 'x,y']", "b": "1|2.5", "c": " 3", "d": ""}
    keys = "".join(f'<attribute id="{at}" title="{at}" type="{of}"/>' for at, of in types.items())
    values = "".join(f'<attvalue for="{at}" value="{text}"/>' for at, text in given.items())
    graph = read(
        gexf(
            f'<attributes class="node">{keys}</attributes>'
            f'<nodes><node id="p" start="2.5"><attvalues>{values}</attvalues></node></nodes>'
            '<edges><edge source="p" target="q" type="directed"/><edge source="q" target="r"/>'
            "</edges>"
        )
    )
    assert graph.nodes["p"] == {"a": ["old mill", "x,y"], "b": [1, 2.5], "c": 3, "start": 2.5}
    assert list(graph.edges) == [("p", "q"), ("q", "r"), ("r", "q")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (graphml(key("m", "double"), '<node id="a"><data key="m">2,5</data></node>'), "'2,5'"),
        (graphml("", '<node id="a"><data key="m"/></node>'), "it lacks 'm'"),
        (graphml("", "<hyperedge/>"), "hyperedges"),
        (graphml("<graph/>", ""), "2 graphs"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(SyntaxError, match=message):
        read(text)
