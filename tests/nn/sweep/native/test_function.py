"""The native sweep under autograd."""

import copy
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from tann_pyg.nn import Cell, DFCConv
from tann_pyg.nn.sweep.native import runner
from tests.helpers import both_layers, chain, every_cell
from tests.strategies import TANGLE, random_dag

EDGES, SIBLINGS = TANGLE.edge_index, TANGLE.sibling_index


def assert_as_eager(conv, run, width=4):
    """``run(layer, x)`` gives the same on both sweeps."""
    x, twin = torch.randn(9, width, requires_grad=True), copy.deepcopy(conv)
    twin.native = False
    assert_close(run(conv, x), run(twin, x), atol=1e-4, rtol=1e-4, equal_nan=True)
    assert conv.last_path.name == "native", conv.last_path.reason


def gradients(total, conv, x, **options):
    return torch.autograd.grad(total, [x, *conv.parameters()], materialize_grads=True, **options)


@both_layers
def test_several_forward_passes_may_come_before_a_backward_one(layer):
    def run(conv, x):
        first, second = conv(x, EDGES), conv(x[:5] * 2, chain(5))
        third = conv(first, EDGES, None, SIBLINGS)
        return [
            gradients(h.square().sum(), conv, x, retain_graph=True)
            for h in (first, second, third, first)
        ]

    assert_as_eager(layer(4, 4, "treelstm"), run)


@both_layers
@pytest.mark.parametrize("cell", ["gaau", "lan", "treelstm"])
def test_second_derivatives_of_a_layer_that_is_applied_twice(layer, cell):
    def run(conv, x):
        h = conv(conv(x, EDGES), EDGES, x.sum() * x.new_ones(10) / 9, SIBLINGS)
        slopes = gradients(h.sin().sum(), conv, x, create_graph=True)
        return slopes, gradients(sum(each.tanh().sum() for each in slopes) / 100, conv, x)

    assert_as_eager(layer(4, 4, cell), run)


def test_second_derivatives_are_those_of_the_weights_and_attributes_that_ran():
    def run(conv, x):
        doubled = {name: 2 * weight for name, weight in conv.named_parameters()}
        h = torch.func.functional_call(conv, doubled, (x, EDGES))
        conv.cell.rule.norm.eps = 100
        (slope,) = torch.autograd.grad(h.sin().sum(), x, create_graph=True)
        return gradients(slope.square().sum(), conv, x)

    assert_as_eager(DFCConv(4, 4), run)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_layers_first_call_may_be_under_a_checkpoint(reentrant):
    runner._shelf.cache_clear()

    def run(conv, x):
        checkpoint(conv, x, EDGES, use_reentrant=reentrant).sum().backward()
        return [weight.grad for weight in conv.parameters()]

    assert_as_eager(DFCConv(4, 4), run)


def test_a_layers_first_call_may_be_in_inference_mode():
    runner._shelf.cache_clear()

    def run(conv, x):
        with torch.inference_mode():
            first = conv(x, EDGES)
        return first, gradients(conv(x, EDGES).sum(), conv, x)

    assert_as_eager(DFCConv(4, 4), run)


def test_any_one_weight_may_be_the_only_one_that_learns():
    def run(conv, x):
        for weight in conv.parameters():
            conv.requires_grad_(False)
            weight.requires_grad_()
            conv(x.detach(), EDGES).square().sum().backward()
        return [weight.grad for weight in conv.parameters()]

    assert_as_eager(DFCConv(4, 4, "treelstm"), run)


@both_layers
@every_cell
def test_nan_reaches_the_nodes_that_depend_on_it_and_no_others(layer, cell):
    def run(conv, x):
        x = x.index_put((torch.tensor(4), torch.tensor(1)), x.new_tensor(torch.nan))
        h = conv(x, EDGES)
        assert 1 < h.isnan().any(dim=1).sum() < 9
        return h, gradients(h.sum(), conv, x)[0].isnan().any(dim=1)

    options = {"nary_treelstm": {"arity": 3}, "lan": {"max_depth": 1}, "laan": {"max_depth": 1}}
    assert_as_eager(layer(4, 4, cell, **options.get(cell, {})), run)


def test_a_weight_that_changed_since_the_forward_pass_is_an_error():
    conv = DFCConv(4, 4)
    h = conv(torch.randn(9, 4), EDGES)
    conv.reset_parameters()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        h.sum().backward()


def test_a_weight_that_changed_its_type_since_the_forward_pass_is_an_error():
    conv = DFCConv(4, 4)
    h = conv(torch.randn(9, 4), EDGES)
    conv.half()
    with pytest.raises(RuntimeError, match="changed its shape, type or device"):
        h.sum().backward()


class Entangled(Cell):
    """Two pairs of weights get equal gradients, and one is read in two layouts."""

    def __init__(self):
        super().__init__()
        shapes = [(4, 4), (4, 4), (4,), (4,), (4, 1)]
        self.weights = nn.ParameterList(torch.randn(shape) / 3 for shape in shapes)
        self.register_buffer("steps", torch.zeros(()))

    def message(self, state, projected, links):
        first, second, bias, other_bias, _ = self.weights
        return nn.functional.linear(state, first + second, bias + other_bias)

    def leaf(self, projected):
        return projected * self.weights[4].t()

    def update(self, projected, summary):
        return (projected + summary @ self.weights[4]).tanh()


def test_gradients_accumulate_in_memory_of_their_own():
    def run(conv, x):
        for _ in range(3):
            h = conv(x, EDGES, weights := x.new_ones(10))
            conv.cell.steps += 1
            weights += 1
            h.sum().backward()
        return [weight.grad for weight in conv.parameters()]

    assert_as_eager(DFCConv(4, 4, Entangled()), run)


def test_a_call_holds_on_to_nothing():
    conv, x = DFCConv(4, 4), torch.randn(9, 4, requires_grad=True)
    h = conv(x, EDGES)
    x, h = weakref.ref(x), weakref.ref(h)
    assert (x(), h()) == (None, None)


def test_a_large_result_is_an_ordinary_tensor():
    conv, x = DFCConv(4, 64, "ran"), torch.randn(20_000, 4, requires_grad=True)
    edge_index = random_dag(len(x)).edge_index
    found = conv(x, edge_index).mul_(2)
    conv.native = False
    expected = 2 * conv(x, edge_index)
    assert_close(found, expected, atol=1e-4, rtol=0)
    grads = [torch.autograd.grad(h[-50:].square().sum(), x) for h in (found, expected)]
    assert_close(*grads, atol=1e-3, rtol=1e-3)
