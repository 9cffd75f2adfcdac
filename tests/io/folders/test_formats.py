import json

import networkx as nx
import pytest

from tann_pyg.cli.folds import sample_keys
from tann_pyg.convert.graphs.from_networkx import from_networkx
from tann_pyg.convert.tree_sitter import from_source
from tann_pyg.data import NeuroTreeDataset
from tann_pyg.io import read_folder, read_programs
from tann_pyg.io.folders.reader import Reader

C = "int f(int a) { return a; }"
WRITERS = {"graphml": nx.generate_graphml, "gml": nx.generate_gml, "gexf": nx.generate_gexf}


def found(path, **options):
    """Each sample's converter and label, and the report."""
    lines = []
    trees, labels = read_folder(path, report=lines.append, **options)
    names = [json.loads(tree.converter)["name"].removeprefix("from_") for tree in trees]
    return list(zip(names, labels, strict=True)), lines


def are_equal(*trees):
    return len(set(sample_keys(NeuroTreeDataset(trees)))) == 1


def records(*rows):
    return "\n".join(json.dumps({"label": "x", **row}) for row in rows)


def test_a_mixed_folder(write):
    files = {
        "a.py": "a",
        "b.C": C,
        "c.nwk": "(a,b);",
        "d.mrg": "(S a)",
        "e.gml": "graph [node [id 0]]",
    }
    folder = write({f"{label}/{name}": text for label in "xy" for name, text in files.items()})
    samples, [line] = found(folder)
    kinds = ["python", "source", "newick", "brackets", "networkx"]
    assert samples == [(kind, label) for label in "xy" for kind in kinds]
    assert "several kinds of files, among brackets, c, gml, newick, python" in line
    assert found(folder, formats="all") == (samples, [])
    assert found(folder, formats=["c"])[0] == [("source", "x"), ("source", "y")]


@pytest.mark.parametrize(
    "strays",
    [
        ["package.json", "x/package.json"],
        ["x/0.json", "x/1.json", "y/0.json", "y/1.json", "y/2.json"],
        ["x/fast.c", "static/app.js"],
        [f"node_modules/{number}/index.js" for number in range(9)],
        ["plan_a.txt", "notes.mrg"],
    ],
)
def test_strays_add_nothing_to_python_programs(write, strays):
    programs = {f"{label}/{number}.py": "a" for label in "xy" for number in range(2)}
    samples, lines = found(write(programs | dict.fromkeys(strays, "{}")))
    assert samples == [("python", label) for label in "xxyy"]
    assert lines[-1].startswith(f"Passed over {len(strays)} files")


def test_a_script_among_documents_and_settings_among_programs_are_strays(write):
    documents = {f"j/{label}/{number}.json": "[1]" for label in "xy" for number in range(2)}
    folder = write(documents | {"j/tools/get.py": "a", "j/get.py": "a"})
    assert found(folder / "j")[0] == [("json", label) for label in "xxyy"]
    write({"c/x/a.c": C, "c/y/a.cpp": C, "c/package.json": '{"name": "c"}', "c/x/a.json": "1"})
    assert found(folder / "c")[0] == [("source", "x"), ("source", "y")]


def test_a_folder_whose_samples_are_in_doubt_is_an_error(write):
    folder = write({"x/a.py": "a", "y/a.py": "a", "z/a.c": C, "z/b.c": C})
    with pytest.raises(ValueError, match=r"c, python\. .*--format"):
        read_folder(folder)
    assert read_folder(folder, formats="all")[1] == [*"xyzz"]


@pytest.mark.parametrize("name", ["a.mrg", "a.txt"])
def test_a_malformed_tree_costs_only_itself_and_keeps_its_position(write, name):
    folder = write({f"x/{name}": "(())\n(S a)\n(S (N b)\n(S c)", "y/b.mrg": "(S d)"})
    lines = []
    data = Reader("utf-8", lines.append, None, None, None, {}).labelled(folder, numeric=False)
    assert data.labels == [*"xxy"] and data.stored == ([1, 3, 4], 5)
    assert lines[0] == f"{folder}/x/{name}:1: These brackets are empty."
    assert lines[2:] == ["Left out 2 of 5 trees."]


@pytest.mark.parametrize("key", ["edges", "links"])
@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph, nx.MultiDiGraph])
def test_node_link_json_is_read_as_its_graph(write, kind, key):
    graph = nx.path_graph("pqr", kind)
    graph.nodes["q"]["atom"] = "O"
    data = nx.node_link_data(graph, edges=key)
    folder = write({"x/g.json": json.dumps(data), "x/h.json": json.dumps(data | {"nodes": [{}]})})
    [(_, tree)] = read_programs(folder / "x/g.json")
    assert are_equal(tree, from_networkx(graph))
    samples, lines = found(folder, formats="node-link")
    assert samples == [("networkx", "x")] and "each node needs an 'id'" in lines[0]
    samples, [line] = found(folder)
    assert samples == [("json", "x")] * 2 and "only some are node-link graphs" in line
    fitted = {"name": "from_json", "options": {}}
    assert found(folder, converter=fitted) == found(folder, formats="json")
    assert found(folder, formats="json") == ([("json", "x")] * 2, [])


