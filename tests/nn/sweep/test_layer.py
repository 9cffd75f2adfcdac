"""The order of a sweep, its cost, and its errors."""

import sys

import pytest
import torch
from hypothesis import given
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from tann_pyg.nn import DFCConv, DFDConv, find_roots
from tests.helpers import SumCell, both_layers, chain, edges, step_rows
from tests.strategies import TANGLE, dags


def sums(edge_index, num_nodes):
    return DFCConv(1, 1, SumCell())(torch.ones(num_nodes, 1), edge_index).flatten()


@given(dags(max_nodes=10))
def test_a_sum_cell_counts_the_paths_into_each_node(dag):
    def paths(node):
        return 1 + sum(paths(child) for child, parent in dag.edges if parent == node)

    assert sums(dag.edge_index, dag.num_nodes).tolist() == list(map(paths, range(dag.num_nodes)))


@both_layers
def test_each_node_is_updated_once(layer):
    cell = SumCell()
    layer(1, 1, cell)(torch.ones(9, 1), TANGLE.edge_index, None, TANGLE.sibling_index)
    assert cell.rows == 9


def test_a_node_waits_for_all_its_children():
    assert sums(edges((0, 1), (1, 2), (0, 2)), 3).tolist() == [1, 2, 4]


def test_two_children_both_count():
    h = DFCConv(1, 1, SumCell())(torch.tensor([[1.0], [2.0], [0.0]]), edges((0, 2), (1, 2)))
    assert h[2].item() == 3


@pytest.mark.parametrize(
    ("lengths", "states"), [([1, 2, 4], [1, 1, 2, 1, 2, 3, 4]), ([1, 3, 1], [1, 1, 2, 3, 1])]
)
def test_chains_and_lone_nodes_through_pygs_loader(lengths, states):
    graphs = [Data(edge_index=chain(length), num_nodes=length) for length in lengths]
    (batch,) = DataLoader(graphs, batch_size=3)
    h = sums(batch.edge_index, batch.num_nodes)
    assert h.tolist() == states
    assert h[find_roots(batch.edge_index, batch.num_nodes)].tolist() == lengths


@both_layers
def test_no_nodes_give_no_rows(layer):
    assert layer(3, 4)(torch.empty(0, 3), edges()).shape == (0, 4)


@both_layers
def test_the_result_may_be_edited_in_place_and_differentiated_twice(layer):
    conv, x = layer(3, 4), torch.randn(9, 3, requires_grad=True)
    (expected,) = torch.autograd.grad(conv(x, TANGLE.edge_index).relu().sum(), x)
    total = conv(x, TANGLE.edge_index).relu_().sum()
    for _ in range(2):
        assert torch.equal(torch.autograd.grad(total, x, retain_graph=True)[0], expected)


@both_layers
def test_a_chain_may_be_deeper_than_the_recursion_limit(layer):
    length = max(3000, sys.getrecursionlimit() + 1)
    x = torch.ones(length, 1, requires_grad=True)
    h = layer(1, 1, SumCell())(x, chain(length))
    h.sum().backward()
    if layer is DFCConv:
        assert h.flatten().tolist() == list(range(1, length + 1))
        assert x.grad.flatten().tolist() == list(range(length, 0, -1))
    else:  # with a gain below 1, a geometric series
        gain = h[-2].item() - 1
        assert h[0].item() == x.grad[-1].item() == pytest.approx(1 / (1 - gain), rel=1e-4)


def star(size):
    return torch.stack([torch.arange(1, size), torch.zeros(size - 1, dtype=torch.long)])


def test_a_node_may_have_100_000_children():
    x = torch.ones(100_001, 1, requires_grad=True)
    h = DFCConv(1, 1, SumCell())(x, star(len(x)))
    h[0].backward()
    assert h[0].item() == 100_001
    assert (x.grad == 1).all()
    h = DFDConv(1, 2, "treelstm")(x, star(len(x)))
    assert torch.allclose(h[1:17], h[-16:], atol=1e-6)  # the positions' gains come round


class Allocations(TorchDispatchMode):
    """Adds up the bytes of every storage that an operation returns and was not given."""

    total = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        given, returned = (
            {
                leaf.untyped_storage().data_ptr(): leaf.untyped_storage().nbytes()
                for leaf in tree_leaves(values)
                if isinstance(leaf, torch.Tensor)
            }
            for values in ((args, kwargs), result)
        )
        self.total += sum(size for place, size in returned.items() if place not in given)
        return result


