"""Numba's cache outlives a process, so each call here has a process of its own."""

import os
import subprocess
import sys

import pytest

from tann_pyg.utils import compiled

NOTICE = "tann-pyg is compiling its loops, once for this machine."
# The module is taken from its file, since its package would import torch for each process.
SCRIPT = f"""
import runpy

module = runpy.run_path({compiled.__file__!r})
compiled = module["compiled"](module["INT"])

@compiled
def double(x):
    return 2 * x

@compiled
def quadruple(x):
    return double(double(x))

print(double(3), quadruple(3))
"""


@pytest.fixture
def run(tmp_path):
    """Runs the script, checks its results, and gives the lines of its stderr."""
    (tmp_path / "loops.py").write_text(SCRIPT)
    home = str(tmp_path / "home")
    env = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}

    def run():
        command = [sys.executable, "loops.py"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "6 12\n"), done.stderr
        return done.stderr.splitlines()

    return run


def test_a_cold_cache_says_so_in_one_line_and_a_warm_one_says_nothing(run):
    assert run() == [NOTICE]
    assert run() == []


def test_loops_run_where_no_folder_takes_the_cache(run, tmp_path):
    # A file in a folder's place also stops root, whom permissions do not.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    assert run() == [NOTICE]
    assert run() == [NOTICE]
