import os
import shutil
import sysconfig

import pytest
import torch

from tann_pyg import NeuroTreeClassifier, from_python, load


def test_the_model_takes_the_trees_of_from_python(model):
    trees = [from_python("print(new, sep='?')"), from_python("for i in new:\n    total += i * 99")]
    assert load(model).predict(trees).tolist() == ["call", "loop"]


def test_options_reach_the_estimator_and_bad_files_are_counted(run, data, tmp_path):
    folder = shutil.copytree(data, tmp_path / "data")
    (folder / "call/bad.py").write_text("a = 1\nb = = 2\n")
    version = sysconfig.get_python_version()
    options = ["--epochs", 1, "--hidden-channels", 8, "--cell", "ran", "--seed", 3, "--quiet"]
    assert run("fit", folder, "-o", tmp_path / "m.pt", *options) == (
        0,
        [],
        [
            f"{folder}/call/bad.py:2: invalid syntax (parsed as Python {version})",
            "Left out 1 of 31 programs.",
        ],
    )
    expected = {"epochs": 1, "hidden_channels": 8, "cell": "ran", "random_state": 3}
    assert expected.items() <= load(tmp_path / "m.pt").get_params().items()


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("data.jsonl", "that is the data"),
        ("link", "that is the data"),
        ("a.py", "no model file"),
        ("pipe", "no model file"),
        ("", "it is a folder"),
        ("new/m.pt", "there is no folder"),
    ],
)
def test_the_output_is_checked_before_training(fails, jsonl, tmp_path, monkeypatch, output, cause):
    path = jsonl([("a", "x"), ("b", "y")])
    before = path.read_bytes()
    (tmp_path / "link").symlink_to(path)
    (tmp_path / "a.py").write_text("a")
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setattr(NeuroTreeClassifier, "fit", lambda *_: pytest.fail("It trained."))
    assert cause in fails("fit", path, "-o", tmp_path / output)
    assert path.read_bytes() == before


@pytest.mark.parametrize("step", [(torch.Tensor, "backward"), (os, "fsync")], ids=["fit", "save"])
def test_an_interrupt_leaves_the_earlier_model_whole(run, model, data, tmp_path, monkeypatch, step):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    path = shutil.copyfile(model, tmp_path / "m.pt")
    monkeypatch.setattr(*step, interrupt)
    assert run("fit", data, "-o", path, "--epochs", 1, "-q") == (130, [], ["tann-pyg: interrupted"])
    assert path.read_bytes() == model.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ("xxxx", [], "has the label 'x'"),
        ([0.1, 0.2, 0.3, 0.4], [], "--regression"),
        ("xyxy", ["--regression"], "data.jsonl:1: regression needs a number"),
        ("xyxy", ["--cell", "gru"], "treelstm"),
    ],
)
def test_what_cannot_be_learned_is_refused(fails, jsonl, tmp_path, labels, options, cause):
    path = jsonl(zip("abcd", labels, strict=True))
    assert cause in fails("fit", path, "-o", tmp_path / "m.pt", "-q", *options)
    assert not (tmp_path / "m.pt").exists()


@pytest.mark.filterwarnings("default:The input")
def test_a_root_that_repeats_the_label_is_left_out_unless_it_is_listed(run, tmp_path):
    for label in ("pos", "neg"):
        (tmp_path / label).mkdir()
        (tmp_path / label / "a.mrg").write_text(f"({label} (X a) (Y b))\n" * 4)
    fit = ("fit", tmp_path, "-o", tmp_path / ".m.pt", "--epochs", 1, "-q")
    assert "'label' is left out: it repeats the label" in run(*fit)[2][0]
    assert run(*fit, "--keep", "label") == run(*fit, "--bracket-labels", "input") == (0, [], [])
