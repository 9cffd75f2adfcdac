import json
import os
import re
import time
from collections import Counter

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier

from tann_pyg import NeuroTreeClassifier, NeuroTreeDataset
from tann_pyg.cli.commands import evaluate
from tann_pyg.cli.cross_validation import cross_validate, default_workers
from tann_pyg.cli.folds import Fold, draw_folds
from tann_pyg.io import read_folder


def figures_of(result):
    assert result[0] == 0, result
    return dict(re.split(r"  +", line) for line in result[1])


@pytest.fixture
def splits(tmp_path):
    def splits(content):
        path = tmp_path / "splits.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return splits


@pytest.fixture
def fitted_on(monkeypatch):
    """The labels that each fit was given. The estimator then always answers the first."""
    calls = []

    class Recorder(DummyClassifier):
        history_ = ()

        def fit(self, X, y):
            assert not hasattr(self, "classes_") and len(X) == len(y)
            calls.append("".join(y))
            return super().fit([0], y[:1])

        def predict(self, X):
            return super().predict([0] * len(X))

    monkeypatch.setattr(evaluate, "new_estimator", lambda *_: Recorder())
    return calls


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=6, max_size=60), st.integers(2, 6), st.integers(0, 9))
def test_folds_are_a_stratified_partition(labels, number, seed):
    folds = draw_folds(labels, np.arange(len(labels)), number, seed)
    everyone = list(range(len(labels)))
    assert sorted(index for fold in folds for index in fold.test) == everyone
    for train, test in folds:
        assert sorted(train + test) == everyone and abs(len(test) - len(labels) / number) < 1
        tested = Counter(labels[index] for index in test)
        assert all(abs(tested[each] - size / number) < 1 for each, size in Counter(labels).items())


def test_the_seed_decides_the_folds():
    labels = list("ab" * 20)
    first, again, other = (draw_folds(labels, np.arange(40), 4, seed) for seed in (0, 0, 1))
    assert first == again != other


def test_indices_count_left_out_records_and_test_samples_are_never_fitted(
    run, jsonl, splits, fitted_on
):
    path = jsonl(zip(["a", "(", "c", "d", "a", "f", "g"], "abc df" + "a", strict=True))
    inner = [{"train": [0, 1, 3], "validation": [5]}]
    folds = [{"test": [2, 4], "model_selection": inner}, {"train": [0, 2], "test": [1, 6]}]
    result = run("evaluate", path, "--splits", splits(folds), "-q")
    figures = figures_of(result)
    assert fitted_on == ["af", "ac"]
    assert figures["fold 1"].startswith("accuracy 0.0%") and "100.0%" in figures["fold 2"]
    assert figures["accuracy"] == "50.0% +- 50.0%"
    assert (figures["test programs"], figures["also in training"]) == ("3", "1")


def test_indices_count_files_trees_and_listed_rows(run, tmp_path, splits, fitted_on):
    files = {
        "a/0.nwk": "(a,b);(a,c);",
        "b/0.nwk": "(b,c);",
        "c/0.nwk": "(c,d);",
        "d/0.nwk": "(e,f);",
    }
    for name, text in files.items():
        (tmp_path / "d" / name).parent.mkdir(parents=True)
        (tmp_path / "d" / name).write_text(text)
    arguments = ["--splits", splits({"train": [1, 3], "test": [0]}), "-q"]
    assert run("evaluate", tmp_path / "d", *arguments)[2][-1].endswith("2 of the 5 trees.")
    table = tmp_path / "t.csv"
    table.write_text("path,label\nd/b/0.nwk,b\nd/c/0.nwk,c\nd/c/0.nwk,c\nd/d/0.nwk,d\n")
    assert run("evaluate", table, *arguments)[0] == 0
    assert fitted_on == ["ac", "cd"]
    (tmp_path / "d/b/0.nwk").write_text("")
    assert "cannot be followed" in run("evaluate", tmp_path / "d", *arguments)[2][-1]


