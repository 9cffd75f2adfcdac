"""Merged equals unmerged."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.explain.algorithm.utils import set_masks
from torch_geometric.nn import MLP, GATConv, GraphNorm

from tann_pyg import NeuroNode, NeuroTreeDataset
from tann_pyg.nn import AAN, Cell
from tests.helpers import (
    CHILD_OF,
    SIBLING,
    SumCell,
    assert_same_function,
    every_cell,
    perturbed,
    word,
)
from tests.strategies import forests, random_tree

TREES = NeuroTreeDataset([random_tree(seed) for seed in [*range(12), 3, 5]])


def check(model, batch, inputs=()):
    results = []
    for model.merge in (True, False):
        torch.manual_seed(1)
        results.append(model(batch))
    model.merge = True
    assert_same_function(*results, [*inputs, *model.parameters()])


def model_of(trees=TREES, cell="gau", **options):
    return perturbed(AAN.from_trees(trees, 4, 2, cell, **options))


@pytest.mark.parametrize("pool", ["root", "max", "mean", "sum", ["sum", "root"], None], ids=str)
@settings(max_examples=8)
@given(trees=forests())
def test_every_pool(pool, trees):
    torch.manual_seed(0)
    model, batch = model_of(pool=pool, aggr="position"), NeuroTreeDataset(trees).batch()
    assert model.can_merge(batch)
    check(model, batch)


@every_cell
def test_every_cell_in_two_layers(cell):
    options = {"arity": 8} if cell == "nary_treelstm" else {}
    check(model_of(cell=cell, pool="sum", num_layers=2, **options), TREES.batch())


def rows_seen(batch, **options):
    model = AAN.from_trees(batch, 2, cell=SumCell(), **options)
    model(batch)
    return model.convs[0].cell.rows


def test_a_cell_sees_each_distinct_subtree_once():
    def pair():
        return word("+", word("a"), word("b"))

    trees = [word("*", pair(), pair()).to_tree(), pair().to_tree()]
    for batch in (NeuroTreeDataset(trees).batch(), Batch.from_data_list(trees)):
        assert rows_seen(batch) == 4
        assert rows_seen(batch, merge=False) == batch["node"].num_nodes == 10


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"adjacency": [[0, 1], [0, 0]]}),
        ({"adjacency": [[0, 0], [1, 0]]}, {"adjacency": [[0, 1], [0, 0]]}),
        ({"adjacency": [[0, 2], [3, 0]]}, {"adjacency": [[0, 3], [2, 0]]}),
        ({"edge_attr": [2, 3]}, {"edge_attr": [3, 2]}),
        ({}, {"ordered": False}),
    ],
)
def test_parents_that_differ_only_in_their_links_stay_apart(first, second):
    trees = [word("+", word("a"), word("b"), **each).to_tree() for each in (first, second, second)]
    batch = NeuroTreeDataset(trees).batch()
    assert rows_seen(batch) == 4
    check(model_of(trees, aggr="position"), batch)


def test_features_of_links_and_siblings_follow_the_merged_nodes():
    def parent(seed):
        values = torch.randn(2, 3, 3, generator=torch.Generator().manual_seed(seed))
        return word("+", word("a"), word("b"), adjacency=values[:, :2], edge_attr=values[:, 2])

    trees = NeuroTreeDataset([word("*", parent(k), parent(1)).to_tree() for k in (1, 0, 2)])
    check(model_of(trees, "egnn_a", pool="mean"), trees.batch())


class HiddenDropout(nn.Module):
    def forward(self, x, summary):
        return F.dropout(x + summary, 0.5, self.training)


def encoder(*after):
    return {"encoders": {"point": nn.Sequential(nn.Linear(2, 4), *after)}}


# name -> (the model's options, whether it may merge once it is out of training)
INEXACT = {
    "lan": lambda: ({"cell": "lan"}, False),
    "down": lambda: ({"direction": "down"}, False),
    "both": lambda: ({"direction": "both"}, False),
    "dropout": lambda: (encoder(nn.Dropout()), True),
    "batch norm": lambda: (encoder(nn.BatchNorm1d(4)), True),
    "batch statistics": lambda: (encoder(nn.BatchNorm1d(4, track_running_stats=False)), False),
    "graph norm": lambda: (encoder(GraphNorm(4)), False),
    "random slope": lambda: (encoder(nn.RReLU()), True),
    "dropout in an MLP": lambda: (encoder(MLP([4, 4, 4], dropout=0.5, norm=None)), True),
    "attention dropout": lambda: ({"cell": Cell(GATConv(4, 4, dropout=0.5))}, True),
    "hidden dropout": lambda: ({"cell": Cell(update=HiddenDropout())}, True),
}


@pytest.mark.parametrize("name", INEXACT)
def test_it_does_not_merge_where_that_would_change_the_result(name):
    options, in_evaluation = INEXACT[name]()
    trees = NeuroTreeDataset([random_tree(seed, structure=False) for seed in [*range(8), 3, 5]])
    model, batch = model_of(trees, pool="sum", **options), trees.batch()
    batch["point"].x = batch["point"].x.double()
    assert not model.can_merge(batch)
    check(model, batch)
    assert model.eval().can_merge(batch) == in_evaluation
    check(model, batch)


def test_dropping_rows_of_an_embedding_keeps_merging_exact():
    names = [f"name {number}" for number in range(300)]
    trees = NeuroTreeDataset([word("list", *map(word, names * 2)).to_tree()] * 2)
    model, batch = model_of(trees, aggr="sum", token_dropout=0.5), trees.batch()
    assert model.can_merge(batch)
    assert not torch.equal(model(batch), model(batch))
    check(model, batch)


@pytest.mark.parametrize(("key", "name"), [("point", "x"), ("link", "x"), (SIBLING, "edge_attr")])
def test_equal_inputs_each_get_their_own_gradient(key, name):
    batch = TREES.batch()
    batch[key][name] = value = batch[key][name].double().requires_grad_()
    check(model_of(pool="sum"), batch, [value])


def test_a_model_that_is_being_explained_masks_every_edge():
    model, batch = model_of(), TREES.batch()
    mask = torch.randn(batch["link"].num_nodes, dtype=torch.double, requires_grad=True)
    set_masks(model, mask, batch[CHILD_OF].edge_index)
    check(model, batch, [mask])


def edit_payload(batch):
    batch["x"].x[0] = 5.0


def edit_owner(batch):
    batch["x", "feeds", "node"].edge_index[1, :2] = torch.tensor([1, 0])


def edit_position(batch):
    batch["link"].position[0] = 3


def edit_weights(batch):
    batch["link"].x = torch.tensor([0.5, 1, 1, 1])


def edit_siblings(batch):
    batch[SIBLING].edge_index = torch.tensor([[0], [1]])


def edit_edges(batch):
    batch[CHILD_OF].edge_index[1, 0] = 1  # a leaf goes under its sibling, on the same level


def drop_an_edge(batch):
    return batch.edge_subgraph({CHILD_OF: torch.arange(1, batch["link"].num_nodes)})


@pytest.mark.parametrize(
    "edit",
    [
        edit_payload,
        edit_owner,
        edit_position,
        edit_weights,
        edit_siblings,
        edit_edges,
        drop_an_edge,
    ],
)
def test_hints_do_not_outlive_an_edit(edit):
    tree = NeuroNode(3.0, children=[NeuroNode(1.0), NeuroNode(2.0)]).to_tree()
    trees = NeuroTreeDataset([tree, tree])
    model, hinted, plain = model_of(trees, aggr="position"), trees.batch(), trees.batch(hints=False)
    before = model(hinted)
    hinted, plain = edit(hinted) or hinted, edit(plain) or plain
    check(model, hinted)
    assert_same_function(model(hinted), model(plain), model.parameters())
    assert torch.isclose(model(hinted), before).all(dim=1).tolist() == [False, True]
    assert torch.equal(model(trees.batch()), before)


@pytest.mark.parametrize("merge", [True, False])
def test_hints_do_not_hide_a_cycle(merge):
    trees = NeuroTreeDataset([word("a", word("a", word("a"))).to_tree()])
    batch = trees.batch()
    batch[CHILD_OF].edge_index[1, 1] = 0
    with pytest.raises(ValueError, match="cycle"):
        model_of(trees, merge=merge)(batch)
