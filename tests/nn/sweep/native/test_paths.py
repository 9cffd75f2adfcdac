"""What takes the eager sweep, and how a trace keeps up with a layer that changes."""

import copy
import logging
import pickle
import random
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric.nn import GCNConv

from tann_pyg.nn import Cell, DFCConv
from tests.helpers import SumCell, assert_native_matches, both_layers, chain
from tests.strategies import TANGLE

EDGES = TANGLE.edge_index


def eager_twin(conv):
    twin = copy.deepcopy(conv)
    twin.native = False
    return twin


def assert_eager(conv, reason, *given):
    """The call takes the eager sweep for that reason, and gives what forcing that gives."""
    given, twin = given or (torch.randn(9, 4), EDGES), eager_twin(conv)
    assert torch.equal(conv(*given), twin(*given))
    assert conv.last_path.name == "eager"
    assert reason in conv.last_path.reason


def test_a_layer_says_which_sweep_it_took():
    conv, x = DFCConv(4, 4), torch.randn(9, 4)
    assert conv.last_path is None
    conv(x, EDGES)
    assert conv.last_path.name == "native", conv.last_path.reason
    conv.native = False
    assert_eager(conv, "native is False")


def test_other_types_and_contexts():
    assert_eager(DFCConv(4, 4).double(), "x is torch.float64", torch.ones(9, 4).double(), EDGES)
    assert_eager(DFCConv(4, 4), "edge_attr is torch.int64", torch.ones(9, 4), EDGES, EDGES[0])
    with torch.autocast("cpu"):
        assert_eager(DFCConv(4, 4), "autocast")
    with FlopCounterMode(display=False) as counter:
        assert_eager(DFCConv(4, 4), "tracing or transforming")
    assert counter.get_total_flops() > 0


def test_a_lazy_layer_is_native_from_its_second_call():
    conv, x = DFCConv(-1, 4), torch.randn(9, 3)
    first = conv(x, EDGES)
    assert conv.last_path == ("eager", "some weights are still lazy")
    assert_close(conv(x, EDGES), first)
    assert conv.last_path.name == "native", conv.last_path.reason


@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward"])
def test_a_hook_that_is_added_later_is_called_until_it_is_removed(kind):
    conv, x, calls = DFCConv(4, 4), torch.randn(4, 4, requires_grad=True), []
    conv(x, chain(4))
    register = getattr(conv.cell.rule.from_children, f"register_{kind}_hook")
    with register(lambda *_: calls.append(1)):
        conv(x, chain(4)).sum().backward()
    assert len(calls) == 3
    assert "Linear has a hook" in conv.last_path.reason
    assert_native_matches(conv, x, chain(4))


def test_a_hook_on_all_modules_is_called():
    conv, seen = DFCConv(4, 4), set()
    with nn.modules.module.register_module_forward_hook(lambda own, *_: seen.add(own)):
        conv(torch.randn(9, 4), EDGES)
    assert conv.cell.rule.norm in seen


def test_a_hook_on_a_weight_sees_its_gradient_once():
    conv, seen = DFCConv(4, 11), []
    weight = conv.cell.rule.from_input.weight
    weight.register_hook(seen.append)
    conv(torch.randn(9, 4), EDGES).sum().backward()
    assert conv.last_path.name == "native", conv.last_path.reason
    assert_close(seen, [weight.grad])


class Applying(Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def update(self, projected, summary):
        return self.function(projected + summary)


OUTSIDE = torch.ones(4)
SCHEDULER = torch.optim.lr_scheduler.ExponentialLR(torch.optim.SGD([nn.Parameter(OUTSIDE)]), 0.5)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda h: h.sort(1)[0], "lacks aten.sort"),
        (lambda h: h - h.mean(0), "mixes the rows"),
        (lambda h: h.flip(0), "mixes the rows"),
        (lambda h: h + h[:1], "mixes the rows"),
        (lambda h: h if (h > 100).any() else -h, "depend on its numbers"),
        (lambda h: h * h[0, 0].item(), "depend on its numbers"),
        (lambda h: h * max(h.flatten().tolist()), "tolist"),
        (lambda h: h * torch.tensor([h.new_ones(())]), "reads its numbers"),
        (lambda h: h * SCHEDULER.get_last_lr()[0], "may change unseen"),
        (lambda h: h.half().float(), "float16"),
        (lambda h: h * OUTSIDE, "may change unseen"),
        (lambda h: h * (random.random() < 2), "may change unseen"),
        (lambda h: h * (np.random.rand() < 2), "may change unseen"),
        (lambda h: print(end="") or h, "calls print"),
    ],
)
def test_a_function_that_cannot_be_traced(function, reason):
    assert_eager(DFCConv(4, 4, Applying(function)), reason)


