import os

# Tests that start threads share the cores with other tests, so idle threads must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# The tests' tensors are too small to gain from threads, which stall on a busy machine.
torch.set_num_threads(1)


def pytest_configure(config):
    """Fill Numba's cache before any test or worker starts, so that none sees the notice."""
    if hasattr(config, "workerinput"):
        return
    import tann_pyg.convert  # noqa: F401
    from tann_pyg.nn import DFCConv
    from tann_pyg.utils.compiled import LOOPS

    DFCConv(1, 1)(torch.ones(2, 1), torch.tensor([[0], [1]]))  # for the sweep's kernel
    for loop in LOOPS:
        loop()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
