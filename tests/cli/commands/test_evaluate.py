import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tann_pyg import NeuroTreeRegressor, load, viz
from tann_pyg.cli.folds import hold_out_fifth
from tann_pyg.cli.scores import score_lines
from tann_pyg.io import read_folder


def figures_of(result):
    status, out, _ = result
    assert status == 0
    figures = dict(re.split(r"  +", line) for line in out)
    assert figures.pop("time").endswith(" s")
    return {name: text for name, text in figures.items() if not name.endswith(" alone")}


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 5), max_size=60), st.integers(0, 9))
def test_the_split_is_a_partition_that_trains_on_every_class(labels, seed):
    train, test = hold_out_fifth(labels, np.arange(len(labels)), seed)
    assert sorted(train + test) == list(range(len(labels)))
    assert {labels[index] for index in train} == set(labels)
    tested = Counter(labels[index] for index in test)
    for label, size in Counter(labels).items():
        assert abs(tested[label] - size / 5) < 1
        assert (tested[label] > 0) == (size > 1)


def test_the_seed_decides_the_split():
    labels = list("ab" * 20)
    first, again, other = (hold_out_fifth(labels, np.arange(40), seed) for seed in (0, 0, 1))
    assert first == again != other


def test_hold_out(run, data, quick):
    figures = figures_of(run("evaluate", data, *quick))
    assert figures.pop("chance").startswith("50.0%")
    assert figures == {
        "training programs": "24",
        "test programs": "6",
        "also in training": "0",
        "accuracy": "100.0%",
        "macro F1": "100.0%",
    }


def test_each_member_is_scored_alone(run, data, model):
    trees, labels = read_folder(data)
    estimator = load(model)
    lines = dict(re.split(r"  +", line) for line in run("evaluate", data, "--model", model)[1])
    assert {name: text for name, text in lines.items() if name.endswith(" alone")} == {
        f"accuracy, {name} alone": f"{estimator.member(name).score(trees, labels):.1%}"
        for name in ("network", *list(estimator.member_weights_)[1:])
    }


def test_labels_that_spell_one_number_are_scored_as_two_classes():
    assert score_lines([["250", "250"]], [["250", "250.0"]], False)["accuracy"] == "50.0%"


def test_tiny_classes_and_repeats(run, jsonl, quick):
    result = run("evaluate", jsonl([("a", "x")] * 10 + [("b", "y")] * 2 + [("c", "z")]), *quick)
    figures = figures_of(result)
    assert (figures["test programs"], figures["also in training"]) == ("3", "3")
    assert figures["chance"] == "66.7% (always 'x')"
    assert result[2] == ["Not tested, having one program only: 1 label."]


def test_nothing_to_hold_out(fails, jsonl):
    assert "no label has two" in fails("evaluate", jsonl([("a", "x"), ("b", "y")]), "-q")


def test_a_saved_model_is_scored_on_all_the_data(run, model, data, jsonl):
    call, loop = ((data / label / "00.py").read_text() for label in ("call", "loop"))
    records = jsonl([(call, "call"), (call, "call"), (loop, "loop"), (loop, "other")])
    result = run("evaluate", records, "--model", model, "-q")
    assert figures_of(result) == {
        "test programs": "4",
        "accuracy": "75.0%",
        "macro F1": "55.6%",  # the mean of 1, 2/3 and 0
        "chance": "50.0% (always 'call')",
    }
    assert "1 program with a label that the model does not know" in result[2][0]


def test_regression_scores(run, jsonl, tmp_path, monkeypatch):
    records = jsonl(zip("abcd", [1, 1, 5, 5], strict=True))
    options = ["--regression", "--epochs", 1, "-q"]
    assert figures_of(run("evaluate", records, *options))["R2"] == "undefined"
    assert run("fit", records, "-o", tmp_path / "m.pt", *options)[0] == 0
    monkeypatch.setattr(NeuroTreeRegressor, "predict", lambda *_: np.array([1.0, 1.0, 5.0, 3.0]))
    assert figures_of(run("evaluate", records, "--model", tmp_path / "m.pt")) == {
        "test programs": "4",
        "R2": "0.750",
        "MAE": "0.5",
        "RMSE": "1",
        "chance": "2 (RMSE of always the mean)",
    }


@pytest.mark.parametrize("options", [[], ["--folds", 3]])
def test_copies_stay_on_one_side(run, jsonl, options):
    path = jsonl([(f"v{number}", "xy"[number % 2]) for number in range(20)] * 3)
    figures = figures_of(
        run("evaluate", path, *options, "--epochs", 1, "--hidden-channels", 4, "-q")
    )
    assert (figures["test programs"], figures["also in training"]) == (
        "60" if options else "12",
        "0",
    )


def test_pictures_of_all_folds_and_of_a_saved_model(run, table, table_model, tmp_path, quick):
    curves, confusion = tmp_path / "curves.svg", tmp_path / "confusion.svg"
    pictures = ["--curves", curves, "--confusion", confusion]
    truth = ["=1+1", "<b>"] * 20
    for options in (["--model", table_model], ["--label", "kind", "--folds", 2, *quick]):
        assert figures_of(run("evaluate", table, *pictures, *options))["accuracy"][:6] == "100.0%"
        assert confusion.read_text() == viz.confusion_matrix(truth, truth).svg()
        assert ("of 2 runs" in curves.read_text()) == ("--folds" in options)
        confusion.unlink()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--curves", "c.pdf"], "must end in .svg or .png"),
        (["--confusion", "new/c.svg"], "there is no folder"),
        (["--curves", "c.svg", "--confusion", "./c.svg"], "the same file"),
        (["--confusion", "c.svg", "--regression"], "--confusion is for classes"),
    ],
)
def test_pictures_are_checked_before_the_data_is_read(fails, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in fails("evaluate", "unread", *options)