@pytest.mark.parametrize(
    "document",
    [
        '{"nodes": [{"id": 1}], "links": [{"href": "a"}]}',
        '{"nodes": [{"name": "p"}], "links": [{"source": "p", "target": "p"}]}',
        '{"nodes": [{"id": 1, "position": {"x": 2}}], "edges": []}',
    ],
)
def test_a_document_with_nodes_and_links_of_its_own_is_no_graph(write, document):
    assert found(write({"x/a.json": document})) == ([("json", "x")], [])


def test_a_broken_file_or_a_stray_one_leaves_node_link_graphs_graphs(write):
    graph = '{"nodes": [{"id": 1}], "links": []}'
    samples, lines = found(write({"x/a.json": graph, "x/b.json": graph[:-3], "package.json": "{}"}))
    assert samples == [("networkx", "x")] and "Left out 1 of 2 graphs." in lines


def test_an_edges_type_in_gexf_is_an_attribute_unless_it_is_a_direction(write):
    graph = nx.DiGraph([(0, 1, {"type": "calls"}), (0, 2, {"type": "reads"})])
    [tree], _ = read_folder(write({"x/g.gexf": "\n".join(nx.generate_gexf(graph))}))
    assert are_equal(tree, from_networkx(graph)) and tree.link_domain_names == ["edge.type"]


@pytest.mark.parametrize(
    ("name", "usual", "revised"),
    [
        ("a.nwk", "((a,b)'97/80',c);", "((a,b)'97:g__A',c);"),
        ("a.nwk", "((a,b)x,c);", "((a,(b)#H1),(#H1,c));"),
        ("a.psd", "( (S a))", "( (S a) (ID 1))"),
        ("a.gml", "graph [ node [ id 0 w 0.3 ] ]", "graph [ node [ id 0 w 3e-07 ] ]"),
    ],
)
def test_a_tree_records_that_an_earlier_release_read_its_file_otherwise(
    write, name, usual, revised
):
    trees, _ = read_folder(write({f"x/{name}": usual, f"y/{name}": revised}))
    assert [json.loads(tree.converter).get("revised") for tree in trees] == [None, True]


@pytest.mark.parametrize("encoding", ["utf-16", "shift_jis"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.c", 'char *a = "能";'),
        ("a.py", "a = '能'"),
        ("a.json", '["能"]'),
        ("a.json", '{"nodes": [{"a": "能"}], "links": []}'),
        ("a.gml", 'graph [ node [ id 0 a "能" ] ]'),
    ],
)
def test_a_file_is_read_in_the_encoding_that_was_given(write, name, text, encoding):
    folder = write({f"x/{name}": text.encode(encoding), f"y/{name}": text})
    [(_, tree)] = read_programs(folder / "x", encoding=encoding)
    [(_, expected)] = read_programs(folder / "y")
    assert are_equal(tree, expected) and "能" in "".join(tree.strings.texts())


def test_a_tables_encoding_is_not_that_of_the_programs_that_it_lists(write):
    folder = write({"a.py": "é", "t.csv": "a.py,ü".encode("utf-16")})
    [tree], labels = read_folder(folder, encoding="utf-16")
    assert labels == ["ü"] and "é" in tree.strings.texts()


def test_json_lines_keeps_its_folder(write):
    folder = write({"d.json": records({"source": "a"}), "meta/a.json": "{}", "src/b.c": C})
    assert found(folder)[0] == found(folder / "d.json")[0] == [("python", "x")]


def test_a_table_lists_any_format(write):
    files = {"a.json": "{}", "b.tree": "(a,b);", "c.tree": "(S a)", "d.txt": "(S a)", "z.go": ""}
    folder = write(files | {"t.csv": "a.json,x\nb.tree,y\nc.tree,x\nd.txt,y\n"})
    expected = [("json", "x"), ("newick", "y"), ("brackets", "x"), ("brackets", "y")]
    assert found(folder) == (expected, ["Passed over 1 file of other types (.go: 1)."])


def test_a_table_about_other_files_leaves_python_its_labels(write):
    files = {"x/a.py": "a", "y/a.py": "a", "x/in.json": "1", "t.csv": "x/in.json,3\nNode.js,4"}
    assert found(write(files))[0] == [("python", "x"), ("python", "y")]


