from importlib import import_module
from pathlib import Path

import numpy as np


def test_the_top_nodes_matter_most(table, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "benchmarks")
    script = import_module("examples.benchmarks.faithfulness")
    labels = ["eval", "len"] * 20
    sources = [f"a = {n}\nb = a\nc = b\nd = a\n{call}" for n, call in enumerate(labels)]
    monkeypatch.setattr(script, "stdlib_functions", lambda: (sources, labels))

    # Paths of five vertices, whose first has the graph's label.
    vertex = np.arange(200)
    left = vertex[vertex % 5 < 4] + 1
    files = {
        "A": np.array([[*left, *left + 1], [*left + 1, *left]]).T,
        "graph_indicator": vertex // 5 + 1,
        "node_labels": np.where(vertex % 5, 2, vertex // 5 % 2),
        "graph_labels": np.arange(40) % 2,
    }
    (raw := tmp_path / "PATHS" / "raw").mkdir(parents=True)
    for name, rows in files.items():
        np.savetxt(raw / f"PATHS_{name}.txt", rows, "%d", ", ")

    rows = table(script, raw.parent, "--epochs", 3)
    assert list(rows) == ["standard library, nodes", "standard library, lines", "PATHS, vertices"]
    for accuracy, _, top, random, _ in rows.values():
        assert accuracy == 100
        assert top < random
