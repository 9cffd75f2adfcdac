"""These tests run on CUDA if there is one, and on the simulator in ``test_simulated``'s process."""

import os
import warnings
from contextlib import contextmanager

import pytest
import torch

IS_SIMULATED = "TANN_PYG_SIMULATE" in os.environ
if IS_SIMULATED:
    from tests.devices import simulator


@pytest.fixture
def device():
    if IS_SIMULATED:
        yield torch.device("sim", 0)
    elif torch.cuda.is_available():
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield torch.device("cuda", 0)
    else:
        pytest.skip("There is no GPU; test_simulated runs this on a simulated device.")


@pytest.fixture
def waits(device):
    """``with waits() as found`` lists the places where the host waited for the device."""
    return _simulated_waits if IS_SIMULATED else _cuda_waits


@contextmanager
def _simulated_waits():
    found, start = [], len(simulator.waits)
    yield found
    found += [f"{each.filename}:{each.lineno}" for each in simulator.waits[start:]]


@contextmanager
def _cuda_waits():
    found = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waited = [each for each in caught if "called a synchronizing" in str(each.message)]
    found += [f"{each.filename}:{each.lineno}" for each in waited]
