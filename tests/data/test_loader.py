import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset, NeuroTreeLoader
from tests.helpers import CHILD_OF, assert_same_tree, chain, subtrees, word
from tests.strategies import forests, random_tree


@given(forests(), st.data())
def test_our_batch_is_pygs_batch(trees, data):
    for number, tree in enumerate(trees):
        tree.name, tree.weight = f"tree {number}", number / 2
        tree["node"].y = torch.arange(tree["node"].num_nodes)[:, None]
    dataset = NeuroTreeDataset(trees)
    chosen = data.draw(st.lists(st.sampled_from(range(len(trees))), min_size=1, max_size=5))
    ours, padded = dataset.batch(chosen), [dataset[number] for number in chosen]
    assert isinstance(ours, Batch) and isinstance(ours, NeuroTree)
    assert ours.num_graphs == len(chosen)
    assert_same_tree(ours, Batch.from_data_list(padded))
    assert subtrees(ours) == [each for number in chosen for each in subtrees(trees[number])]
    for found, expected in zip(ours.to_data_list(), padded, strict=True):
        assert_same_tree(found, expected)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("loader", [NeuroTreeLoader, DataLoader])
def test_a_domain_that_one_tree_lacks_stays_on_the_right_tree(loader, order):
    leaf = NeuroNode("a", "leaf")
    trees = [leaf.to_tree(), NeuroNode("+", "op", [leaf]).to_tree()][::order]
    (batch,) = loader(NeuroTreeDataset(trees), batch_size=2)
    owners = {name: batch["node"].batch[batch.payload(name)[1]].tolist() for name in ("leaf", "op")}
    assert owners == {"leaf": [0, 1], "op": [1 if order == 1 else 0]}


@pytest.mark.parametrize("loader", [NeuroTreeLoader, DataLoader])
def test_a_tree_without_edges_does_not_join_its_neighbours(loader):
    trees = [NeuroTree.from_edge_index(chain(size)) for size in (2, 1, 2)]
    (batch,) = loader(trees, batch_size=3)
    assert batch[CHILD_OF].edge_index.t().tolist() == [[0, 1], [3, 4]]
    for found, expected in zip(batch.to_data_list(), trees, strict=True):
        assert_same_tree(found, expected)


@pytest.mark.parametrize("loader", [NeuroTreeLoader, DataLoader])
@pytest.mark.parametrize("name", ["child_index", "root_index", "batch_number", "face"])
def test_a_users_attribute_is_not_offset_whatever_its_name(loader, name):
    tree = NeuroTree.from_edge_index(chain(2))
    tree[name], tree["node"][name] = torch.tensor([1]), torch.tensor([1, 0])
    (batch,) = loader([tree, tree], batch_size=2)
    assert (batch[name].tolist(), batch["node"][name].tolist()) == ([1, 1], [1, 0, 1, 0])


@pytest.mark.parametrize("loader", [NeuroTreeLoader, DataLoader])
@pytest.mark.parametrize("domain", ["type", "keys", "a.b", "", "x", "child_of"])
def test_any_string_may_name_a_domain(loader, domain):
    trees = [NeuroNode(text, domain, [NeuroNode()]).to_tree(y=torch.tensor([1])) for text in "ab"]
    (batch,) = loader(trees, batch_size=2)
    assert batch.y.tolist() == [1, 1]
    assert batch.payload(domain)[1].tolist() == [1, 3]
    assert list(map(subtrees, batch.to_data_list())) == list(map(subtrees, trees))


@pytest.mark.parametrize("domain", ["y", "strings", "schema"])
def test_a_domain_named_like_an_attribute_works_here_and_is_named_where_pyg_cannot_cope(domain):
    trees = NeuroTreeDataset(NeuroNode(value, domain).to_tree(y=1) for value in (2, 3))
    (batch,) = NeuroTreeLoader(trees, batch_size=2)
    assert (batch.y.tolist(), batch[domain].x.tolist()) == ([1, 1], [2, 3])
    assert trees[1][domain].x.tolist() == [3]
    for action in (batch.to_data_list, lambda: Batch.from_data_list(list(trees))):
        with pytest.raises(ValueError, match=f"a domain and an attribute named '{domain}'"):
            action()


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ([3, 7], [3, 7]),
        ([1, 0.5], [1, 0.5]),
        (np.array([3, 7]), [3, 7]),
        (torch.tensor([3, 7]), [3, 7]),
        (torch.eye(2)[:, None], [[1, 0], [0, 1]]),
        (["if", "for"], ["if", "for"]),
    ],
)
def test_targets_of_any_kind(targets, expected):
    (batch,) = NeuroTreeLoader([word("a").to_tree(y) for y in targets], batch_size=2)
    assert np.asarray(batch.y).tolist() == expected


def test_shuffling_visits_each_tree_once_in_a_new_order_that_a_seed_repeats():
    trees = [word("a").to_tree(y=number) for number in range(20)]

    def passes(**options):
        loader = NeuroTreeLoader(
            trees, 6, True, generator=torch.Generator().manual_seed(1), **options
        )
        return [[y for batch in loader for y in batch.y.tolist()] for _ in range(2)]

    first, second = passes()
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second
    assert passes() == [first, second]
    assert passes(drop_last=True)[0] == first[:18]


def test_the_loaders_dataset_is_the_trees():
    dataset = NeuroTreeDataset([random_tree(seed) for seed in range(3)])
    loader = NeuroTreeLoader(dataset, batch_size=2)
    assert (len(loader), len(loader.dataset)) == (2, 3)
    assert_same_tree(loader.dataset[2], dataset[2])


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork.*")
def test_a_worker_gives_the_same_batches():
    dataset = NeuroTreeDataset([random_tree(seed) for seed in range(6)])[1:]
    for found, expected in zip(
        NeuroTreeLoader(dataset, 3, num_workers=1), NeuroTreeLoader(dataset, 3), strict=True
    ):
        assert_same_tree(found, expected)
        assert_same_tree(found[1], expected[1])


def test_a_pass_over_a_loader_knows_its_length():
    batches = iter(NeuroTreeLoader([word("a").to_tree()] * 5, batch_size=2))
    assert len(batches) == 3
    assert [batch.num_graphs for batch in batches] == [2, 2, 1]
