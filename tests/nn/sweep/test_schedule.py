import pytest
import torch
from hypothesis import given

from tann_pyg.nn import DFCConv, DFDConv, Schedule
from tests.helpers import assert_same_function, both_layers, chain, make_layer, randn
from tests.strategies import TANGLE, dags


@given(dags())
def test_height_and_depth_are_longest_paths(dag):
    def longest(node, pairs):
        return max((longest(a, pairs) + 1 for a, b in pairs if b == node), default=0)

    nodes, turned = range(dag.num_nodes), [pair[::-1] for pair in dag.edges]
    for schedule in (
        Schedule(dag.edge_index, dag.num_nodes),
        Schedule(dag.edge_index.flip(0), dag.num_nodes, flow="target_to_source"),
    ):
        assert schedule.height.tolist() == [longest(node, dag.edges) for node in nodes]
        assert schedule.depth.tolist() == [longest(node, turned) for node in nodes]


def test_one_schedule_serves_a_stack_of_different_layers():
    layers = [(DFCConv, "gau"), (DFDConv, "gau"), (DFCConv, "lan"), (DFDConv, "lan")]
    stack = torch.nn.ModuleList(make_layer(layer, cell, 4, 4) for layer, cell in layers)
    x = randn(9, 4)

    def run(schedule):
        h = x
        for siblings in (None, TANGLE.sibling_index):
            for conv in stack:
                h = conv(h, TANGLE.edge_index, sibling_index=siblings, schedule=schedule)
        return h

    assert_same_function(run(Schedule(TANGLE.edge_index)), run(None), [x, *stack.parameters()])


@both_layers
def test_a_schedule_first_used_for_inference_also_serves_training(layer):
    conv, x, schedule = make_layer(layer, "treelstm"), randn(4, 3), Schedule(chain(4))
    with torch.inference_mode():
        conv(x, chain(4), schedule=schedule)
    assert_same_function(conv(x, chain(4), schedule=schedule), conv(x, chain(4)), [x])


@both_layers
@pytest.mark.parametrize(
    "arguments", [(chain(3).flip(0),), (chain(3), 4), (chain(3), 3, "target_to_source")]
)
def test_the_schedule_of_another_graph_is_refused(layer, arguments):
    with pytest.raises(ValueError, match="made for another graph"):
        layer(3, 4)(torch.ones(3, 3), chain(3), schedule=Schedule(*arguments))


def test_a_schedule_notices_edges_that_were_edited_in_place():
    edge_index = chain(3)
    schedule = Schedule(edge_index)
    edge_index[1, 0] = 2
    with pytest.raises(ValueError, match="made for another graph"):
        DFCConv(3, 4)(torch.ones(3, 3), edge_index, schedule=schedule)
