"""The command on each format: what can be learned is, and random labels are not."""

import json
import re

import networkx as nx
import numpy as np
import pytest

from tann_pyg import load
from tann_pyg.cli.gin import GINEstimator

TINY = ["--hidden-channels", 8, "-q"]
TEXTS = {
    "py": "f({0}, v{1})",
    "c": "int f() {{ return {0} + v{1}; }}",
    "cpp": "int f() {{ return a::{0} + v{1}; }}",
    "java": "class A {{ int v{1} = {0}; }}",
    "js": "let v{1} = {0};",
    "go": "package p\nvar v{1} = {0}",
    "rs": "fn f() {{ {0}(v{1}); }}",
    "json": '{{"kind": "{0}", "name": "v{1}"}}',
    "mrg": "(S (NP {0}) (VP v{1}))",
    "nwk": "(({0},b),v{1});",
}
GRAPHS = {"graphml": nx.write_graphml, "gml": nx.write_gml, "gexf": nx.write_gexf}
FORMATS = [*TEXTS, *GRAPHS, "jsonl", "treebank", "tu"]


def write_data(folder, format, words, labels):
    """Sample ``i`` holds ``words[i]`` and has ``labels[i]``. Returns DATA."""
    folder.mkdir()
    rows = list(enumerate(zip(words, labels, strict=True)))
    if format == "tu":
        parts = {
            "A": [f"{2 * n + a}, {2 * n + b}" for n, _ in rows for a, b in ((1, 2), (2, 1))],
            "graph_indicator": [n + 1 for n, _ in rows for _ in range(2)],
            "node_labels": [each for n, (word, _) in rows for each in (len(word), 10 + n % 3)],
            "graph_labels": labels,
        }
        for part, lines in parts.items():
            (folder / f"T_{part}.txt").write_text("\n".join(map(str, lines)))
    elif format == "treebank":
        lines = [f"({label} ({label} {word}) ({label} v{n}))" for n, (word, label) in rows]
        (folder / "all.txt").write_text("\n".join(lines))
    elif format == "jsonl":
        records = [
            {"source": TEXTS["cpp"].format(word, n), "language": "c++", "label": label}
            for n, (word, label) in rows
        ]
        (folder / "all.jsonl").write_text("\n".join(map(json.dumps, records)))
    else:
        for n, (word, label) in rows:
            path = folder / str(label) / f"{n:02}.{format}"
            path.parent.mkdir(exist_ok=True)
            if format in TEXTS:
                path.write_text(TEXTS[format].format(word, n))
                continue
            # Keys that give the label away must be no input.
            graph = nx.path_graph([f"n{label}{at}" for at in range(2 + n % 3)])
            nx.set_node_attributes(graph, word, "word")
            GRAPHS[format](graph, path)
    return folder


def figures_of(result):
    assert result[0] == 0, result
    return dict(re.split(r"  +", line) for line in result[1])


def accuracy(figures, name="accuracy"):
    return float(figures[name].split("%")[0])


@pytest.mark.parametrize("format", FORMATS)
def test_labels_are_learned_only_where_they_can_be(run, tmp_path, format):
    words, model = ["up", "down"] * 20, tmp_path / "m.pt"
    learnable = write_data(tmp_path / "a", format, words, [0, 1] * 20)
    assert run("fit", learnable, "-o", model, "--epochs", 12, *TINY) == (0, [], [])
    new = write_data(tmp_path / "new", format, ["down", "up", "up"], [1, 0, 0])
    assert accuracy(figures_of(run("evaluate", new, "--model", model))) == 100
    assert sorted(line.split("\t")[1] for line in run("predict", model, new)[1]) == list("001")

    labels = np.random.default_rng(0).permutation([0, 1] * 20).tolist()
    random = write_data(tmp_path / "b", format, words, labels)
    assert accuracy(figures_of(run("evaluate", random, "--folds", 2, "--epochs", 6, *TINY))) < 75


@pytest.mark.parametrize("format", ["tu", "gml", "py"])
def test_gin_runs_on_the_same_folds(run, tmp_path, monkeypatch, format):
    monkeypatch.setitem(GINEstimator.__init__.__kwdefaults__, "epochs", 20)
    data = write_data(tmp_path / "a", format, ["up", "down"] * 12, [0, 1] * 12)
    figures = figures_of(run("evaluate", data, "--folds", 2, "--gin", "--epochs", 1, *TINY))
    assert accuracy(figures, "GIN accuracy") > 85
    assert {"fold 1", "fold 2", "GIN fold 1", "GIN fold 2", "GIN time a fold"} < set(figures)
    assert (figures["also in training"] == "0") == (format == "py")


@pytest.mark.parametrize(
    ("format", "options", "saved"),
    [
        ("py", ["--flow"], {"flow": True}),
        ("tu", ["--unfold", "layers", "--height", 2], {"unfold": "layers", "height": 2}),
        ("gml", ["--node-attr", "word"], {"node_attrs": ["word"]}),
        ("json", ["--target", "name", "--no-names"], {"target": "name", "names": False}),
        ("mrg", ["--bracket-labels", "target"], {"labels": "target"}),
    ],
)
def test_saved_options_apply(run, tmp_path, format, options, saved):
    data, model = write_data(tmp_path / "a", format, ["up", "down"] * 2, [0, 1] * 2), tmp_path / "m"
    assert run("fit", data, "-o", model, "--epochs", 1, *options, *TINY)[0] == 0
    assert saved.items() <= load(model).converter_["options"].items()
    assert len(run("predict", model, data)[1]) == 4
    assert run("evaluate", data, "--model", model)[0] == 0


def test_a_new_document_may_lack_the_target(run, tmp_path):
    data, model = write_data(tmp_path / "a", "json", ["up", "down"] * 2, [0, 1] * 2), tmp_path / "m"
    assert run("fit", data, "-o", model, "--epochs", 1, "--target", "name", *TINY)[0] == 0
    (tmp_path / "new.json").write_text('{"kind": "up"}')
    _, (first, second), _ = run("predict", model, data / "0/00.json", tmp_path / "new.json")
    assert first.split("\t")[1:] == second.split("\t")[1:]


def test_a_model_of_several_formats_reads_just_those(run, fails, tmp_path):
    data, model = tmp_path / "a", tmp_path / "m.pt"
    write_data(data, "py", ["up", "down"], [0, 1])
    for label in "01":
        (data / label / "a.nwk").write_text(f"(a,b{label});")
    assert run("fit", data, "-o", model, "--epochs", 1, "--ordered", *TINY)[0] == 0
    (data / "0/b.c").write_text("int a;")
    status, out, err = run("predict", model, data)
    assert (status, len(out), err) == (0, 4, ["Passed over 1 file of other types (.c: 1)."])
    assert len(run("predict", model, data / "0/00.py")[1]) == 1
    graphs = write_data(tmp_path / "tu", "tu", ["up", "down"], [0, 1])
    assert "is a TU folder, but the model" in fails("predict", model, graphs)
    assert run("fit", graphs, "-o", model, "--epochs", 1, *TINY)[0] == 0
    assert "was fitted on a TU folder" in fails("predict", model, data)
    assert "no model file" in fails("fit", graphs, "-o", graphs / "T_A.txt")
