"""The pools and detectors against torch's plain reductions, to the second derivative."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from tann_pyg import NeuroTreeDataset
from tann_pyg.nn.ops.linear_max import segment_argmax
from tann_pyg.nn.ops.weighted_sums import add_rows
from tann_pyg.nn.pooling import Pooling
from tests.helpers import assert_same_function, word

BATCH = NeuroTreeDataset(
    [word("f", *map(word, "a" * size)).to_tree() for size in (3, 0, 5)]
).batch()
LOOSE = {"atol": 1e-4, "rtol": 1e-4}


def pooled_and_plain(h, merged, detectors):
    found = Pooling(BATCH, ["max", "mean", "sum"], "nodes", True, merged.numpy())(h, detectors)
    trees = h[merged].split(BATCH["node"].ptr.diff().tolist())
    plain = [[x.amax(0), x.mean(0), x.sum(0), detectors(x).max(0).values] for x in trees]
    return found, torch.stack([torch.cat(each) for each in plain])


@pytest.mark.parametrize("dtype", [torch.float, torch.double])
@pytest.mark.parametrize("has_ties", [False, True])
@settings(max_examples=10)
@given(st.lists(st.integers(0, 5), min_size=11, max_size=11), st.sampled_from([1, 3, 37]))
def test_pools_of_merged_nodes_are_those_of_all_nodes(dtype, has_ties, merged, width):
    h = torch.randn(6, width, dtype=dtype)
    if has_ties and width > 1:
        h[:, 0] = h[:, 0].sign()
    detectors = nn.Linear(width, 5, bias=False, dtype=dtype)
    inputs = [h.requires_grad_(), detectors.weight]
    found, plain = pooled_and_plain(h, torch.tensor(merged), detectors)
    assert_same_function(found, plain, inputs, **LOOSE)
    slopes = (torch.autograd.grad(out.sin().sum(), h, create_graph=True) for out in (found, plain))
    assert_same_function(*(slope for (slope,) in slopes), inputs, **LOOSE)


def test_pools_take_a_batch_of_gradients():
    h = torch.randn(11, 2, requires_grad=True)
    found, plain = pooled_and_plain(h, torch.arange(11), nn.Linear(2, 3, bias=False))
    grads = torch.randn(4, *plain.shape)
    assert_close(*(torch.autograd.grad(y, h, grads, is_grads_batched=True) for y in (found, plain)))


def test_the_first_of_the_highest_wins_and_nan_beats_all():
    values = torch.tensor([[1, -torch.inf, 0], [2, -torch.inf, torch.nan], [2, -torch.inf, 9]])
    assert segment_argmax(values, np.array([0, 2, 1]), np.zeros(3, dtype=int), 1).tolist() == [
        [2, 0, 1]
    ]


@pytest.mark.parametrize("bad", [-1, 2])
def test_no_loop_is_given_a_bad_row(bad):
    table, good, bad = torch.ones(2, 3), np.arange(2), np.array([0, bad])
    for first, second in ((good, bad), (bad, good)):
        with pytest.raises(ValueError, match="out of range"):
            segment_argmax(table, first, second, 2)
        with pytest.raises(ValueError, match="out of range"):
            add_rows(table.clone(), first, table, second, np.ones(2))
    with pytest.raises(ValueError, match="Cannot add"):
        add_rows(torch.ones(2, 2), good, table, good, np.ones(2))