def test_each_tree_of_a_file_is_a_sample(write):
    folder = write({"x/a.nwk": "(a,b);\n(c,d);", "y/b.nwk": "(a,b", "y/c.nwk": "(e,f);"})
    samples, lines = found(folder)
    assert samples == [("newick", label) for label in "xxy"] and f"{folder}/y/b.nwk:1: " in lines[0]
    names = [name for name, _ in read_programs(folder / "x", folder / "y/c.nwk")]
    assert names == [f"{folder}/x/a.nwk:1", f"{folder}/x/a.nwk:2", f"{folder}/y/c.nwk"]


def test_a_treebanks_labels_are_no_input(write):
    folder = write({"train.txt": "(3 (2 a) (4 b))\n\n(0 (1 a)\n (1 b))\n((2 a) (2 b))\n"})
    lines = []
    trees, labels = read_folder(folder / "train.txt", report=lines.append)
    assert labels == [3, 0] and are_equal(*trees) and trees[0].domain_names == ["word"]
    assert lines == [f"{folder}/train.txt:5: its root has no label", "Left out 1 of 3 trees."]
    assert found(folder)[0] == [("brackets", 3), ("brackets", 0)]
    with pytest.raises(ValueError, match="cannot be input"):
        read_folder(folder, labels="input")
    write({"dev.txt": "(pos a)\n(neg (b c)\n"})
    samples, lines = found(folder / "dev.txt")
    assert samples == [("brackets", "pos")] and "dev.txt:2: Unbalanced" in lines[0]
    with pytest.raises(ValueError, match=r"several files of trees: dev\.txt, train\.txt"):
        read_folder(folder)
    assert read_folder(write({"r.mrg": "(0.1 a) (2.5 b)"}) / "r.mrg", numeric=True)[1] == [0.1, 2.5]


def test_the_language_of_records(write):
    rows = [{"source": C}, {"source": "a", "Language": "Python 3"}, {"source": C, "language": "C"}]
    path = write({"d.jsonl": records(*rows)}) / "d.jsonl"
    trees, _ = read_folder(path, language="C++14 (GCC)", names=False)
    for tree, row, language in zip(trees, rows, ["cpp", "python", "c"], strict=True):
        assert are_equal(tree, from_source(row["source"], language, names=False))
    with pytest.raises(ValueError, match=r"'cobol'.*tann-pyg\[code\]"):
        read_folder(path, language="cobol")


def test_records_whose_language_is_unknown_or_not_given(write):
    def path(*rows):
        return write({"d.jsonl": records(*rows)}) / "d.jsonl"

    samples, [line] = found(path(*[{"source": "a", "language": "en"}] * 2))
    assert samples == [("python", "x")] * 2 and "'en' is read as Python" in line
    with pytest.raises(ValueError, match=r"d\.jsonl:1: Unknown language or format 'ruby'"):
        read_folder(path({"source": "puts 1", "language": "ruby"}))
    with pytest.raises(ValueError, match="If they are not Python, pass --language"):
        read_folder(path({"source": C}))