def heap(size):
    return torch.stack([torch.arange(1, size), torch.arange(size - 1) // 2])


@both_layers
@pytest.mark.parametrize(
    ("cell", "shape", "size", "extra"),
    [
        ("treelstm", chain, 10, None),
        ("lan", chain, 40, None),
        ("gau", chain, 10, "table"),
        ("gaau", heap, 60, "structure"),
        ("treelstm", star, 60, None),
    ],
)
def test_memory_traffic_grows_linearly(layer, cell, shape, size, extra):
    conv = layer(8, 8, cell, edge_dim=8 if extra == "structure" else None)

    def cost(size):
        x, given = torch.randn(size, 8, requires_grad=True), {}
        if extra == "table":
            x, given = x[: size // 2], {"x_index": torch.arange(size) // 2}
        if extra == "structure":
            first = torch.arange(0, size - 2, 2)
            given["edge_attr"] = torch.randn(size - 1, 8, requires_grad=True)
            given["sibling_index"] = torch.stack([first, first + 1])
            given["sibling_attr"] = torch.rand(len(first), requires_grad=True)
        with step_rows(8), Allocations() as allocations:
            conv(x, shape(size), **given).sum().backward()
        return allocations.total

    # One full-size tensor for each step would push this towards 100.
    assert 5 < cost(10 * size) / cost(size) < 12


@both_layers
@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"edge_index": edges((0, 1), (1, 0), (1, 2))}, ValueError, "cycle.*0 -> 1 -> 0"),
        ({"edge_index": edges((0, 0))}, ValueError, "cycle.*0 -> 0"),
        ({"edge_index": edges((0, 1), (1, 0), (1, 2), (2, 1))}, ValueError, "ToNeuroTree"),
        ({"edge_index": edges((0, 3))}, ValueError, "3 in column 0.*out of range.*3 nodes"),
        ({"edge_index": edges((-1, 2))}, ValueError, "-1 in column 0.*out of range"),
        ({"edge_index": chain(4).t()}, ValueError, r"shape \[2, E\], not \[3, 2\]"),
        ({"edge_index": chain(3).float()}, ValueError, "must hold integers"),
        ({"edge_index": torch.eye(3).to_sparse()}, TypeError, "dense tensor"),
        ({"x": torch.ones(3, 5)}, ValueError, r"\[N, 3\], not \[3, 5\]"),
        ({"x": torch.arange(3)}, TypeError, "Embed tokens first"),
        ({"edge_attr": torch.ones(3)}, ValueError, "each of the 2 child edges"),
        ({"edge_attr": torch.ones(2, 5)}, ValueError, "edge_dim=5"),
        ({"sibling_index": edges((0, 1))}, ValueError, "children of one parent"),
        ({"sibling_index": edges((0, 2))}, ValueError, "out of range.*2 child edges"),
        ({"sibling_attr": torch.ones(1)}, ValueError, "sibling_index"),
        ({"position": torch.zeros(3).long()}, ValueError, "each of the 2 child edges"),
        ({"x_index": torch.tensor([0, 1, 3])}, ValueError, "x_index.*out of range"),
        ({"out_index": torch.tensor([3])}, ValueError, "out_index.*out of range"),
    ],
)
def test_bad_input_is_named(layer, given, error, message):
    with pytest.raises(error, match=message):
        layer(3, 4)(**{"x": torch.ones(3, 3), "edge_index": chain(3), **given})


@both_layers
def test_missing_edge_features_are_named(layer):
    with pytest.raises(ValueError, match="edge_dim=2, but got no edge_attr"):
        layer(3, 4, edge_dim=2)(torch.ones(3, 3), chain(3))


@both_layers
@pytest.mark.parametrize("stage", ["propagate", "message", "aggregate"])
@pytest.mark.parametrize("when", ["_pre", ""])
def test_pygs_hooks_are_called_in_each_step_and_change_nothing(layer, stage, when):
    conv, x, calls = layer(3, 4, "treelstm", native=False), torch.randn(4, 3), []
    expected = conv(x, chain(4))
    conv.native = True
    getattr(conv, f"register_{stage}_forward{when}_hook")(lambda *_: calls.append(stage))
    assert torch.equal(conv(x, chain(4)), expected)
    assert len(calls) == 3