def test_a_convolution_that_makes_its_own_edges():
    given = torch.randn(9, 4), EDGES, None, TANGLE.sibling_index
    assert_eager(DFCConv(4, 4, Cell(GCNConv(4, 4))), "", *given)


def test_tracing_leaves_no_mark_on_a_cell_that_keeps_count():
    conv = DFCConv(4, 4, SumCell())
    assert_eager(conv, "change its attributes")
    assert conv.cell.rows == 9
    norm, pairs = nn.BatchNorm1d(4), torch.tensor([[0, 1], [2, 3]])
    assert_eager(DFCConv(4, 4, Applying(norm)), "changes its own tensors", torch.randn(4, 4), pairs)
    assert norm.num_batches_tracked == 2


def test_tracing_leaves_no_mark_on_a_list_that_collects_states():
    states = []
    conv = DFCConv(4, 4, Applying(lambda h: states.append(h) or h))
    assert_close(conv(torch.randn(3, 4), chain(3)), torch.cat(states))


def test_a_position_beyond_a_table_is_torchs_error():
    class Looking(Cell):
        def __init__(self):
            super().__init__()
            self.places = nn.Embedding(2, 4)

        def message(self, state, projected, links):
            return state + self.places(links.position)

    conv, x = DFCConv(4, 4, Looking()), torch.randn(9, 4, requires_grad=True)
    assert_native_matches(conv, x, chain(9))
    for position in (torch.full((8,), 2), torch.full((8,), -1)):
        with pytest.raises(IndexError):
            conv(x, chain(9), position=position)


SCALE, SETTINGS = 1.0, {"scale": 1.0}


class Scaled(Cell):
    by_class = 1.0

    def __init__(self):
        super().__init__()
        self.by_attribute, self.by_list, self.options = 1.0, [1.0], SimpleNamespace(scale=1.0)
        self.by_tensor, self.inner = torch.ones(1), nn.Identity()
        self.register_buffer("by_buffer", torch.ones(1))

    def update(self, projected, summary):
        scale = self.by_class * self.by_attribute * self.by_list[0] * self.options.scale * SCALE
        scale *= SETTINGS["scale"] if self.training else 2
        return self.inner(projected) * scale * self.by_tensor * self.by_buffer


