"""The kernel beside other threads and processes, and on other processors."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from tann_pyg.nn import DFCConv
from tests.helpers import threads
from tests.strategies import random_dag

EDGES = random_dag(600).edge_index
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")


def step(conv, x):
    h = conv(x, EDGES)
    assert conv.last_path.name == "native", conv.last_path.reason
    return h.detach(), *torch.autograd.grad(h.square().sum(), list(conv.parameters()))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_results_repeat_and_the_thread_count_stays(count):
    conv, x = DFCConv(64, 64), torch.randn(600, 64)
    with threads(count):
        first, *others = (step(conv, x) for _ in range(5))
        assert torch.get_num_threads() == count
    assert_close(others, [first] * 4, rtol=0, atol=0)


def test_several_threads_may_call_one_layer():
    conv, inputs = DFCConv(64, 62), torch.randn(12, 600, 64)
    with threads(2), ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: step(conv, x), inputs))
        assert_close(found, [step(conv, x) for x in inputs])


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_loader_worker_may_run_a_layer():
    conv, inputs = DFCConv(64, 64), torch.randn(2, 600, 64)

    def sweep(x):
        return conv(x, EDGES).detach()

    with threads(2):
        expected = list(map(sweep, inputs))
        options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
        found = list(DataLoader(inputs, batch_size=None, collate_fn=sweep, **options))
    assert_close(found, expected)


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    conv, x = DFCConv(64, 64).requires_grad_(False), torch.randn(600, 64)
    with threads(2):
        expected = conv(x, EDGES).numpy()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(int((conv(x, EDGES).numpy() != expected).any()))
        )
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_openmp_may_start_fewer_threads_than_torch_asks_for():
    program = """
import torch
from tann_pyg.nn import DFCConv
from tests.strategies import random_dag
torch.manual_seed(0)
torch.set_num_threads(3)
x, conv = torch.randn(600, 64), DFCConv(64, 64, aggr="mean")
found = conv(x, random_dag(600).edge_index)
found = found, *torch.autograd.grad(found.sum(), list(conv.parameters()))
torch.set_num_threads(1)
conv.native = False
expected = conv(x, random_dag(600).edge_index)
expected = expected, *torch.autograd.grad(expected.sum(), list(conv.parameters()))
torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
"""
    environment = os.environ | {"OMP_THREAD_LIMIT": "2"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=120)
