"""What PyG's users expect of any layer, for both of ours."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GATConv, GCNConv, GINEConv, Sequential, global_mean_pool

from tann_pyg.nn import Cell, DFCConv, DFDConv
from tests.helpers import (
    assert_same_function,
    both_layers,
    chain,
    every_cell,
    make_layer,
    randn,
)
from tests.strategies import TANGLE

EDGES, SIBLINGS = TANGLE.edge_index, TANGLE.sibling_index
some_cells = pytest.mark.parametrize("cell", ["gaau", "lan", "treelstm"])


@both_layers
@pytest.mark.parametrize("replaced", [GCNConv, GINEConv])
def test_it_replaces_a_convolution_in_a_model_that_then_learns(layer, replaced):
    width = 2 if replaced is GINEConv else None
    graphs = [
        Data(torch.randn(9, 3), EDGES, torch.rand(10, *[2] * bool(width)), y=number % 2)
        for number in range(6)
    ]
    batch = Batch.from_data_list(graphs)
    given = (batch.x, batch.edge_index, batch.edge_attr, batch.batch)

    def model_around(conv):
        steps = [(conv, "x, edge_index, attr -> x"), nn.ReLU(inplace=True)]
        steps += [(global_mean_pool, "x, batch -> x"), nn.Linear(16, 2)]
        return Sequential("x, edge_index, attr, batch", steps)

    original = GINEConv(nn.Linear(3, 16), edge_dim=2) if width else GCNConv(3, 16)
    model = model_around(layer(3, 16, edge_dim=width))
    assert model(*given).shape == model_around(original)(*given).shape
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(30):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(*given), batch.y)
        loss.backward()
        optimizer.step()
    assert loss < 0.1


def test_both_layers_stack_in_sequential():
    up, down, x = DFCConv(3, 4), DFDConv(4, 5), torch.randn(9, 3)
    model = Sequential("x, edge_index", [(up, "x, edge_index -> x"), (down, "x, edge_index -> x")])
    assert_close(model(x, EDGES), down(up(x, EDGES), EDGES))


@both_layers
@every_cell
@pytest.mark.parametrize("first", [1, 2], ids=["lone node", "one edge"])
def test_one_call_initialises_a_lazy_layer(layer, cell, first):
    conv = layer(-1, 4, cell, edge_dim=-1)
    conv(torch.randn(first, 3), chain(first), torch.randn(first - 1, 2))
    shapes = {name: value.shape for name, value in layer(3, 4, cell, edge_dim=2).named_parameters()}
    assert {name: value.shape for name, value in conv.named_parameters()} == shapes


@both_layers
@some_cells
def test_a_layer_that_is_still_lazy_can_be_copied_reset_and_loaded(layer, cell):
    lazy, trained, x = layer(-1, 4, cell), layer(3, 4, cell), torch.randn(9, 3)
    lazy.reset_parameters()
    lazy.load_state_dict(layer(-1, 4, cell).state_dict())
    for twin in (copy.deepcopy(lazy), pickle.loads(pickle.dumps(lazy))):
        assert twin(torch.randn(9, 7), EDGES).shape == (9, 4)
    lazy.load_state_dict(trained.state_dict())
    assert_close(lazy(x, EDGES), trained(x, EDGES))


@both_layers
def test_a_lazy_layer_names_a_later_input_of_another_width(layer):
    conv = layer(-1, 4)
    conv(torch.randn(3, 3), chain(3))
    with pytest.raises(ValueError, match=r"\[N, 3\], not \[3, 5\]"):
        conv(torch.randn(3, 5), chain(3))


@both_layers
@pytest.mark.parametrize("cell", ["egnn_a", "laan", "treelstm", "nary_treelstm", "dagnn", "conv"])
def test_reset_parameters_draws_every_weight_anew(layer, cell):
    aggr = None if cell == "nary_treelstm" else ["position", "max"]
    conv = layer(3, 4, Cell(GATConv(4, 4)) if cell == "conv" else cell, aggr=aggr, edge_dim=2)
    for parameter in conv.parameters():
        nn.init.constant_(parameter, 77)
    conv.reset_parameters()
    assert [name for name, value in conv.named_parameters() if (value == 77).any()] == []


def test_repr():
    assert repr(DFCConv(3, 4)) == "DFCConv(3, 4, cell=gau)"
    assert repr(DFDConv(-1, 4, "treelstm")) == "DFDConv(-1, 4, cell=treelstm)"


@both_layers
@some_cells
def test_the_other_flow_swaps_the_rows_of_edge_index_alone(layer, cell):
    conv = make_layer(layer, cell)
    turned = make_layer(layer, cell, flow="target_to_source")
    turned.load_state_dict(conv.state_dict())
    x, weight = randn(9, 3), randn(10)
    h = turned(x, EDGES.flip(0), weight, SIBLINGS)
    assert_same_function(h, conv(x, EDGES, weight, SIBLINGS), [x, weight])


@both_layers
@pytest.mark.parametrize("convert", [EdgeIndex, torch.Tensor.int], ids=["EdgeIndex", "int32"])
def test_other_kinds_of_index(layer, convert):
    conv, x = layer(3, 4), torch.randn(9, 3)
    h = conv(x, convert(EDGES.contiguous()), None, convert(SIBLINGS.contiguous()))
    assert type(h) is torch.Tensor
    assert_close(h, conv(x, EDGES, None, SIBLINGS))


@both_layers
@every_cell
def test_copies_give_the_same_result_and_share_nothing(layer, cell):
    conv, given = make_layer(layer, cell), (randn(9, 3), EDGES, None, SIBLINGS)
    expected = conv(*given)
    loaded = make_layer(layer, cell)
    loaded.load_state_dict(conv.state_dict())
    copies = [copy.deepcopy(conv), pickle.loads(pickle.dumps(conv)), loaded]
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    for twin in copies:
        assert_close(twin(*given), expected)


@both_layers
@pytest.mark.parametrize("cell", ["gaau", "treelstm"])
def test_any_one_parameter_may_be_the_only_one_that_learns(layer, cell):
    conv, given = make_layer(layer, cell), (randn(9, 3).detach(), EDGES, None, SIBLINGS)
    parameters = list(conv.parameters())
    expected = torch.autograd.grad(conv(*given).square().sum(), parameters)
    assert not conv.requires_grad_(False)(*given).requires_grad
    for parameter, grad in zip(parameters, expected, strict=True):
        conv.requires_grad_(False).zero_grad()
        parameter.requires_grad_()
        conv(*given).square().sum().backward()
        assert_close(parameter.grad, grad)
        assert sum(each.grad is not None for each in parameters) == 1


@both_layers
@every_cell
def test_autocast_stays_near_full_precision(layer, cell):
    # Under max, rounding may pick another child, and with it a very different gradient.
    aggr = None if cell == "nary_treelstm" else "mean"
    conv = make_layer(layer, cell, 3, 16, edge_dim=2, aggr=aggr).float()
    x = torch.randn(9, 3, requires_grad=True)
    given = (EDGES, torch.randn(10, 2), SIBLINGS, torch.rand(7))
    expected = conv(x, *given)
    # After another layer, the input is in half precision too.
    for dtype in (torch.float32, torch.bfloat16):
        with torch.autocast("cpu", torch.bfloat16):
            h = conv(x.to(dtype), *given)
        assert (h - expected).abs().mean() < 0.03
        found, wanted = (
            torch.autograd.grad(out.sum(), x, retain_graph=True)[0] for out in (h, expected)
        )
        assert F.cosine_similarity(found.flatten(), wanted.flatten(), dim=0) > 0.9


@both_layers
@pytest.mark.parametrize("aggr", ["max", "position", "softmax", ["min", "sum"]], ids=str)
def test_autocast_with_other_aggregations(layer, aggr):
    conv, x = layer(3, 16, aggr=aggr), torch.randn(9, 3, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        h = conv(x, EDGES, None, SIBLINGS)
    h.sum().backward()
    assert (h - conv(x, EDGES, None, SIBLINGS)).abs().mean() < 0.03
    assert x.grad.isfinite().all()


@both_layers
@some_cells
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(layer, cell, reentrant):
    conv, x = make_layer(layer, cell), randn(9, 3)
    inputs = [x, *conv.parameters()]
    expected = torch.autograd.grad(conv(x, EDGES, None, SIBLINGS).sum(), inputs, allow_unused=True)
    checkpoint(conv, x, EDGES, None, SIBLINGS, use_reentrant=reentrant).sum().backward()
    assert_close([value.grad for value in inputs], list(expected))


@both_layers
@every_cell
def test_second_derivatives(layer, cell):
    conv = make_layer(layer, cell, **{"max_depth": 1} if cell in ("lan", "laan") else {})
    names = [name for name, _ in conv.named_parameters()]

    def run(x, weight, sibling_weight, *parameters):
        given = (x, EDGES, weight, SIBLINGS, sibling_weight)
        return torch.func.functional_call(conv, dict(zip(names, parameters, strict=True)), given)

    # As one vector, so that the check takes one random direction and not one for each tensor.
    parts = [randn(9, 3), randn(10), randn(7), *conv.parameters()]

    def flat(vector):
        pieces = vector.split([part.numel() for part in parts])
        return run(*map(torch.Tensor.view_as, pieces, parts))

    vector = nn.utils.parameters_to_vector(parts).detach().requires_grad_()
    assert torch.autograd.gradgradcheck(flat, vector, fast_mode=True)


# Dynamo raises and hides this one itself, wherever it resumes after a break in the graph.
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
@both_layers
def test_a_compiled_model_does_not_recompile_for_each_batch(layer):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.before, self.conv, self.after = nn.Linear(3, 4), layer(4, 4), nn.Linear(4, 2)

        def forward(self, x, edge_index):
            return self.after(self.conv(self.before(x).relu(), edge_index).tanh())

    graphs, counts = [], []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    model = Model()
    compiled = torch.compile(model, backend=backend)
    for length in (2, 3, 5, 9, 12):
        x, edge_index = torch.randn(length, 3), chain(length)
        assert_same_function(compiled(x, edge_index), model(x, edge_index), model.parameters())
        counts.append(len(graphs))
    # The second batch makes the sizes symbolic, as it does for any model.
    assert 0 < counts[0] <= counts[1] == counts[-1]
