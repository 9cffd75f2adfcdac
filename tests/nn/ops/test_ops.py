"""The quick operations against torch's plain ones: values, gradients and second derivatives."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.nn import Linear

from tann_pyg.nn import DFCConv
from tann_pyg.nn.ops import Runs, products
from tann_pyg.nn.ops.linear_max import linear_max
from tests.helpers import assert_same_function, quick_ops
from tests.strategies import TANGLE

LOOSE = {"atol": 1e-4, "rtol": 1e-4}


def assert_same_twice(actual, expected, inputs):
    assert_same_function(actual, expected, inputs, **LOOSE)
    first, plain = (
        torch.autograd.grad(out.sin().sum(), inputs, create_graph=True)
        for out in (actual, expected)
    )
    for found, wanted in zip(first, plain, strict=True):
        assert_same_function(found, wanted, inputs, **LOOSE)


@given(st.integers(1, 70), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_a_product_is_torchs(rows, in_channels, channels, has_bias):
    layer = torch.nn.Linear(in_channels, channels, bias=has_bias)
    wide = torch.randn(rows, 2 * in_channels, requires_grad=True)
    x = wide[:, in_channels:]
    with quick_ops():
        actual = products.linear(x, layer.weight, layer.bias).relu_()
        assert_same_twice(actual, layer(x).relu(), [wide, *layer.parameters()])


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
def test_onednn_meets_few_shapes_and_little_padding(monkeypatch):
    seen, multiply = [], products._onednn
    monkeypatch.setattr(products, "_onednn", lambda x, *rest: seen.append(x) or multiply(x, *rest))
    counts = range(64, 1025)
    with quick_ops():
        for count in counts:
            products.linear(torch.ones(count, 2), torch.ones(2, 2))
    assert len({len(x) for x in seen}) < len(counts) / 20
    assert all(count <= len(x) < 1.125 * count for count, x in zip(counts, seen, strict=True))


def test_a_product_follows_autocast_and_takes_any_leading_shape():
    with quick_ops():
        assert products.linear(torch.ones(5, 2, 3), torch.ones(4, 3)).shape == (5, 2, 4)
        with torch.autocast("cpu", torch.bfloat16):
            assert products.linear(torch.ones(5, 3), torch.ones(4, 3)).dtype == torch.bfloat16


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
@given(st.lists(st.integers(1, 4), min_size=1, max_size=6))
def test_runs_are_reduced_as_each_is_by_itself(how, sizes):
    run = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    runs = Runs.of(run, len(sizes))
    values = torch.randint(-1, 2, (len(run), 3)).float().requires_grad_()  # ties, and zeros
    plain = getattr(torch, how if how in ("sum", "mean") else f"a{how}")
    expected = torch.stack([plain(part, 0) for part in values.split(sizes)])
    assert_same_twice(runs.reduce(values, how), expected, [values])
    assert_same_twice(runs.spread(runs.reduce(values, how)), expected[run], [values])


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("run", [[0, 0, 0, 1, 2, 2], [0, 1, 2, 3, 4, 5]])
def test_a_row_that_counts_several_times_is_as_good_as_its_copies(how, run):
    run, times = torch.tensor(run), torch.tensor([1, 3, 2, 2, 1, 4])
    values = torch.randint(2, (6, 8)).float().requires_grad_()
    actual = Runs.of(run, run.max() + 1).reduce(values, how, times[:, None].float())
    copies = Runs.of(run.repeat_interleave(times), run.max() + 1)
    assert_same_twice(actual, copies.reduce(values.repeat_interleave(times, 0), how), [values])


@given(st.lists(st.lists(st.integers(0, 6), min_size=1, unique=True), min_size=1, max_size=4))
def test_linear_max_gives_the_maxima_of_a_linear_map(sets):
    x, weight = (torch.randn(rows, 3, requires_grad=True) for rows in (7, 130))
    owners = torch.tensor([number for number, rows in enumerate(sets) for _ in rows]).numpy()
    members = torch.tensor([row for rows in sets for row in rows]).numpy()
    actual = linear_max(x, weight, members, owners, len(sets))
    expected = torch.stack([(x[rows] @ weight.t()).amax(0) for rows in sets])
    assert_same_twice(actual, expected, [x, weight])


def test_a_bias_may_be_a_strided_view():
    x, weight, bias = torch.randn(5, 3), torch.randn(4, 3), torch.randn(8)[::2]
    with quick_ops():
        assert_close(products.linear(x, weight, bias), F.linear(x, weight, bias))


def test_a_jacobian_may_be_vectorized():
    conv, x = DFCConv(3, 4, "treelstm"), torch.randn(9, 3)
    found, expected = (
        torch.autograd.functional.jacobian(lambda x: conv(x, TANGLE.edge_index), x, vectorize=each)
        for each in (True, False)
    )
    assert_close(found, expected)


@pytest.mark.parametrize("cell", ["ran", "treelstm"])
def test_a_cell_may_hold_torchs_own_linear_layers(cell):
    conv, x = DFCConv(3, 4, cell), torch.randn(9, 3, requires_grad=True)
    expected = conv(x, TANGLE.edge_index)
    for owner in list(conv.modules()):
        for name, layer in owner.named_children():
            if isinstance(layer, Linear):
                setattr(owner, name, plain := torch.nn.Linear(1, 1))
                plain.weight, plain.bias = layer.weight, layer.bias
    assert_same_function(conv(x, TANGLE.edge_index), expected, [x])