def test_indices_count_a_tables_rows_with_no_label(run, tmp_path, splits, quick):
    (tmp_path / "t.csv").write_text("x,y\n5,\n" + "1,a\n9,b\n" * 6 + "9,c\n")
    path = splits([{"train": list(range(13)), "test": [13]}])
    figures = figures_of(
        run("evaluate", tmp_path / "t.csv", "--label", "y", "--splits", path, *quick)
    )
    assert (figures["accuracy"], figures["also in training"]) == ("0.0%", "1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[\n{", "splits.json:2: this is not JSON"),
        ([], "holds no folds"),
        ([[0, 1]], "fold 1: [0, 1] is not a JSON object"),
        ([{"train": [0, 1]}], "'test' must be a list"),
        ([{"train": [0, 1], "test": [4]}], "there is no index 4, as the data holds 4 programs"),
        ([{"train": [0, 1], "test": [-1]}], "holds -1, not a whole number"),
        ([{"train": [0, 1], "test": [True]}], "holds true, not a whole number"),
        ([{"train": [0, 1], "test": [2, 2]}], "index 2 more than once"),
        ([{"train": [0, 1], "test": [1]}], "index 1 is in 'train' and in 'test'"),
        ([{"train": [0], "val": [2], "test": [2]}], "index 2 is in 'val' and in 'test'"),
        ([{"train": [0, 2], "test": [1, 3]}], "Fold 1 would train on one label only"),
    ],
)
def test_faulty_splits(fails, jsonl, splits, content, cause):
    path = jsonl(zip("abcd", "xyxy", strict=True))
    assert cause in fails("evaluate", path, "--splits", splits(content), "-q")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--folds", 1], "from 2"),
        (["--folds", 31], "30 programs, too few for 31 folds"),
        (["--folds", 2, "--splits", "s"], "not allowed with"),
        (["--folds", 2, "--model", "m"], "--folds is for training"),
        (["--jobs", 2], "--jobs is for --folds or --splits"),
        (["--gin", "--label", "y"], "--gin is for programs, trees or graphs"),
        (["--unfold", "layers"], "--unfold (unfold= in Python) applies to nothing"),
    ],
)
def test_options_that_do_not_fit(fails, data, options, cause):
    assert cause in fails("evaluate", data, *options, "-q")


def test_regression_on_folds(run, jsonl, quick):
    path = jsonl([(f"{'ab'[n % 2]} = v{n}", 100.0 + 5 * (n % 2)) for n in range(40)])
    figures = figures_of(run("evaluate", path, "--regression", "--folds", 2, *quick))
    assert float(figures["R2"].split()[0]) > 0.5 and "RMSE" in figures["fold 2"]


def test_little_work_starts_no_workers():
    assert default_workers([], [Fold([0] * 100, [1])] * 10) == 1


class Sleeper(NeuroTreeClassifier):
    def fit(self, X, y):
        time.sleep(600 * (len(y) == 1))
        return super().fit(X, y)


def test_workers_give_the_same_results_and_end_with_the_command(data):
    labels = list("ab" * 15)
    model = Sleeper(8, epochs=1, random_state=0, verbose=False)
    work = model, NeuroTreeDataset(read_folder(data)[0]), labels
    folds = draw_folds(labels, np.arange(30), 2, 0)
    alone = {number: each.predicted for number, each in cross_validate(*work, folds, 1)}
    outcomes = cross_validate(*work, [*folds, Fold([0], [1])], 2)
    assert {number: each.predicted for number, each in (next(outcomes) for _ in folds)} == alone
    children = psutil.Process(os.getpid()).children()
    workers = [each for each in children if "popen_loky" in " ".join(each.cmdline())]
    with pytest.raises(KeyboardInterrupt):
        outcomes.throw(KeyboardInterrupt)
    assert len(workers) == 2 and not any(worker.is_running() for worker in workers)
