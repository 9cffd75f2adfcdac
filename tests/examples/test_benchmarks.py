"""The scripts behind the figures of accuracy, on small data in which the answer is plain."""

import json
from importlib import import_module
from itertools import product
from pathlib import Path

import pytest

from examples.benchmarks import step_shares


@pytest.fixture
def script(monkeypatch):
    """Imports a script that is run by its path, and so imports its neighbours by their names."""
    monkeypatch.syspath_prepend(Path(step_shares.__file__).parent)
    return import_module


def test_programs(table, script, tmp_path):
    records = [
        {"source": f"{word} a{number}: b", "label": word}
        for number, word in enumerate(("if", "while") * 5)
    ]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, records)))
    rows = table(script("examples.benchmarks.programs"), tmp_path / "data.jsonl", "--spare", 0.2)
    assert {name: row[0] for name, row in rows.items()} == {
        "NeuroTreeClassifier": 100,
        "LinearSVC": 100,
    }


def test_architectures(table, script, tmp_path):
    lines = [([[first], [0, skip]], first / 10) for first, skip in product(range(4), range(2))]
    (tmp_path / "final_structures6.txt").write_text("\n".join(map(repr, lines)))
    (tmp_path / "split.json").write_text(json.dumps({"train": [*range(8)], "test": [0, 3, 4, 7]}))
    rows = table(script("examples.benchmarks.architectures"), tmp_path)
    assert [correlation > 0.8 for _, correlation, _ in rows.values()] == [True] * 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_tries(run, script, folder, monkeypatch):
    tries = script("examples.benchmarks.tries")
    for _, models in tries.TASKS.values():
        for model in models.values():
            monkeypatch.setattr(model, "epochs", 10, raising=False)
    rows = [row for row in run(tries, folder) if row[0].startswith(("TANN", "LinearSVC"))]
    assert [row[1] for row in rows] == ["100.00%"] * 12


def test_wordnet(run, script, tmp_path):
    kinds = {"oak": "plant", "fern": "plant", "trout": "animal", "finch": "animal"}
    edges = [*kinds.items(), *((f"{n}_{kind}", kind) for n, kind in product(range(35), kinds))]
    (tmp_path / "nouns.tsv").write_text("".join(f"{a}.n.01\t{b}.n.01\n" for a, b in edges))
    rows = {row[0]: row[1:] for row in run(script("examples.benchmarks.wordnet"), tmp_path)}
    assert rows["146"][:3] == ["284", "0", "1.0000"]  # ancestor pairs, wrong ones, F1
    assert float(rows["AncestorNet"][-1]) > 0.9 > float(rows["the commonest ancestors"][-1])


def test_step_shares(table, larger_folder, monkeypatch):
    def race(steps, seconds):
        for step in steps.values():
            step()
        return {"whole": 8, "idle": 2}

    monkeypatch.setattr(step_shares, "race", race)
    assert list(table(step_shares, larger_folder).values()) == [[8, 2, 25]] * 5
