import copy

import numpy as np
import pytest
import scipy.sparse
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import global_add_pool

from tann_pyg.nn import TANN, MLPBank, RowAdam
from tann_pyg.transforms import TrieRouter
from tests.devices.samples import CLOSE, on_cpu, squares, step
from tests.helpers import pairs

X = np.random.default_rng(0).random((16, 3))
ROUTER = TrieRouter(1, split="balanced", min_samples_leaf=2).fit(X)
LEAF = ROUTER.route(X)
INPUTS = {
    "tensor": lambda device: torch.tensor(X).float().to(device),
    "array": lambda device: X,
    "scipy": lambda device: scipy.sparse.csr_array(X),
}


class Summed(nn.Linear):
    def forward(self, batch):
        return global_add_pool(super().forward(batch.x), batch.batch, batch.num_graphs)


def assert_matches(model, make_arguments, device, waits, most):
    twin = copy.deepcopy(model).to(device)
    step(twin, squares, *make_arguments(device))
    given = make_arguments(device)
    with waits() as found:
        actual = step(twin, squares, *given)
    assert len(found) <= most, found
    assert_close(on_cpu(actual), on_cpu(step(model, squares, *make_arguments("cpu"))), **CLOSE)


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("combine", ["leaf", "sum"])
def test_a_bank_fetches_nothing_but_the_leaves(device, waits, kind, combine):
    model = TANN(ROUTER.trie, MLPBank([3, 4, 2], sparse_input=kind == "scipy"), combine)
    assert_matches(model, lambda place: (INPUTS[kind](place), LEAF.to(place)), device, waits, 1)


@pytest.mark.parametrize("kind", ["tensor", "array"])
def test_a_chain_of_modules_after_a_trunk_never_waits(device, waits, kind):
    model = TANN(ROUTER.trie, lambda: nn.Linear(4, 4), "chain", trunk=nn.Linear(3, 4))
    assert_matches(model, lambda place: (INPUTS[kind](place), LEAF), device, waits, 0)


def test_a_trunk_with_only_buffers_takes_input_from_the_host(device):
    trunk = nn.BatchNorm1d(3, affine=False)
    model = TANN(ROUTER.trie, lambda: nn.Linear(3, 2), trunk=trunk).eval()
    expected = model(X, LEAF)
    assert_close(model.to(device)(X, LEAF).cpu(), expected, **CLOSE)


def test_modules_take_a_scipy_matrix(device):
    model = TANN(ROUTER.trie, lambda: nn.Linear(3, 2))
    expected = model(X, LEAF)
    assert_close(model.to(device)(INPUTS["scipy"](device), LEAF).cpu(), expected, **CLOSE)


@pytest.mark.parametrize("is_moved", [False, True])
def test_graphs_are_cut_on_the_host(device, waits, is_moved):
    model, graphs = TANN(ROUTER.trie, lambda: Summed(2, 3)), pairs()

    def make_arguments(place):
        return [graphs.clone().to(place if is_moved else "cpu")]

    assert_matches(model, make_arguments, device, waits, int(is_moved))


def test_row_adam_sums_repeated_rows_without_a_wait(device, waits):
    table = nn.Embedding(5, 2, sparse=True)
    twin, rows = copy.deepcopy(table).to(device), torch.tensor([3, 1, 3])
    for each in (table, twin):
        optimizer = RowAdam(each.parameters(), 0.1, eps=1.0)
        step(each, squares, rows.to(each.weight.device))
        with waits() as found:
            optimizer.step()
    assert not found
    assert_close(twin.weight.cpu(), table.weight, **CLOSE)
