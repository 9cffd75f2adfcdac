"""Small cells, graphs and comparisons that many tests use."""

import copy
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, global_mean_pool

from tann_pyg import NeuroNode
from tann_pyg.nn import Cell, DFCConv, DFDConv
from tann_pyg.nn.cells import CELLS
from tann_pyg.nn.sweep.native.cpu import processor
from tests.strategies import MAX_CHILDREN

CHILD_OF = ("node", "child_of", "node")
SIBLING = ("link", "sibling", "link")

both_layers = pytest.mark.parametrize("layer", [DFCConv, DFDConv])
every_cell = pytest.mark.parametrize("cell", CELLS)


class SumCell(Cell):
    """``h = x + the sum of the children's h``. It counts the rows that it updates."""

    row_wise = True
    rows = 0

    def update(self, projected, summary):
        self.rows += len(projected)
        return projected + summary


def make_layer(layer, cell, in_channels=3, out_channels=4, **options):
    """A layer in double precision, none of whose weights is still at a neutral 0 or 1."""
    if cell == "nary_treelstm":
        options.setdefault("arity", MAX_CHILDREN)
    return perturbed(layer(in_channels, out_channels, cell, **options))


def perturbed(module):
    with torch.no_grad():
        for parameter in module.double().parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    return module


def edges(*pairs):
    return torch.tensor(pairs, dtype=torch.long).view(-1, 2).t()


def chain(length):
    """``0 -> 1 -> ...``"""
    return torch.stack([torch.arange(length - 1), torch.arange(1, length)])


def randn(*shape):
    return torch.randn(shape, dtype=torch.double, requires_grad=True)


def word(text, *children, **options):
    return NeuroNode(text, "word", children, **options)


def texts(tree, domain):
    return [tree.strings[label] for label in tree[domain].x]


@contextmanager
def step_rows(rows):
    """Cut levels into steps and tiles, and projections into blocks, of about ``rows`` nodes."""
    with (
        mock.patch("tann_pyg.nn.sweep.eager.STEP_ROWS", rows),
        mock.patch.multiple(processor, TILE_LOAD=2 * rows, PART_LOAD=1, PART_WORK=1, THREAD_WORK=1),
    ):
        yield


@contextmanager
def quick_ops():
    """Give tensors of any size the operations for large ones, on any processor that has them."""
    with (
        mock.patch("tann_pyg.nn.ops.products.LEAST_WORK", 1),
        mock.patch(
            "tann_pyg.nn.ops.products.ONEDNN_IS_FASTER", torch.backends.mkldnn.is_available()
        ),
    ):
        yield


def assert_same_function(actual, expected, inputs, **tolerance):
    """Equal values, and equal gradients of a random mix of them for each of ``inputs``."""
    inputs = [value for value in inputs if value is not None and value.requires_grad]
    assert_close(actual, expected, **tolerance)
    mix = torch.randn_like(expected)
    found, wanted = (
        torch.autograd.grad(out, inputs, mix, retain_graph=True, materialize_grads=True)
        for out in (actual, expected)
    )
    assert_close(found, wanted, **tolerance)


def assert_native_matches(conv, *given, reference=None, tolerance=2e-5, **options):
    """The native sweep against a ``reference`` for a twin in double precision.

    By default that is the twin's eager sweep. Errors count in proportion to the largest number.
    """

    def results(run, layer, given):
        out = run(*given, **options)
        inputs = [*given, *layer.parameters()]
        inputs = [each for each in inputs if each is not None and each.requires_grad]
        mix = torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).to(out)
        return out.detach(), *torch.autograd.grad(out, inputs, mix, materialize_grads=True)

    def doubled(value):
        if value is None or not value.is_floating_point():
            return value
        return value.detach().double().requires_grad_(value.requires_grad)

    found, twin = results(conv, conv, given), copy.deepcopy(conv).double()
    assert conv.last_path.name == "native", conv.last_path.reason
    wanted = results(reference(twin) if reference else twin, twin, list(map(doubled, given)))
    for actual, expected in zip(found, wanted, strict=True):
        scale = 1 + (expected.abs().max().item() if expected.numel() else 0)
        assert_close(actual.double(), expected, atol=tolerance * scale, rtol=0)
    with torch.no_grad():
        assert torch.equal(conv(*given, **options), found[0])
    assert conv.last_path.name == "native", conv.last_path.reason


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def assert_same_tree(actual, expected):
    """The same stores, with the same attributes."""
    found, wanted = (
        {store._key: dict(store.items()) for store in tree.stores} for tree in (actual, expected)
    )
    assert found.keys() == wanted.keys()
    for key, store in wanted.items():
        assert found[key].keys() == store.keys(), key
        for name, value in store.items():
            if isinstance(value, torch.Tensor):
                assert_close(found[key][name], value, rtol=0, atol=0, msg=f"{key} {name} differs")
            else:
                assert found[key][name] == value, (key, name)


def subtrees(tree):
    """What lies below each node as nested tuples, whatever the numbering, sharing and padding."""
    child, parent = tree[CHILD_OF].edge_index.tolist()
    weight = tree["link"].get("x", torch.ones(len(child))).tolist()
    position = tree["link"].position.tolist()
    pairs = tree[SIBLING].edge_index.t().tolist()
    values = tree[SIBLING].get("edge_attr", torch.ones(len(pairs))).tolist()
    own = [[] for _ in range(tree["node"].num_nodes)]
    for domain in sorted(tree.domain_names):
        for row, node in tree[domain, "feeds", "node"].edge_index.t().tolist():
            own[node].append((domain, repr(tree[domain].x[row].tolist())))

    def below(node):
        links = [e for e, end in enumerate(parent) if end == node]
        children = [(position[e], repr(weight[e]), below(child[e])) for e in links]
        adjacency = [
            (links.index(i), links.index(j), repr(value))
            for (i, j), value in zip(pairs, values, strict=True)
            if i in links
        ]
        return tuple(own[node]), tuple(children), tuple(sorted(adjacency))

    return [below(node) for node in range(len(own))]


class GNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GCNConv(2, 3)

    def forward(self, batch):
        return global_mean_pool(self.conv(batch.x, batch.edge_index), batch.batch)


def pairs(**options):
    edges = torch.tensor([[0, 1], [1, 0]])
    graphs = [Data(x=torch.randn(2, 2), edge_index=edges, leaf=1 + n % 2) for n in range(4)]
    return Batch.from_data_list(graphs, **options)
