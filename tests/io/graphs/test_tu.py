import json
import re

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch_geometric.datasets import TUDataset

from tann_pyg import NeuroTreeClassifier
from tann_pyg.io import read_folder, read_programs
from tann_pyg.io.graphs.tu import find_tu

# A path of three vertices, one edge, and a lone vertex.
PARTS = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n3\n",
    "graph_labels": "1\n-1\n7\n",
    "node_labels": "3\n4\n3\n5\n3\n4\n",
    "node_attributes": "".join(f"{n}.5, -{n}e3\n" for n in range(6)),
    "edge_labels": "0\n0\n1\n1\n0\n0\n",
    "edge_attributes": "0.25\n0.25\n2\n2\n3\n3\n",
}


@pytest.fixture
def tu(write):
    def tu(folder="T", **changes):
        parts = {part: text for part, text in (PARTS | changes).items() if text is not None}
        return write({f"{folder}/T_{part}.txt": text for part, text in parts.items()}) / folder

    return tu


def graphs_of(folder, attributes=True, columns=None, report=pytest.fail):
    return find_tu(folder, "utf-8").graphs(attributes, columns, report)[0]


def contents(graphs):
    return [[each.tolist() for each in (g.x, g.edge_index, g.edge_attr)] for g in graphs]


def test_graphs_are_those_of_pyg_and_labels_are_the_users(tu):
    # PyG cannot read a last graph that has no edges.
    raw = tu("T/raw", graph_indicator="1\n1\n1\n2\n2\n2\n", graph_labels="1\n-1\n")
    before = sorted(raw.parent.rglob("*"))
    graphs = graphs_of(raw.parent)
    assert [read_folder(path)[1] for path in (raw, raw.parent, raw / "T_A.txt")] == [[1, -1]] * 3
    assert sorted(raw.parent.rglob("*")) == before
    theirs = TUDataset(raw.parent.parent, "T", use_node_attr=True, use_edge_attr=True)
    assert contents(graphs) == contents(theirs)


def test_real_attributes_can_be_left_out(tu):
    graph = graphs_of(tu(), attributes=False)[1]
    assert graph.x.tolist() == [[0, 0, 1], [1, 0, 0]] and graph.edge_attr.tolist() == [[1, 0]] * 2
    [tree, *_], _ = read_folder(tu(), attributes=False)
    assert tree.payload("x")[0].size(1) == 3


def test_graphs_with_no_features_or_no_edges(tu):
    bare = dict.fromkeys(["node_labels", "node_attributes", "edge_labels", "edge_attributes"])
    assert [graph.num_nodes for graph in graphs_of(tu("a", **bare))] == [3, 2, 1]
    assert read_folder(tu("a", **bare))[1] == [1, -1, 7]
    with pytest.raises(ValueError, match=r"--no-attributes .* applies to nothing"):
        read_folder(tu("a", **bare), attributes=False)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n \r\n"),
        lambda text: text.replace("\n", "\r").rstrip(),
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(", ", " "),
        lambda text: text.replace("\n", ",\n"),
        lambda text: re.sub(
            r"[^,\s]+", lambda cell: f'"{float(cell[0]):e}"', text.replace(" ", "")
        ),
        lambda text: text.replace(", ", ";") + ";\n",
    ],
)
def test_files_as_people_save_them(tu, respell):
    other = tu("other", **{part: respell(text) for part, text in PARTS.items()})
    (other / "T_A.txt").rename(other / "t_a.TXT")
    assert contents(graphs_of(other)) == contents(graphs_of(tu()))
    assert read_folder(other)[1] == [1, -1, 7]


@settings(
    derandomize=True,
    max_examples=15,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.permutations(range(6)), st.permutations(range(6)))
def test_the_order_of_vertices_and_edges_in_the_files_is_free(tu, vertices, edges):
    def described(graph):
        rows = graph.x.tolist()
        ends = [[rows[a], rows[b]] for a, b in graph.edge_index.T.tolist()]
        return sorted(rows), sorted(zip(ends, graph.edge_attr.tolist(), strict=True))

    parts = {part: text.splitlines() for part, text in PARTS.items()}
    pairs = np.argsort(vertices)[np.loadtxt(parts["A"], int, delimiter=",") - 1] + 1
    parts["A"] = [f"{a},{b}" for a, b in pairs]
    del parts["graph_labels"]
    shuffled = {
        part: "\n".join(lines[at] for at in (edges if part[0] in "Ae" else vertices))
        for part, lines in parts.items()
    }
    found = graphs_of(tu("shuffled", **shuffled))
    assert list(map(described, found)) == list(map(described, graphs_of(tu())))