CHANGES = {
    "attribute": lambda cell, patch: setattr(cell, "by_attribute", 2.0),
    "list": lambda cell, patch: cell.by_list.insert(0, 2.0),
    "options": lambda cell, patch: setattr(cell.options, "scale", 2.0),
    "class": lambda cell, patch: patch.setattr(Scaled, "by_class", 2.0),
    "method": lambda cell, patch: patch.setattr(Scaled, "project", lambda _, x: 2 * x, False),
    "global": lambda cell, patch: patch.setitem(globals(), "SCALE", 2.0),
    "settings": lambda cell, patch: patch.setitem(SETTINGS, "scale", 2.0),
    "mode": lambda cell, patch: cell.eval(),
    "tensor": lambda cell, patch: setattr(cell, "by_tensor", torch.tensor([2.0])),
    "buffer": lambda cell, patch: cell.by_buffer.mul_(2),
    "data": lambda cell, patch: setattr(cell.by_buffer, "data", torch.full((4,), 2.0)),
    "module": lambda cell, patch: setattr(cell, "inner", nn.LeakyReLU(2.0)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_the_cell_takes_effect(name, monkeypatch):
    conv, x = DFCConv(4, 4, Scaled()), -torch.rand(9, 4)
    assert torch.equal(conv(x, EDGES), x)
    CHANGES[name](conv.cell, monkeypatch)
    assert torch.equal(conv(x, EDGES), 2 * x)
    assert conv.last_path.name == "native", conv.last_path.reason


def test_cells_that_repeat_different_functions_have_different_programs():
    class Chained(Cell):
        def update(self, projected, summary):
            return self.functions[2](self.functions[1](self.functions[0](projected)))

    double, shift, x = (lambda h: 2 * h), (lambda h: h + 1), torch.randn(1, 4)
    for last in (double, shift, torch.ops.aten.neg, torch.ops.aten.abs):
        conv = DFCConv(4, 4, Chained())
        conv.cell.functions = [double, shift, last]
        assert torch.equal(conv(x, chain(1)), last(2 * x + 1))
        assert conv.last_path.name == "native", conv.last_path.reason


def test_a_change_to_a_module_of_settings_takes_effect():
    settings, name, x = ModuleType("settings"), "scale", torch.randn(1, 4)
    conv = DFCConv(4, 4, Applying(lambda h: h * getattr(settings, name)))
    for settings.scale in (1, 2):
        assert torch.equal(conv(x, chain(1)), x * settings.scale)


def test_what_no_step_uses_is_no_obstacle():
    class Untidy(Cell):
        def __init__(self):
            super().__init__()
            self.log, self.table, self.OUTSIDE = logging.getLogger(), np.ones(3), nn.Linear(4, 4)

        def describe(self):
            print(self)

        def update(self, projected, summary):
            return self.OUTSIDE(projected + summary) / np.prod(projected.shape[1:])

    assert_native_matches(DFCConv(4, 4, Untidy()), torch.randn(9, 4), EDGES)


def test_a_change_to_a_closure_takes_effect():
    scale, x = 1, torch.randn(1, 4)
    conv = DFCConv(4, 4, Applying(lambda h: h * scale))
    for scale in (1, 2):
        assert torch.equal(conv(x, chain(1)), x * scale)
        assert conv.last_path.name == "native", conv.last_path.reason


def test_a_cell_that_changes_every_few_calls_is_not_traced_each_time():
    conv, x, names = DFCConv(4, 4, Scaled()), torch.randn(9, 4), []
    for scale in [*sorted([*range(20)] * 2), *[19] * 20]:
        conv.cell.by_attribute = scale
        assert torch.equal(conv(x, EDGES), x * scale)
        names.append(conv.last_path.name)
    assert (names[0], names[39], names[-1]) == ("native", "eager", "native")


@both_layers
def test_weights_that_are_edited_through_data_take_effect(layer):
    conv, x = layer(4, 4, aggr="position"), torch.randn(9, 4, requires_grad=True)
    assert_native_matches(conv, x, EDGES)
    for number, weight in enumerate(conv.parameters()):
        if number % 2:
            weight.data.mul_(-2)
        else:
            weight.data = torch.randn_like(weight)
    assert_native_matches(conv, x, EDGES)


def test_layers_of_one_build_keep_their_own_weights_tied_or_not():
    x = torch.randn(9, 4, requires_grad=True)
    for is_tied in (False, True, False):
        conv = DFCConv(4, 4, "treelstm")
        if is_tied:
            conv.cell.rule.from_children.weight = conv.cell.rule.from_input.weight
        assert_native_matches(conv, x, EDGES)


@both_layers
def test_a_layer_that_has_run_can_be_copied_and_pickled(layer):
    conv, x = layer(4, 4), torch.randn(9, 4)
    size, expected = len(pickle.dumps(conv)), conv(x, EDGES)
    assert len(pickle.dumps(conv)) == size
    twins = [copy.deepcopy(conv), pickle.loads(pickle.dumps(conv))]
    conv.reset_parameters()
    for twin in twins:
        assert torch.equal(twin(x, EDGES), expected)
        assert twin.last_path.name == "native"
