"""Payloads on links, targets on nodes, and where nodes came from."""

import gc

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.loader import DataLoader

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset
from tann_pyg.data.targets import node_targets
from tann_pyg.nn import AAN
from tann_pyg.transforms import MergeSubtrees
from tests.helpers import CHILD_OF, edges


def forks(kinds, **options):
    """Two inner nodes with a leaf each, under links of these kinds."""
    return NeuroTree.assemble(
        5,
        edges((0, 2), (1, 3), (2, 4), (3, 4)),
        torch.zeros(4, dtype=torch.long),
        {"x": (torch.ones(5), torch.arange(5))},
        link_payloads={"kind": (torch.tensor(kinds), torch.arange(len(kinds)))},
        **options,
    )


def test_link_payloads_decide_what_is_merged():
    assert MergeSubtrees()(forks([7, 7]))["node"].num_nodes == 3
    merged = MergeSubtrees()(forks([7, 8]))
    assert merged["node"].num_nodes == 4
    assert merged.payload("kind")[0].tolist() == [7, 8]


def test_link_payloads_reach_the_model_merged_or_not():
    trees = NeuroTreeDataset([forks([7, 7]), forks([7, 8]), forks([7]), NeuroNode(1.0).to_tree()])
    model = AAN.from_trees(trees, 4, aggr="sum").double()
    results = []
    for model.merge in (True, False):
        out = model(trees.batch())
        results.append([out, *torch.autograd.grad(out.sum(), model.encoders["kind"].parameters())])
    assert_close(*results)
    assert len(out.unique(dim=0)) == 4
    with pytest.raises(ValueError, match=r"'kind' lies on links.*link_domains=True"):
        AAN({"x": model.encoders["x"]}, 4).double()(trees.batch())


def test_link_payloads_follow_their_links_into_subgraphs_and_files(tmp_path):
    NeuroTreeDataset([forks([7, 8, 9])]).save(tmp_path / "trees")
    [tree] = NeuroTreeDataset.load(tmp_path / "trees")
    for part in (
        tree.subgraph({"node": torch.arange(1, 5)}),
        tree.edge_subgraph({CHILD_OF: torch.tensor([1, 2])}),
    ):
        assert part.validate()
        assert [each.tolist() for each in part.payload("kind")] == [[8, 9], [0, 1]]


def test_targets_and_origins_are_padded_in_a_data_set():
    whole = forks([1], node_attrs=node_targets("t", [-1, 3], [0, 4], 5, set()))
    real = forks([1], node_attrs=node_targets("t", [0.5], [1], 5, set()))
    lined = forks([1], node_attrs={"line": torch.arange(1, 6)})
    batch = NeuroTreeDataset([lined, whole, real]).batch()
    assert batch.task_names == ["t"]
    assert [each.tolist() for each in batch.targets("t")] == [[-1, 3, 0.5], [5, 9, 11]]
    assert batch["node"].line.tolist() == [1, 2, 3, 4, 5] + [0] * 10
    with pytest.raises(ValueError, match=r"Unknown task 'u'.*\['t'\]"):
        batch.targets("u")


def test_a_line_does_not_stop_merging_but_a_target_does():
    lined = forks([7, 7], node_attrs={"line": torch.arange(1, 6)})
    labelled = forks([7, 7], node_attrs=node_targets("t", [0, 1], [0, 1], 5, set()))
    assert [MergeSubtrees()(tree)["node"].num_nodes for tree in (lined, labelled)] == [3, 5]


def test_pygs_loader_takes_a_data_set_whose_trees_differ_in_their_attributes():
    trees = [NeuroNode(1).to_tree(), NeuroNode(2).to_tree()]
    trees[0].note = "first"
    assert next(iter(DataLoader(NeuroTreeDataset(trees), 2))).note == ["first", None]


@pytest.mark.parametrize("merge", [True, False])
def test_pools_can_read_the_roots_children_alone(merge):
    trees = NeuroTreeDataset([forks([7, 8]), NeuroNode(2.0).to_tree(), forks([7, 7])])
    pools = ["root", "sum", "max"]
    model = AAN.from_trees(trees, 4, pool=pools, over="children", detectors=3, merge=merge)
    h = model.states(trees.batch())
    expected = [
        torch.cat([h[root], h[rows].sum(0), h[rows].amax(0), model.detectors(h[rows]).amax(0)])
        for root, rows in ((4, [2, 3]), (5, [5]), (10, [8, 9]))
    ]
    assert_close(model(trees.batch()), torch.stack(expected))


def test_a_conversion_that_fails_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(ZeroDivisionError):
        NeuroTreeDataset([0], lambda number: 1 / number)
    assert gc.get_threshold() == before