def test_regression(tu):
    assert read_folder(tu("a"), numeric=True)[1] == [1.0, -1.0, 7.0]
    both = tu("b", graph_attributes="0.1\n2\n3\n")
    assert (read_folder(both, numeric=True)[1], read_folder(both)[1]) == ([0.1, 2, 3], [1, -1, 7])
    vectors = tu("c", graph_attributes="1,2\n3,4\n5,6\n", graph_labels=None)
    assert read_folder(vectors, numeric=True)[1] == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(ValueError, match="Pass --regression"):
        read_folder(vectors)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": None}, r"lacks T_A\.txt"),
        ({"graph_indicator": None}, r"lacks T_graph_indicator\.txt"),
        ({"graph_labels": None}, r"lacks T_graph_labels\.txt"),
        ({"A": "1, 2\n\n2, x\n"}, r"T_A\.txt:3: '2, x' .* must be 2 numbers"),
        ({"A": "1, 2, 3\n"}, r"T_A\.txt:1: .* must be 2 numbers"),
        ({"A": "1, 2\n0, 1\n"}, r"T_A\.txt:2: .* vertices 1 to 6"),
        ({"A": "1, 2\n6, 7\n"}, r"T_A\.txt:2: .* vertices 1 to 6"),
        ({"A": "\n3, 4\n"}, r"T_A\.txt:2: .* in two graphs"),
        ({"A": "1, 2\n2, 1\n"}, r"T_edge_attributes\.txt has 6 lines.* has 2 edges"),
        ({"A": ""}, r"T_A\.txt is empty"),
        ({"graph_labels": "1\nn/a\n4\n"}, r"T_graph_labels\.txt:2: .* must be 1 number"),
        ({"graph_indicator": ""}, r"indicator\.txt is empty"),
        ({"graph_indicator": "0\n0\n0\n1\n1\n2\n"}, r"indicator\.txt:1: .* numbered from 1"),
        ({"graph_indicator": "1\n1\n1\n2\n2\n99999999999\n"}, r"\.txt:6: .* graph 3 is empty"),
        ({"graph_labels": "1\n2\n"}, r"T_graph_labels\.txt has 2 lines.* has 3 graphs"),
        ({"graph_labels": "1\n2,3\n4\n"}, r"T_graph_labels\.txt:2: .* must be 1 number"),
        ({"node_labels": "0, 0\n0, 0, 5, 1\n"}, r"labels\.txt:2: .*Temporal labels"),
        ({"node_labels": "1\n"}, r"T_node_labels\.txt has 1 line.* has 6 nodes"),
        ({"node_labels": "1\n1\n1.5\n1\n1\n1\n"}, r"T_node_labels\.txt:3: .* whole numbers"),
        ({"node_attributes": "1\n1\n1\nnan\n1\n1\n"}, r"attributes\.txt:4: .* finite"),
        ({"node_attributes": "1,2\n3\n"}, r"attributes\.txt:2: .* must be 2 numbers"),
        ({"node_attributes": "1,5;2\n"}, r"attributes\.txt:1: .* decimals with a point"),
    ],
)
def test_a_fault_is_an_error_with_its_place(tu, changes, message):
    with pytest.raises(ValueError, match=message):
        read_folder(tu(**changes))


def test_edges_in_one_direction_are_pointed_out(tu):
    folder = tu(A="1,2\n2,3\n4,5\n", edge_labels=None, edge_attributes=None)
    with pytest.warns(UserWarning, match="graph 1 is read as directed"):
        read_folder(folder)


def test_a_second_folder_is_read_with_the_models_columns(tu):
    trees, labels = read_folder(tu())
    model = NeuroTreeClassifier(8, epochs=1, random_state=0, verbose=False).fit(trees, labels)
    # Label 3 stays in the first two graphs' first column only if the model's columns are used.
    second = tu("second", node_labels="3\n4\n3\n5\n3\n1\n", graph_labels=None)
    lines = []
    names, new = zip(
        *read_programs(second, converter=model.converter_, report=lines.append), strict=True
    )
    assert names == tuple(f"{second}:{number}" for number in (1, 2, 3))
    assert np.allclose(model.predict_proba(new[:2]), model.predict_proba(trees[:2]))
    assert torch.equal(new[2].payload("x")[0][0, 2:], torch.zeros(3))
    assert len(lines) == 1 and "such as 1, counts as none (1 node)" in lines[0]

    shifted = read_folder(tu("shifted", node_labels="4\n5\n4\n6\n4\n5\n"))[0]
    with pytest.raises(ValueError, match="Convert them in the same way"):
        model.predict(shifted)
    for name, changes, message in [
        ("a", {"node_labels": None}, r"lacks T_node_labels\.txt"),
        ("b", {"node_attributes": "1\n" * 6}, "has 1 column, but the model was fitted on 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_folder(tu(name, **changes), converter=model.converter_)


def test_options_reach_the_transform(tu):
    [tree, *_], _ = read_folder(tu(), unfold="layers", height=2)
    assert {"unfold": "layers", "height": 2}.items() <= json.loads(tree.converter)[
        "options"
    ].items()
    with pytest.raises(ValueError, match=r"--flow .* applies to nothing"):
        read_folder(tu(), flow=True)
