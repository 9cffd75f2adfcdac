import csv

import networkx as nx
import pytest

from tann_pyg import from_python, load, viz


def rows_of(result):
    assert result[0] == 0, result
    return list(csv.reader(result[1], delimiter="\t"))


@pytest.mark.filterwarnings("ignore:.*unlike the training data")
def test_lines_follow_the_prediction_with_their_scores_and_text(run, model, tmp_path):
    lines = [
        "# coding: latin-1",
        "\f",
        "for i in é:",
        "    total += i * 2",
        '@f("\x1b[2J")',
        "def g(): 1",
    ]
    (file := tmp_path / "new.py").write_bytes("\r\n".join(lines).encode("latin-1"))
    rows = rows_of(run("explain", model, file, "--top", 9))
    assert {tuple(row[:3]) for row in rows} == {*map(tuple, rows_of(run("predict", model, file)))}
    expected = load(model).explain([from_python(file.read_bytes())])[0].by_line()
    assert [row[3] for row in rows] == [
        f"line {n}" for n in sorted(expected, key=expected.get)[::-1]
    ]
    assert [float(row[4]) for row in rows] == pytest.approx(sorted(expected.values())[::-1], 0.01)
    texts = {row[3]: row[5] for row in rows}
    assert texts["line 3"] == "for i in é:" and texts["line 4"] == "total += i * 2"
    assert texts["line 5"] == '\'@f("\\x1b[2J")'


def test_records_nodes_and_a_shaded_picture(run, fails, model, jsonl, tmp_path):
    source, out = "a = 1\nprint(w, sep='')", tmp_path / "out.svg"
    records = jsonl([("", None), (source, None)])
    rows = rows_of(run("explain", model, records, "--top", 1))
    assert [row[0] for row in rows] == [f"{records}:1", f"{records}:2"]
    assert rows[1][5] == "print(w, sep='')"
    [expected] = load(model).explain([from_python(source)])
    rows = rows_of(run("explain", model, records, "--nodes", "--line", 2, "-o", out))
    assert [row[5] for row in rows] == [node.text for node in expected.top(5)]
    assert out.read_text() == viz.draw(expected).svg()
    assert "Choose one with --nth or --line" in fails("explain", model, records, "-o", out)
    assert "needs -o" in fails("explain", model, records, "--max-nodes", 9)


def test_a_graphs_vertices_have_their_keys(run, tmp_path):
    for number in range(12):
        graph = nx.path_graph(["a", "b", "odd one", "d"])
        nx.set_node_attributes(graph, "C", "atom")
        graph.nodes["odd one"]["atom"] = "NO"[number % 2]
        (tmp_path / "d" / "NO"[number % 2]).mkdir(parents=True, exist_ok=True)
        nx.write_graphml(graph, file := tmp_path / "d" / "NO"[number % 2] / f"{number}.graphml")
    options = ["--epochs", 3, "--hidden-channels", 8, "-q"]
    assert run("fit", tmp_path / "d", "-o", tmp_path / "m.pt", *options)[0] == 0
    found = {row[3]: row[5] for row in rows_of(run("explain", tmp_path / "m.pt", file))}
    assert "atom=O" in found["vertex odd one"] and "atom=C" in found["vertex d"]


def test_a_regressor_lists_what_lowers_its_value_too(run, jsonl, tmp_path, quick):
    path = jsonl([(f"a\nb\n{('low', 'high')[n % 2]}", 9.5 * (n % 2)) for n in range(20)])
    assert run("fit", path, "-o", tmp_path / "m.pt", "--regression", *quick)[0] == 0
    [row] = rows_of(run("explain", tmp_path / "m.pt", path, "--nth", 1, "--top", 1))
    assert (row[2], row[3][0], row[4]) == ("line 3", "-", "low")


def test_a_tables_features_and_its_lit_trie(run, table_model, table, tmp_path):
    model, row = load(table_model), {"size": 0.0, "colour": "=red"}
    rows = rows_of(run("explain", table_model, table, "--nth", 1, "-o", tmp_path / "out.svg"))
    [expected] = model.explain([row])
    assert {(*each[:2], each[3]) for each in rows} == {
        (f"{table}:2", "'=1+1", f"leaf {expected.route[-1]}")
    }
    assert [each[5] for each in rows] == [name for name, _ in expected.features]
    assert (tmp_path / "out.svg").read_text() == viz.draw(model, sample=row).svg()


@pytest.mark.parametrize(
    ("suffix", "form", "texts"),
    [
        ("nwk", "((a,(b,{})),d);", {"type=clade, over a ... x", "type=clade, over b ... x"}),
        ("mrg", "(S (NP (D the) (N {})) (VP (V sat)))", {"label=NP, over the ... x"}),
        ("mrg", "(S (NP {}) (VP (V sat)))", {"label=VP, over sat"}),
    ],
)
def test_the_nodes_of_one_line_are_told_apart(run, tmp_path, suffix, form, texts):
    for name in "xy":
        (tmp_path / "d" / name).mkdir(parents=True)
        (tmp_path / "d" / name / f"t.{suffix}").write_text(form.format(name))
    assert run("fit", tmp_path / "d", "-o", tmp_path / "m.pt", "--epochs", 1, "-q")[0] == 0
    rows = rows_of(run("explain", tmp_path / "m.pt", tmp_path / f"d/x/t.{suffix}", "--top", 99))
    assert {row[3] for row in rows} == {f"node {number}" for number in range(len(rows))}
    assert texts <= {row[5] for row in rows}
