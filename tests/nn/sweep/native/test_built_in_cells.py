"""The native sweep of every built-in cell against the oracle, in values and all gradients."""

from functools import partial

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tann_pyg.nn import DFCConv, DFDConv
from tests.helpers import (
    assert_native_matches,
    both_layers,
    chain,
    edges,
    every_cell,
    make_layer,
    step_rows,
    threads,
)
from tests.oracle import Oracle
from tests.strategies import SMALL, TANGLE, dags, random_dag


def learning(*shape):
    return torch.randn(shape, requires_grad=True)


def check(layer, cell, dag, structure=None, aggr=None, widths=(3, 5), **options):
    """``structure`` is what edges and A_c have: "plain", "weights" or "features"."""
    torch.manual_seed(dag.num_nodes)
    edge_attr = sibling_attr = None
    if structure in ("weights", "features"):
        is_wide = structure == "features" and cell.startswith("egnn")
        edge_attr = learning(len(dag.edges), *[2] * (structure == "features"))
        sibling_attr = learning(len(dag.siblings), *[3] * is_wide)
        options |= {"edge_dim": 2} if structure == "features" else {}
        options |= {"sibling_dim": 3} if is_wide else {}
    options |= {"max_depth": 2} if cell in ("lan", "laan") else {}
    conv = make_layer(layer, cell, *widths, aggr=aggr, **options).float()
    x, siblings = learning(dag.num_nodes, widths[0]), dag.sibling_index if structure else None
    oracle = partial(Oracle.of_cell, cell=cell, downward=layer is DFDConv, aggr=aggr)
    given = (x, dag.edge_index, edge_attr, siblings, sibling_attr)
    assert_native_matches(conv, *given, reference=oracle, tolerance=2e-4)


@both_layers
@every_cell
@settings(max_examples=8)
@given(
    dag=dags(),
    structure=st.sampled_from([None, "weights", "features"]),
    rows=st.sampled_from([100, 1, 3]),
    count=st.integers(1, 3),
)
@example(dag=TANGLE, structure=None, rows=100, count=1)
@example(dag=TANGLE, structure="plain", rows=2, count=2)
@example(dag=TANGLE, structure="weights", rows=100, count=3)
@example(dag=TANGLE, structure="features", rows=1, count=2)
@example(dag=SMALL[0], structure=None, rows=1, count=2)
@example(dag=SMALL[2], structure="weights", rows=1, count=1)
def test_a_cell_matches_the_oracle(layer, cell, dag, structure, rows, count):
    with step_rows(rows), threads(count):
        check(layer, cell, dag, structure)


@both_layers
@pytest.mark.parametrize("cell", ["gau", "treelstm"])
@pytest.mark.parametrize(
    "aggr", ["sum", "mean", "max", "min", "position_mean", ["max", "position"]], ids=str
)
def test_an_aggregation_matches_the_oracle(layer, cell, aggr):
    check(layer, cell, TANGLE, aggr=aggr)


@pytest.mark.parametrize("cell", ["gaau", "treelstm"])
@pytest.mark.parametrize("widths", [(1, 1), (7, 16), (5, 35), (17, 64), (131, 100), (300, 129)])
def test_awkward_widths_match_the_oracle(cell, widths):
    check(DFCConv, cell, random_dag(30), "plain", widths=widths)


@both_layers
@pytest.mark.parametrize("cell", ["gaau", "lan", "treelstm"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_large_graph_under_the_usual_tiles_matches_the_eager_sweep(layer, cell, count):
    dag, conv = random_dag(1500), layer(24, 40, cell, aggr="mean")
    with threads(count):
        assert_native_matches(conv, learning(1500, 24), dag.edge_index, None, dag.sibling_index)


@both_layers
@every_cell
@pytest.mark.parametrize("table_rows", [3, 12])
def test_shared_inputs_and_chosen_outputs_match_the_oracle(layer, cell, table_rows):
    conv = make_layer(layer, cell, **{"max_depth": 1} if "lan" in cell else {}).float()
    picks = {"x_index": torch.randint(table_rows, (9,)), "out_index": torch.tensor([7, 0, 8, 0])}

    def oracle(twin):
        whole = Oracle.of_cell(twin, cell, layer is DFDConv)
        return lambda x, edges, x_index, out_index: whole(x[x_index], edges)[out_index]

    with step_rows(2), threads(2):
        given = learning(table_rows, 3), TANGLE.edge_index
        assert_native_matches(conv, *given, reference=oracle, **picks)


@both_layers
@pytest.mark.parametrize("cell", ["gau", "treelstm"])
def test_recomputing_matches_the_oracle(layer, cell):
    check(layer, cell, TANGLE, "weights", recompute=True)


@both_layers
def test_given_positions_match_the_oracle(layer):
    conv, star = layer(3, 4, aggr="position"), edges(*[(child, 40) for child in range(40)])
    oracle = partial(Oracle.of_cell, cell="gau", downward=layer is DFDConv, aggr="position")
    position = torch.randperm(40) - 5
    assert_native_matches(conv, learning(41, 3), star, reference=oracle, position=position)


def test_equal_children_share_the_gradient_of_their_maximum():
    x = torch.ones(4, 3, requires_grad=True)
    oracle = partial(Oracle.of_cell, cell="gau", downward=False)
    assert_native_matches(DFCConv(3, 4), x, edges((0, 3), (1, 3), (2, 3)), reference=oracle)


def test_weights_that_no_step_reaches_get_no_gradient():
    found, expected = (DFCConv(3, 4, "laan", native=native) for native in (True, False))
    for conv in (found, expected):
        conv(torch.randn(3, 3), chain(3)).sum().backward()
    unreached = [[each.grad is None for each in conv.parameters()] for conv in (found, expected)]
    assert unreached[0] == unreached[1]
    assert any(unreached[0])


def test_inputs_may_be_strided_and_no_output_may_be_wanted():
    conv, x = DFCConv(3, 4), learning(3, 18).t()[::2]
    assert_native_matches(conv, x, TANGLE.edge_index, learning(20)[::2])
    assert_native_matches(conv, x, TANGLE.edge_index, out_index=torch.arange(0))
