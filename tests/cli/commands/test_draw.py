import sys

import networkx as nx
import numpy as np
import pytest

from tann_pyg import NeuroTreeDataset, TANNClassifier, from_python, load, viz
from tann_pyg.convert import from_newick
from tann_pyg.transforms import TrieRouter


@pytest.fixture
def drawn(run, tmp_path):
    def drawn(*arguments):
        assert run("draw", *arguments, "-o", tmp_path / "out.svg") == (0, [], [])
        return (tmp_path / "out.svg").read_text()

    return drawn


@pytest.fixture
def trees(tmp_path):
    (tmp_path / "t.nwk").write_text("(a,b);(c,d);\n\n(e,f);")
    return tmp_path / "t.nwk"


def test_a_program_with_the_converters_options(run, drawn, data, tmp_path):
    file = data / "loop/03.py"
    tree = from_python(file.read_text(), flow=True, names=False)
    assert (
        drawn(file, "--flow", "--no-names", "--max-nodes", 5) == viz.draw(tree, max_nodes=5).svg()
    )
    assert run("draw", file, "-o", tmp_path / "a.PNG")[0] == 0
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")


def test_a_graph(drawn, tmp_path):
    nx.write_graphml(nx.DiGraph([("boss", "<b>"), ("boss", "clerk")]), tmp_path / "g.graphml")
    assert "&lt;b&gt;" in drawn(tmp_path / "g.graphml")


def test_one_of_several_trees(drawn, trees):
    assert drawn(trees, "--nth", 2) == viz.draw(from_newick("(c,d);")).svg()
    assert drawn(trees, "--line", 3) == viz.draw(from_newick("\n\n(e,f);")).svg()


def test_a_model_of_a_table_and_one_of_its_rows(drawn, table_model, table):
    model = load(table_model)
    assert drawn(table_model) == viz.draw(model).svg()
    row = {"size": 39.0, "colour": "\x1b[0m"}
    assert drawn(table_model, table, "--line", 41) == viz.draw(model, sample=row).svg()


def test_routers_and_a_model_of_a_matrix(drawn, data, tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2))
    programs = [from_python(file.read_text()) for file in sorted(data.rglob("0[0-2].py"))]
    cases = [
        (TrieRouter(2).fit(x), ["--values=-1,2.5"], [-1, 2.5]),
        (TANNClassifier(1, 4, epochs=1).fit(x, x[:, 0] > 0), ["--values", "1,2"], [1, 2]),
        (TrieRouter(2, "prefix").fit(["ab", "ac", "b"]), ["--values", "ac"], "ac"),
        (TrieRouter(2, "prefix").fit([(1, 20), (1, 30)]), ["--values", "1,30"], (1, 30)),
        (TrieRouter(1).fit(programs), [data / "call/00.py"], programs[0]),
    ]
    for subject, arguments, sample in cases:
        subject.save(tmp_path / "saved")
        assert drawn(tmp_path / "saved", *arguments) == viz.draw(subject, sample=sample).svg()


def test_mistakes(fails, trees, model, table_model, table, tmp_path):
    TrieRouter(1).fit(np.eye(3)).save(router := tmp_path / "r.pt")
    (tmp_path / "cut.pt").write_bytes(router.read_bytes()[:99])
    NeuroTreeDataset([from_python("a")]).save(tmp_path / "set.pt")
    cases = [
        ([tmp_path / "set.pt"], "not a tann-pyg model file: its format is 'tann-pyg data set'"),
        ([trees], "several: "),
        ([trees, "--nth", 4], "no sample number 4 among the 3"),
        ([trees, "--line", 2], "no sample that starts on line 2"),
        ([trees, "--flow"], "--flow (flow= in Python) applies to nothing"),
        ([trees, trees], "A second file is for a saved trie"),
        ([model], "tann-pyg explain MODEL FILE -o"),
        ([table_model, "--nth", 1], "--nth is for a file of samples"),
        ([table_model, "--values", 1], "Name a table after the model"),
        ([router, table], "with --values"),
        ([router, "--values", "a"], "needs numbers"),
        ([router, "--values", "1,2"], "3"),
        ([tmp_path / "cut.pt"], "damaged"),
    ]
    for arguments, cause in cases:
        assert cause in fails("draw", *arguments, "-o", tmp_path / "out.svg")
    assert "must end in .svg or .png" in fails("draw", trees, "-o", trees)
    assert not (tmp_path / "out.svg").exists()


def test_without_the_extra(fails, trees, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "tann_pyg.viz")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert "tann-pyg[plot]" in fails("draw", trees, "-o", tmp_path / "out.svg")
    assert "tann-pyg[plot]" in fails("evaluate", "unread", "--curves", tmp_path / "out.svg")
