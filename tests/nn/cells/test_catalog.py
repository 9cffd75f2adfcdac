"""Every built-in cell against the oracle, in values and all gradients."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from tann_pyg.nn import DFCConv, DFDConv
from tann_pyg.nn.cells import CELLS
from tests.helpers import (
    assert_same_function,
    both_layers,
    chain,
    edges,
    every_cell,
    make_layer,
    randn,
    step_rows,
)
from tests.oracle import RECIPES, Oracle
from tests.strategies import SMALL, TANGLE, dags


def check(layer, cell, dag, links=None, siblings=None, aggr=None, **options):
    """``links``: none, "weights" or "features". ``siblings``: also "plain"."""
    torch.manual_seed(dag.num_nodes)
    edge_attr = sibling_attr = None
    if links:
        edge_attr = randn(len(dag.edges), *[2] * (links == "features"))
        options["edge_dim"] = 2 if links == "features" else None
    if siblings in ("weights", "features"):
        wide = siblings == "features" and cell.startswith("egnn")
        sibling_attr = randn(len(dag.siblings), *[3] * wide)
        options["sibling_dim"] = 3 if wide else None
    conv = make_layer(layer, cell, aggr=aggr, **options)
    x = randn(dag.num_nodes, 3)
    given = (x, dag.edge_index, edge_attr, dag.sibling_index if siblings else None, sibling_attr)
    expected = Oracle.of_cell(conv, cell, layer is DFDConv, aggr)(*given)
    assert_same_function(conv(*given), expected, [x, edge_attr, sibling_attr, *conv.parameters()])


def test_the_oracle_knows_every_cell():
    assert set(RECIPES) == set(CELLS)


@both_layers
@every_cell
@settings(max_examples=10)
@given(
    dag=dags(),
    links=st.sampled_from([None, "weights", "features"]),
    siblings=st.sampled_from([None, "plain", "weights", "features"]),
    rows=st.sampled_from([1024, 1, 2]),
)
@example(dag=TANGLE, links=None, siblings=None, rows=1024)
@example(dag=TANGLE, links=None, siblings=None, rows=2)
@example(dag=TANGLE, links="weights", siblings="plain", rows=1024)
@example(dag=TANGLE, links="features", siblings="features", rows=1024)
@example(dag=TANGLE, links="features", siblings="weights", rows=1)
@example(dag=SMALL[1], links="features", siblings="features", rows=2)
@example(dag=SMALL[2], links="weights", siblings="weights", rows=1024)
def test_a_cell_matches_the_oracle(layer, cell, dag, links, siblings, rows):
    with step_rows(rows):
        check(layer, cell, dag, links, siblings)


@both_layers
@pytest.mark.parametrize("cell", ["gau", "lan", "treelstm", "dagnn"])
@pytest.mark.parametrize(
    "aggr", ["sum", "mean", "max", "min", "position_mean", ["max", "position", "mean"]], ids=str
)
def test_an_aggregation_matches_the_oracle(layer, cell, aggr):
    check(layer, cell, TANGLE, aggr=aggr)
    with step_rows(2):
        check(layer, cell, TANGLE, "weights", "weights", aggr)


@both_layers
@pytest.mark.parametrize("cell", ["lan", "laan"])
@pytest.mark.parametrize(
    "options", [{"max_depth": 0}, {"max_depth": 1}, {"widths": [4, 2, 3]}, {"widths": [3, 4]}]
)
def test_weights_per_depth_match_the_oracle(layer, cell, options):
    check(layer, cell, TANGLE, siblings="weights", **options)


def test_lan_has_the_levels_and_widths_that_were_asked_for():
    conv = DFCConv(3, 4, "lan", widths=[4, 2, 3])
    h = conv(torch.randn(5, 3), chain(5))
    assert (h != 0).sum(dim=1).tolist() == [3, 3, 3, 2, 4]
    assert len(list(DFCConv(3, 4, "lan", max_depth=2).parameters())) == len(list(conv.parameters()))


@both_layers
def test_positions_past_the_last_gain_match_the_oracle(layer):
    conv, x = make_layer(layer, "gau", aggr="position"), randn(41, 3)
    star = edges(*[(child, 40) for child in range(40)])
    oracle = Oracle.of_cell(conv, "gau", layer is DFDConv, "position")
    for position in (None, torch.randperm(40) // 2):
        h = conv(x, star, position=position)
        assert_same_function(h, oracle(x, star, position=position), [x, *conv.parameters()])


@both_layers
@every_cell
@pytest.mark.parametrize(("table_rows", "rows"), [(2, 1024), (3, 2), (12, 1024)])
def test_x_index_and_out_index_match_the_oracle(layer, cell, table_rows, rows):
    conv, table = make_layer(layer, cell), randn(table_rows, 3)
    x_index, out_index = torch.randint(table_rows, (9,)), torch.tensor([7, 0, 8, 0])
    with step_rows(rows):
        h = conv(table, TANGLE.edge_index, x_index=x_index, out_index=out_index)
    expected = Oracle.of_cell(conv, cell, layer is DFDConv)(table[x_index], TANGLE.edge_index)
    assert_same_function(h, expected[out_index], [table, *conv.parameters()])


@both_layers
@every_cell
def test_a_result_does_not_depend_on_the_batch(layer, cell):
    conv, x = make_layer(layer, cell), randn(15, 3)
    alone = [conv(x[:6], chain(6)), conv(x[6:], TANGLE.edge_index, None, TANGLE.sibling_index)]
    edge_index = torch.cat([chain(6), TANGLE.edge_index + 6], dim=1)
    together = conv(x, edge_index, None, TANGLE.sibling_index + 5)
    assert_same_function(together, torch.cat(alone), [x, *conv.parameters()])


@pytest.mark.parametrize(("cell", "options"), [("treelstm", {}), ("nary_treelstm", {"arity": 1})])
def test_a_tree_lstm_on_a_chain_is_an_lstm(cell, options):
    conv, x = make_layer(DFCConv, cell, **options), randn(7, 3)
    own = {name.removeprefix("cell.rule."): value for name, value in conv.named_parameters()}

    def in_torch_order(gates, forget):
        i, o, u = own[gates].chunk(3)
        return torch.cat([i, own[forget], u, o])

    weights = {
        "weight_ih_l0": in_torch_order("from_input.weight", "forget_from_input.weight"),
        "weight_hh_l0": in_torch_order("from_children.weight", "forget_from_child.weight"),
        "bias_ih_l0": in_torch_order("from_input.bias", "forget_from_input.bias"),
        "bias_hh_l0": torch.zeros(16, dtype=torch.double),
    }
    expected, _ = torch.func.functional_call(nn.LSTM(3, 4).double(), weights, x)
    assert_same_function(conv(x, chain(7)), expected, [x, *conv.parameters()])


def test_every_gate_of_a_tree_lstm_responds_to_the_parents_input():
    conv, x = make_layer(DFCConv, "treelstm"), randn(2, 3)
    with torch.no_grad():
        x[0] = 0  # so that only the parent's input reaches the input weights
    conv(x, chain(2))[1].sum().backward()
    grad = {name: value.grad for name, value in conv.named_parameters()}
    gates = [
        *grad["cell.rule.from_input.weight"].chunk(3),
        grad["cell.rule.forget_from_input.weight"],
    ]
    assert all((gate != 0).all() for gate in gates)


@pytest.mark.parametrize(("cell", "aggr"), [("gau", "position"), ("nary_treelstm", None)])
def test_an_ordered_cell_sees_the_operands_order_but_not_their_numbers(cell, aggr):
    conv, (a, b, minus) = make_layer(DFCConv, cell, aggr=aggr), randn(3, 3)
    a_minus_b = conv(torch.stack([a, b, minus]), edges((0, 2), (1, 2)))[2]
    renumbered = conv(torch.stack([minus, b, a]), edges((2, 0), (1, 0)))[0]
    b_minus_a = conv(torch.stack([a, b, minus]), edges((1, 2), (0, 2)))[2]
    assert_close(renumbered, a_minus_b)
    assert (b_minus_a - a_minus_b).abs().max() > 1e-3


@every_cell
def test_going_down_equal_siblings_can_be_told_apart(cell):
    h = make_layer(DFDConv, cell)(torch.ones(3, 3).double(), edges((0, 2), (1, 2)))
    assert (h[0] - h[1]).abs().max() > 1e-3


@both_layers
@pytest.mark.parametrize(
    ("cell", "options", "error", "message"),
    [
        ("lstm", {}, ValueError, "Unknown cell 'lstm'.*treelstm"),
        (nn.Linear(4, 4), {}, ValueError, r"Cell\(conv\)"),
        ("gau", {"max_depth": 3}, TypeError, "max_depth"),
        ("gau", {"sibling_dim": 3}, ValueError, "cannot use E_c.*egnn_c"),
        ("gau", {"aggr": "largest"}, ValueError, "aggr='largest'"),
        ("lan", {"widths": [2, 3]}, ValueError, "out_channels=4"),
        ("lan", {"widths": [4], "max_depth": 2}, ValueError, "either widths or"),
        ("nary_treelstm", {"arity": 0}, ValueError, "arity"),
        ("nary_treelstm", {"aggr": "max"}, ValueError, "takes no aggr"),
    ],
)
def test_bad_options_are_named(layer, cell, options, error, message):
    with pytest.raises(error, match=message):
        layer(3, 4, cell, **options)


@both_layers
def test_too_many_children_for_the_arity_are_refused(layer):
    with pytest.raises(ValueError, match=r"3 children.*arity=2"):
        layer(3, 4, "nary_treelstm")(torch.randn(4, 3), edges((0, 3), (1, 3), (2, 3)))
