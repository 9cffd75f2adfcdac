"""The layers under PyG's explainers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import GATConv

from tann_pyg.nn import Cell, DFCConv, DFDConv
from tests.helpers import SumCell, assert_same_function, both_layers, edges, randn, step_rows
from tests.strategies import TANGLE


class Subclass(DFCConv):
    def message(self, state):
        return state


@pytest.mark.parametrize("layer", [DFCConv, Subclass])
def test_a_mask_of_zero_cuts_an_edge_given_in_the_callers_order(layer):
    conv, x, edge_index = layer(1, 1, SumCell()), torch.ones(3, 1), edges((1, 2), (0, 1))
    mask = torch.tensor([1.0, 0.0], requires_grad=True)
    set_masks(conv, mask, edge_index, apply_sigmoid=False)
    root = conv(x, edge_index)[2]
    root.backward()
    assert root.item() == 2
    assert mask.grad.tolist() == [1, 1]
    clear_masks(conv)
    assert conv(x, edge_index)[2].item() == 3


@both_layers
@pytest.mark.parametrize("rows", [1024, 1])
def test_under_a_sum_a_mask_acts_as_edge_weights(layer, rows):
    conv, x, mask = layer(2, 2, SumCell()).double(), randn(9, 2), randn(10)
    expected = conv(x, TANGLE.edge_index, mask.sigmoid())
    set_masks(conv, mask, TANGLE.edge_index)
    with step_rows(rows):
        assert_same_function(conv(x, TANGLE.edge_index), expected, [x, mask])


@both_layers
def test_the_mask_does_not_reach_a_convolution_inside_the_cell(layer):
    conv = layer(3, 4, Cell(GATConv(4, 4)))
    given = (torch.randn(9, 3), TANGLE.edge_index, None, TANGLE.sibling_index)
    expected = conv(*given)
    set_masks(conv, torch.ones(10), TANGLE.edge_index, apply_sigmoid=False)
    assert_close(conv(*given), expected)


class Reader(nn.Module):
    """Classifies each of a batch of trees of 15 nodes by the state of one node."""

    def __init__(self, layer, node):
        super().__init__()
        self.conv, self.head, self.node = layer(2, 16, "treelstm"), nn.Linear(16, 2), node

    def forward(self, x, edge_index):
        return self.head(self.conv(x, edge_index)[self.node :: 15])


@pytest.mark.parametrize(
    ("layer", "node", "planted", "path"),
    [(DFCConv, 0, [5, 11], [1, 4, 10]), (DFDConv, 11, [0, 2], [1, 4, 10])],
)
def test_gnn_explainer_finds_a_planted_subtree(layer, node, planted, path):
    """In a binary tree, two marked nodes both have to reach ``node``, along 11 - 5 - 2 - 0."""
    tree = torch.stack([torch.arange(1, 15), torch.arange(14) // 2])
    forest = (tree[:, None] + 15 * torch.arange(64)[:, None]).flatten(1)
    model = Reader(layer, node)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    seen = list(range(15)) if layer is DFCConv else [0, 2, 5, 11]
    for _ in range(150):
        x = (torch.rand(64, 15, 2) < 1 / len(seen)).float()
        optimizer.zero_grad()
        y = x[:, seen].any(dim=1).all(dim=1).long()
        F.cross_entropy(model(x.view(-1, 2), forest), y).backward()
        optimizer.step()

    x = torch.zeros(15, 2)
    x[planted, [0, 1]] = 1
    assert model(x, tree).argmax() == 1
    explanation = Explainer(
        model,
        GNNExplainer(epochs=100, lr=0.1),
        explanation_type="model",
        node_mask_type="object",
        edge_mask_type="object",
        model_config={
            "mode": "multiclass_classification",
            "task_level": "graph",
            "return_type": "raw",
        },
    )(x, tree)
    assert sorted(explanation.node_mask.flatten().topk(2).indices.tolist()) == planted
    assert sorted(explanation.edge_mask.topk(3).indices.tolist()) == path
