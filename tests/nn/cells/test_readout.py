"""PyG's aggregations as ``aggr``."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import aggr as pyg

from tann_pyg.nn import DFCConv, DFDConv
from tests.helpers import SumCell, assert_same_function, both_layers, edges, make_layer, randn
from tests.oracle import Oracle, aggregation
from tests.strategies import TANGLE

DEGREES = torch.tensor([0, 3, 2, 1])
ARGUMENTS = {
    "AttentionalAggregation": lambda: (nn.Linear(4, 1),),
    "DeepSetsAggregation": lambda: (nn.Linear(4, 6), nn.Linear(6, 4)),
    "DegreeScalerAggregation": lambda: (["mean", "max"], ["identity", "amplification"], DEGREES),
    "GRUAggregation": lambda: (4, 4),
    "GraphMultisetTransformer": lambda: (4, 2),
    "LCMAggregation": lambda: (4, 4),
    "LSTMAggregation": lambda: (4, 5),
    "MLPAggregation": lambda: (4, 4, 3),
    "MultiAggregation": lambda: (["mean", "max", pyg.GRUAggregation(4, 4)],),
    "PatchTransformerAggregation": lambda: (4, 4, 2, 4),
    "QuantileAggregation": lambda: ([0.25, 0.5],),
    "Set2Set": lambda: (4, 2),
    "SetTransformerAggregation": lambda: (4,),
    "SortAggregation": lambda: (2,),
}
OPTIONS = {"MLPAggregation": {"num_layers": 1}, "SoftmaxAggregation": {"learn": True}}


@both_layers
@pytest.mark.parametrize("name", sorted({*pyg.__all__} - {"Aggregation", "EquilibriumAggregation"}))
def test_an_aggregation_sees_each_nodes_messages_alone(layer, name):
    aggr = getattr(pyg, name)(*ARGUMENTS.get(name, tuple)(), **OPTIONS.get(name, {}))
    conv, x = make_layer(layer, "gau", aggr=aggr).eval(), randn(13, 3)
    # A second tree puts nodes of different degrees into the steps of both directions.
    edge_index = torch.cat([TANGLE.edge_index, edges((9, 10), (9, 11), (9, 12), (11, 12))], dim=1)
    expected = Oracle.of_cell(conv, "gau", layer is DFDConv, aggregation(aggr))(x, edge_index)
    assert_same_function(conv(x, edge_index), expected, [x, *conv.parameters()])


@both_layers
def test_an_aggregation_over_the_whole_batch_is_refused(layer):
    with pytest.raises(ValueError, match="would depend on the other trees"):
        layer(3, 4, aggr=pyg.EquilibriumAggregation(4, 4, [4]))


@pytest.mark.parametrize(
    ("aggr", "options"),
    [
        ("lstm", {"in_channels": 4, "out_channels": 4}),
        ("gru", {"in_channels": 4, "out_channels": 2}),
    ],
)
def test_a_recurrent_aggregation_by_name_does_not_depend_on_the_batch(aggr, options):
    conv, x = make_layer(DFCConv, "gau", aggr=aggr, aggr_kwargs=options), randn(6, 3)
    together = conv(x, edges((0, 1), (2, 5), (3, 5), (4, 5)))
    assert_close(together[:2], conv(x[:2], edges((0, 1))))


EXTREMES = {
    "max": lambda: ("max", 1),
    "min": lambda: ("min", -1),
    "module": lambda: (pyg.MaxAggregation(), 1),
    "multi": lambda: (pyg.MultiAggregation(["max"]), 1),
    "multi min": lambda: (pyg.MultiAggregation(["min", "min"], mode="mean"), -1),
    "scaler": lambda: (pyg.DegreeScalerAggregation("max", "identity", DEGREES), 1),
    "multi scaler": lambda: (pyg.DegreeScalerAggregation(["max"], ["identity"], DEGREES), 1),
}


@pytest.mark.parametrize("name", EXTREMES)
@pytest.mark.parametrize(
    ("leaves", "shares"),
    [([2, 2, -1], [0.5, 0.5, 0]), ([0, -1, -2], [1, 0, 0]), ([0, -1, 0], [0.5, 0, 0.5])],
)
def test_ties_share_the_gradient_and_an_extreme_of_zero_keeps_all(name, leaves, shares):
    aggr, sign = EXTREMES[name]()
    x = (sign * torch.tensor([*leaves, 0.0])[:, None]).requires_grad_()
    DFCConv(1, 1, SumCell(), aggr=aggr)(x, edges((0, 3), (1, 3), (2, 3)))[3].backward()
    assert x.grad.flatten().tolist() == [*shares, 1]
