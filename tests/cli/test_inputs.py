"""The command on tables."""

import re

import pytest

from tann_pyg import load
from tann_pyg.cli import main
from tann_pyg.estimators import TableClassifier

QUICK = ["--epochs", "30", "--hidden-channels", "16", "-q"]
NOTES = {"apple": "crisp and rather sweet", "pear": "soft and very juicy"}


@pytest.fixture(scope="module")
def fruit(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "fruit.csv"
    rows = [
        f"{number or ''},{kind},{('red', 'green')[number % 2]},{note}"
        for kind, note in NOTES.items()
        for number in range(20)
    ]
    path.write_text("\n".join(["size,kind,colour,note", *rows]))
    return path


@pytest.fixture(scope="module")
def fitted(fruit):
    path, options = fruit.with_name("m.pt"), ["--depth", "1", "--combine", "sum", *QUICK]
    assert main(["fit", str(fruit), "--label", "kind", "-o", str(path), *options]) == 0
    return path


def figures_of(result):
    assert result[0] == 0, result
    return dict(re.split(r"  +", line) for line in result[1])


def test_options_reach_the_estimator_and_the_label_is_no_input(fitted):
    model = load(fitted)
    assert (model.estimator_.depth, model.estimator_.combine) == (1, "sum")
    assert model.columns_ == {"size": float, "colour": str, "note": str}


@pytest.mark.filterwarnings("default")
def test_a_line_per_row_whatever_the_columns_order(run, fruit, fitted, tmp_path):
    new = tmp_path / "new.tsv"
    new.write_text(f"note\tColour\tsize\n{NOTES['pear']}\tgreen\t19\n\nsweet and crisp\tpink\t")
    status, out, err = run("predict", fitted, fruit, new)
    names, labels, shares = zip(*(line.split("\t") for line in out), strict=True)
    assert status == 0 and names[-3:] == (f"{fruit}:41", f"{new}:2", f"{new}:4")
    assert labels == ("apple",) * 20 + ("pear",) * 21 + ("apple",)
    assert shares[-3] == shares[-2]
    assert len(err) == 1 and "'colour' has a category that the model does not know" in err[0]


def test_evaluate(run, fruit, fitted):
    figures = figures_of(run("evaluate", fruit, "--label", "kind", "--ignore", "size", *QUICK))
    assert (figures["training rows"], figures["test rows"]) == ("32", "8")
    assert (figures["also in training"], figures["accuracy"]) == ("8", "100.0%")
    figures = figures_of(run("evaluate", fruit, "--model", fitted))
    assert (figures["test rows"], figures["accuracy"]) == ("40", "100.0%")


def test_random_labels_are_not_learned(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,a\n1,b\n2,a\n2,b\n" * 25)
    figures = figures_of(run("evaluate", tmp_path / "t.csv", "--label", "y", *QUICK))
    assert float(figures["accuracy"][:-1]) < 75


def test_regression_with_no_header(run, tmp_path):
    data, new, path = tmp_path / "data", tmp_path / "new", tmp_path / "m.pt"
    data.write_text("".join(f"{1000 + 3 * x};{x},5;{x % 2}\n" for x in range(100)))
    new.write_text("20,5;0\n81,5;1\n")
    options = ["--no-header", "--label", 1, "--regression", "--epochs", 60, "-q"]
    assert run("fit", data, "-o", path, *options) == (0, [], [])
    values = [float(line.split("\t")[1]) for line in run("predict", path, new)[1]]
    assert values == pytest.approx([1060, 1243], abs=15)
    assert float(figures_of(run("evaluate", data, "--model", path))["R2"]) > 0.95


def test_a_model_that_was_fitted_in_python(run, fails, fruit, tmp_path):
    rows = [{"note": note} for note in NOTES.values()] * 10
    path = tmp_path / "m.pt"
    TableClassifier(0, 16, epochs=30, random_state=0).fit(rows, list(NOTES) * 10).save(path)
    assert "Pass --label" in fails("evaluate", fruit, "--model", path)
    figures = figures_of(run("evaluate", fruit, "--model", path, "--label", "kind"))
    assert figures["accuracy"] == "100.0%"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "name the column to predict with --label"),
        (["--label", "sort"], "Its columns are 'size', 'kind', 'colour', 'note'"),
        (["--label", "kind", "--cell", "ran"], "--cell is for programs"),
        (["--label", "kind", "--no-names"], "--no-names is for programs"),
        (["--label", "kind", "--depth", "-1"], "--depth: needs 'auto' or"),
        (["--depth", "0"], "--depth is for a table"),
        (["--no-header"], "--no-header is for a table"),
        (["--model", "m", "--combine", "sum"], "--combine is for training"),
    ],
)
def test_options_that_do_not_fit(fails, fruit, options, cause):
    assert cause in fails("evaluate", fruit, *options)


def test_data_of_the_other_kind(fails, fruit, fitted, data, model):
    assert "is a folder, but a table is needed" in fails("evaluate", data, "--label", "kind")
    assert "is a program, but a table is needed" in fails("predict", fitted, data / "call/00.py")
    assert "was fitted on programs" in fails("predict", model, fruit, "--no-header")


@pytest.mark.parametrize(
    ("label", "cause"),
    [("a", "Every row in"), ("{}00", "Pass --regression"), ("name{}", "the right column")],
)
def test_labels_that_are_no_classes(fails, tmp_path, label, cause):
    rows = [f"{number % 3},{label.format(number)}" for number in range(1, 31)]
    (tmp_path / "t.csv").write_text("\n".join(["x,y", *rows]))
    assert cause in fails("evaluate", tmp_path / "t.csv", "--label", "y", "-q")
