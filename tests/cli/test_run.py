import os
import subprocess
import sys

import pytest

from tann_pyg import __version__


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tann_pyg", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "tann_pyg.cli.arguments" in imported
    assert imported.isdisjoint({"torch", "numba", "numpy", "sklearn"})
    assert all(
        name in done.stdout for name in ("fit", "predict", "explain", "evaluate", "draw", "demo")
    )


def test_a_process_ends_without_a_word_from_the_libraries(model, data):
    command = [sys.executable, "-m", "tann_pyg", "predict", model, data]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [line for line in done.stderr.splitlines() if "leaked" in line] == []


def test_version(run):
    assert run("--version") == (0, [f"tann-pyg {__version__}"], [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["fit", "data"], "--output"),
        (["demo", "--epochs", "0"], "--epochs: needs a whole number from 1"),
        (["demo", "--seed", "-1"], "--seed: needs a whole number from 0"),
        (["evaluate", "data", "--model", "m", "--no-names"], "--no-names is for training"),
        (["evaluate", "no\nwhere"], r"no file or folder 'no\nwhere'"),
        (["predict", "nowhere.pt", "a.py"], "nowhere.pt: No such file"),
    ],
)
def test_a_mistake_gets_one_line(fails, arguments, cause):
    assert cause in fails(*arguments)


def test_a_closed_pipe_ends_the_command_quietly(run, model, data, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert run("predict", model, data) == (141, [], [])
