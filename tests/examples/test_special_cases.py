from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, global_max_pool, global_mean_pool

from examples import special_cases


def make_mlp(*widths):
    blocks = []
    for before, after in pairwise(widths):
        blocks += [nn.Linear(before, after), nn.LayerNorm(after), nn.LeakyReLU(0.02)]
        nn.init.normal_(blocks[-2].weight)
    return nn.Sequential(*blocks)


def test_an_mlp_is_a_chain_under_a_lan():
    mlp, x = make_mlp(3, 6, 8, 4), torch.randn(3)
    assert_close(special_cases.mlp_as_neurotree(mlp)(x), mlp(x))


def test_a_cnn_is_an_encoder_below_a_lan():
    cnn = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
    mlp, image = make_mlp(8, 8, 5), torch.randn(1, 6, 6)
    assert_close(special_cases.cnn_as_neurotree(cnn, mlp)(image), mlp(cnn(image[None]))[0])


def test_an_rnn_is_a_chain():
    rnn, cell, sequence = nn.RNN(3, 5), nn.RNNCell(3, 5), torch.randn(7, 3)
    cell.load_state_dict({name[:-3]: value for name, value in rnn.state_dict().items()})
    assert_close(special_cases.rnn_as_neurotree(cell)(sequence), rnn(sequence)[0])


def test_a_recursive_network_is_a_binary_tree():
    compose, x = nn.Sequential(nn.Linear(8, 4), nn.Tanh()), torch.randn(5, 4)
    edge_index = torch.tensor([[1, 2, 0, 3], [3, 3, 4, 4]])  # (0 (1 2))
    expected = compose(torch.cat([x[0], compose(torch.cat([x[1], x[2]]))]))
    assert_close(special_cases.recursive_as_neurotree(compose, 4)(x, edge_index)[4], expected)


@pytest.mark.parametrize(
    ("readout", "pool"), [("max", global_max_pool), ("mean", global_mean_pool)]
)
def test_a_gcn_layer_with_readout_is_one_parent_with_an_a_c(readout, pool):
    gcn, x = GCNConv(4, 4), torch.randn(5, 4)
    nn.init.normal_(gcn.bias)
    edge_index = torch.tensor([[0, 1, 1, 2, 3, 0], [1, 0, 2, 1, 0, 2]])
    actual = special_cases.gcn_as_neurotree(gcn, readout)(x, edge_index)
    assert_close(actual, pool(gcn(x, edge_index), None)[0])
