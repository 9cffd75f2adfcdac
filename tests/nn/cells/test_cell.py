"""Cells that users compose or write."""

import pytest
import torch
from hypothesis import example, given, settings
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GCNConv, GINConv, GINEConv, SAGEConv, TransformerConv

from tann_pyg.nn import Cell, DFCConv, DFDConv
from tests.helpers import (
    SumCell,
    assert_same_function,
    both_layers,
    chain,
    edges,
    make_layer,
    randn,
)
from tests.oracle import Oracle, convolution
from tests.strategies import TANGLE, dags

# name -> (how to make it, the argument that takes A_c's values, their width)
CONVOLUTIONS = {
    "gcn": (lambda: GCNConv(4, 4), None, None),
    "weighted gcn": (lambda: GCNConv(4, 4), "edge_weight", None),
    "gat": (lambda: GATConv(4, 2, heads=2), None, None),
    "sage": (lambda: SAGEConv(4, 4), None, None),
    "gin": (lambda: GINConv(nn.Linear(4, 4), train_eps=True), None, None),
    "gine": (lambda: GINEConv(nn.Linear(4, 4), edge_dim=2), "edge_attr", 2),
    "transformer": (lambda: TransformerConv(4, 4, edge_dim=2), "edge_attr", 2),
}


@both_layers
@pytest.mark.parametrize("name", CONVOLUTIONS)
@settings(max_examples=4)
@given(dag=dags())
@example(dag=TANGLE)
def test_a_cell_around_a_convolution_matches_the_oracle(layer, name, dag):
    torch.manual_seed(0)
    make, argument, width = CONVOLUTIONS[name]
    inner = make()
    conv = make_layer(layer, Cell(inner), aggr="sum", sibling_dim=width)
    x, attr = randn(dag.num_nodes, 3), None
    if argument:
        attr = randn(len(dag.siblings), *[width] * bool(width)).abs()
    given = (x, dag.edge_index, None, dag.sibling_index, attr)
    oracle = Oracle(conv, convolution(inner, argument, width), "gru", "sum", layer is DFDConv)
    assert_same_function(conv(*given), oracle(*given), [x, attr, *conv.parameters()])


@both_layers
@pytest.mark.parametrize("mix", ["gat", "egnn_c"])
@pytest.mark.parametrize("update", ["rnn", "gru", "mlp", "treelstm", "dagnn", "module"])
def test_each_update_matches_the_oracle(layer, mix, update):
    update = nn.Bilinear(3, 4, 4) if update == "module" else update
    conv, x = make_layer(layer, Cell(mix, update), aggr="sum"), randn(9, 3)
    given = (x, TANGLE.edge_index, None, TANGLE.sibling_index)
    oracle = Oracle(conv, mix, update, "sum", layer is DFDConv)
    assert_same_function(conv(*given), oracle(*given), [x, *conv.parameters()])


class DropoutCell(Cell):
    def __init__(self, channels):
        super().__init__()
        self.from_input = nn.Linear(channels, channels)
        self.from_children = nn.Linear(channels, channels)
        self.dropout = nn.Dropout(0.5)

    def project(self, x):
        return self.from_input(x)

    def update(self, projected, summary):
        return self.dropout(projected + self.from_children(summary)).tanh()


@both_layers
def test_a_users_cell_gets_dropout_and_its_gradients(layer):
    cell, x = DropoutCell(4), randn(9, 4)
    conv = make_layer(layer, cell, 4, 4, aggr="sum")

    def seeded(x):
        torch.manual_seed(1)
        return conv(x, TANGLE.edge_index)

    assert 0.25 < (seeded(x) == 0).double().mean() < 0.75
    assert torch.autograd.gradcheck(seeded, x, fast_mode=True)
    conv.eval()
    oracle = Oracle(conv, "gcn", lambda x, m: cell.update(cell.project(x), m), "sum", conv.downward)
    assert_same_function(seeded(x), oracle(x, TANGLE.edge_index), [x, *conv.parameters()])


def test_a_cells_own_message_gets_the_documented_arguments():
    class Weighted(SumCell):
        def message(self, state, projected, links):
            return state * projected[links.target] * (links.position + 1)[:, None]

    x = torch.tensor([[2.0], [3.0], [10.0]])
    h = DFCConv(1, 1, Weighted())(x, edges((1, 2), (0, 2)))
    assert h.flatten().tolist() == [2, 3, 10 + 3 * 10 * 1 + 2 * 10 * 2]


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_a_layers_own_message_gets_the_documented_arguments(flow):
    class Weighted(DFCConv):
        def message(self, x_j, state, projected, links):
            assert_close(x_j, state)
            return x_j * projected[links.target] + links.position[:, None]

    edge_index = edges((1, 2), (0, 2))
    edge_index = edge_index if flow == "source_to_target" else edge_index.flip(0)
    h = Weighted(1, 1, SumCell(), flow=flow)(torch.tensor([[2.0], [3.0], [10.0]]), edge_index)
    assert h.flatten().tolist() == [2, 3, 10 + 30 + 21]


def test_a_state_may_be_wider_than_the_result():
    class MeanOfSubtree(Cell):
        state_channels = 3  # the mean, the total and the count

        def update(self, projected, summary):
            total, count = summary[:, 1:2] + projected, summary[:, 2:] + 1
            return torch.cat([total / count, total, count], dim=1)

    h = DFCConv(1, 1, MeanOfSubtree())(torch.tensor([[1.0], [3.0], [8.0]]), chain(3))
    assert h.flatten().tolist() == [1, 2, 4]


def test_a_state_of_the_wrong_width_is_named():
    class Narrow(Cell):
        def update(self, projected, summary):
            return projected[:, :1]

    with pytest.raises(ValueError, match=r"Narrow must return states of shape \[1, 2\]"):
        DFCConv(2, 2, Narrow())(torch.ones(3, 2), chain(3))


def test_a_cell_serves_layers_of_one_size():
    cell = Cell()
    first, second = DFCConv(4, 4, cell), DFCConv(4, 4, cell)
    x = torch.randn(3, 4)
    assert_close(first(x, chain(3)), second(x, chain(3)))
    with pytest.raises(ValueError, match="Cell of its own"):
        DFCConv(4, 8, cell)


@pytest.mark.parametrize(
    ("make", "options", "attr", "message"),
    [
        (lambda: Cell("gin"), {}, None, "Unknown mix 'gin'"),
        (lambda: Cell(update="lstm"), {}, None, "Unknown update 'lstm'"),
        (lambda: Cell(GCNConv(4, 4, cached=True)), {}, None, "cached=False"),
        (lambda: Cell(GCNConv(4, 5)), {}, None, "must keep the layer's 4"),
        (lambda: Cell(GCNConv(4, 4)), {"sibling_dim": 2}, None, "takes no edge_attr"),
        (lambda: Cell(SAGEConv(4, 4)), {}, torch.ones(7), "takes no edge_weight"),
        (lambda: "egnn_c", {}, torch.ones(7, 2), "sibling_dim=2"),
    ],
)
def test_structure_that_a_cell_cannot_use_is_refused(make, options, attr, message):
    with pytest.raises(ValueError, match=message):
        conv = DFCConv(3, 4, make(), **options)
        conv(torch.randn(9, 3), TANGLE.edge_index, None, TANGLE.sibling_index, attr)
