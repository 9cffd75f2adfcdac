import os
import subprocess
import sys
from pathlib import Path


def test_this_folder_passes_on_a_simulated_device(pytestconfig):
    options = [f"-W{each}" for each in pytestconfig.getoption("pythonwarnings") or ()]
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            *options,
            Path(__file__).parent,
            "--ignore",
            __file__,
        ],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"TANN_PYG_SIMULATE": "1", "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert " passed" in run.stdout
