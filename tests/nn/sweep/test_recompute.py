"""``recompute=True``, and the memory that a sweep holds."""

import weakref

import pytest
import torch
from torch import nn
from torch.profiler import profile

from tann_pyg.nn import Cell, DFCConv
from tann_pyg.nn.cells import CELLS
from tests.helpers import assert_same_function, both_layers, step_rows
from tests.oracle import Oracle
from tests.strategies import TANGLE


@both_layers
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("rows", [2, 100])
def test_a_recomputed_sweep_matches_the_oracle(layer, cell, rows):
    options = {"arity": 9} if cell == "nary_treelstm" else {}
    conv = layer(3, 4, cell, recompute=True, **options).double()
    table = torch.randn(4, 3, dtype=torch.double, requires_grad=True)
    weight = torch.rand(TANGLE.edge_index.size(1), dtype=torch.double, requires_grad=True)
    index, graph = torch.arange(9) % 4, (TANGLE.edge_index, weight, TANGLE.sibling_index)
    expected = Oracle.of_cell(conv, cell, layer is not DFCConv)(table[index], *graph)
    with step_rows(rows):
        for actual in (conv(table, *graph, x_index=index), conv(table[index], *graph)):
            assert_same_function(actual, expected, [table, weight, *conv.parameters()])


class Noisy(Cell):
    def update(self, projected, summary):
        return nn.functional.dropout(projected + summary).tanh()


@both_layers
def test_dropout_and_second_derivatives_are_those_of_the_plain_sweep(layer):
    conv, x = layer(4, 4, Noisy()), torch.randn(9, 4, requires_grad=True)
    slopes = []
    for conv.recompute in (True, False):
        torch.manual_seed(0)
        with step_rows(3):
            h = conv(x, TANGLE.edge_index)
        slopes += torch.autograd.grad(h.square().sum(), x, create_graph=True)
    assert_same_function(*slopes, [x])


def test_a_sweep_that_is_never_differentiated_is_freed():
    x = torch.randn(9, 3, requires_grad=True)
    with step_rows(2):
        DFCConv(3, 4, recompute=True)(x, TANGLE.edge_index)
    x = weakref.ref(x)
    assert x() is None


def peak_in_states(native, recompute, train):
    """The most bytes that tensors held at once, in multiples of all nodes' states."""
    size, width = 4000, 32
    edge_index = torch.stack([torch.arange(1, size), torch.arange(size - 1) // 2])
    conv, x = DFCConv(width, width, recompute=recompute, native=native), torch.randn(size, width)
    with step_rows(128), torch.set_grad_enabled(train), profile(profile_memory=True) as profiler:
        h = conv(x, edge_index, out_index=torch.tensor([0]))
        if train:
            h.sum().backward()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    sizes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return torch.tensor(sizes).cumsum(0).max().item() / (4 * size * width)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
@pytest.mark.parametrize(("native", "least", "usual"), [(False, 2, 6), (True, 1, 4)])
def test_inference_holds_the_states_alone_and_recomputing_little_more(native, least, usual):
    assert 1 <= peak_in_states(native, recompute=False, train=False) < 1.6
    assert least <= peak_in_states(native, recompute=True, train=True) < 3
    assert peak_in_states(native, recompute=False, train=True) > usual


class Lazy(Noisy):
    def __init__(self):
        super().__init__()
        self.from_input = nn.LazyLinear(4)

    def project(self, x):
        return self.from_input(x)


def test_a_cells_own_lazy_weights_leave_the_first_gradients_right():
    x, results = torch.randn(9, 4, requires_grad=True), []
    for recompute in (True, False):
        torch.manual_seed(0)
        results.append(DFCConv(4, 4, Lazy(), recompute=recompute)(x, TANGLE.edge_index))
    assert_same_function(*results, [x])