@pytest.mark.parametrize(
    "option", [{"flow": True}, {"height": 2}, {"language": "c"}, {"nmes": False}]
)
def test_an_option_that_applies_to_nothing_is_an_error(write, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.* applies to nothing"):
        read_folder(write({"x/a.c": C}), **option)


def test_an_option_reaches_the_converters_that_take_it(write):
    folder = write({"x/a.c": C, "x/b.nwk": "(a,b);"})
    trees, _ = read_folder(folder, names=False, ordered=True)
    options = [json.loads(tree.converter)["options"] for tree in trees]
    assert options == [{"names": False}, {"names": False, "ordered": True}]


@pytest.mark.parametrize("format", WRITERS)
def test_a_graph_file_gives_the_graphs_tree_without_its_numbering(write, format):
    graph = nx.cycle_graph(["n5", "n3", "n9", "n1"])
    nx.set_node_attributes(graph, dict(zip(graph, "CCON", strict=True)), "atom")
    nx.set_edge_attributes(graph, 1.5, "weight")
    [tree], _ = read_folder(write({f"x/g.{format}": "\n".join(WRITERS[format](graph))}))
    expected = from_networkx(graph)
    assert are_equal(tree, expected) and set(tree.domain_names) == set(expected.domain_names)


def test_labels_and_defaults_in_a_graph_file_are_inputs(write):
    graphml = (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        '<key id="k" for="node" attr.name="label" attr.type="string"><default>C</default></key>'
        '<graph><node id="a"/><node id="b"><data key="k">O</data></node></graph></graphml>'
    )
    gml = 'graph [ node [ id 0 label "C" graphics [ x 1 ] ] node [ id 1 label "O" ] ]'
    trees, _ = read_folder(write({"x/a.graphml": graphml, "x/b.gml": gml}))
    for tree in trees:
        assert [tree.strings[each] for each in tree.payload("label")[0]] == ["C", "O"]


def test_a_broken_graph_file_is_left_out_and_an_unsuitable_one_is_an_error(write):
    cycle = "\n".join(nx.generate_gml(nx.cycle_graph(3, nx.DiGraph)))
    broken = {"x/a.gexf": "\n<gexf", "x/b.gml": "graph [", "x/c.graphml": "<a/>"}
    folder = write(broken | {"x/d.gml": cycle, "x/e.gpickle": "", "x/f.pkl": ""})
    samples, lines = found(folder, unfold="paths")
    assert samples == [("networkx", "x")] and f"{folder}/x/a.gexf:2: this is not valid" in lines[0]
    assert lines[3] == "Left out 3 of 4 graphs." and lines[4].startswith("Passed over 2 files")
    with pytest.raises(ValueError, match=r"d\.gml: .*cycle.*unfold="):
        found(folder)
    with pytest.raises(ValueError, match=r"d\.gml: The graph is empty"):
        found(write({"x/d.gml": "graph [ ]"}))


def test_labels_that_are_all_different_are_inputs_unless_they_number_the_nodes(write):
    graph = nx.path_graph(2)
    nx.set_node_attributes(graph, {0: "6", 1: "8"}, "label")
    gml = "graph [ node [ id 0 label {} ] node [ id 1 label {} ] ]".format
    files = {"x/a.gexf": "\n".join(nx.generate_gexf(graph)), "x/b.gml": gml(6, 8)}
    files |= {"x/c.gml": gml('"C1"', '"O2"'), "x/d.gml": gml('"(0,7)"', '"(-1,12)"')}
    trees, _ = read_folder(write(files))
    assert ["label" in tree.domain_names for tree in trees] == [True, True, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "clas"}, r"--target .* 'clas', which no graph has .*\['class'\]"),
        ({"target": "bond"}, "'bond', which no graph has on itself"),
        (
            {"node_attrs": ["class", "atom"]},
            "--node-attr .* 'atom', which no graph has on its nodes",
        ),
        ({"edge_attrs": ["class"]}, r"--edge-attr .* on its edges.*\['bond'\]"),
    ],
)
def test_an_attribute_that_no_graph_has_is_an_error(write, options, message):
    bare, full = nx.path_graph(2), nx.path_graph(2)
    full.nodes[0]["class"], full.edges[0, 1]["bond"] = "x", "double"
    texts = ["\n".join(nx.generate_gml(graph)) for graph in (bare, full, bare)]
    folder = write({f"x/{number}.gml": text for number, text in enumerate(texts)})
    assert len(found(folder, target="class", edge_attrs=["bond"])[0]) == 3
    with pytest.raises(ValueError, match=message):
        found(folder, **options)


@pytest.mark.parametrize("answer", [["x"], {"name": "x"}, []])
def test_a_target_of_any_type_leaves_the_document(write, answer):
    files = {"x/a.json": json.dumps({"y": answer, "v": 1}), "x/b.json": '{"y": "x", "v": 1}'}
    trees, labels = read_folder(write(files), target="y")
    assert labels == ["x", "x"] and are_equal(*trees) and trees[0].converter == trees[1].converter


@pytest.mark.parametrize(
    ("name", "text", "converter"),
    [
        ("a.tre", "(Homo sapiens:1,Pan:2);[lnL=-3]", "newick"),
        ("a.tre", "(Homo sapiens:1,(Pan:2,Gorilla:1):1)", "newick"),
        ("a.txt", "[&R] (A,B);", "newick"),
        ("a.tree", "(S (NP (CD 1,000))(, ,)(: ;)(X [)(X ]))", "brackets"),
    ],
)
def test_the_kind_of_a_tree_file_is_told_by_its_content(write, name, text, converter):
    assert found(write({f"x/{name}": text})) == ([(converter, "x")], [])


def test_a_treebank_in_another_encoding(write):
    file = write({"train.txt": "(1 (2 é))\n(3 (2 b))".encode("utf-16")}) / "train.txt"
    assert found(file, encoding="utf-16")[0] == [("brackets", 1), ("brackets", 3)]
    with pytest.raises(ValueError, match=r"train\.txt:1: This is not UTF-8"):
        found(file)


def test_a_document_with_a_source_is_no_record(write):
    document = '{"source": "web"}\n'
    folder = write(dict.fromkeys(("about.json", "x/a.json", "x/b.json"), document))
    assert found(folder)[0] == [("json", "x")] * 2
    mixed = {"name": "from_json+from_python", "options": {}}
    read = list(read_programs(folder / "about.json", folder / "x", converter=mixed))
    assert [json.loads(tree.converter)["name"] for _, tree in read] == ["from_json"] * 3
