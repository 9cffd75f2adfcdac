import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.transforms import Compose

from tann_pyg import NeuroTreeDataset, from_python
from tann_pyg.nn import AAN
from tann_pyg.transforms import MergeSubtrees
from tests.helpers import (
    CHILD_OF,
    SIBLING,
    assert_same_function,
    assert_same_tree,
    perturbed,
    subtrees,
    texts,
    word,
)
from tests.strategies import random_tree


def twins(**options):
    """Nodes a b + a b + *; the first two links are the first sum's."""
    return word("*", *(word("+", word("a"), word("b"), **options) for _ in range(2))).to_tree()


def test_equal_subtrees_become_one_node_with_several_parents():
    tree = MergeSubtrees()(twins())
    assert texts(tree, "word") == ["a", "b", "+", "*"]
    assert tree["node"].n_id.tolist() == [0, 1, 2, 6]
    assert tree[CHILD_OF].edge_index.t().tolist() == [[0, 2], [1, 2], [2, 3], [2, 3]]
    assert tree["link"].position.tolist() == [0, 1, 0, 1]


@given(st.integers(0, 500))
def test_each_distinct_subtree_is_kept_once(seed):
    tree = random_tree(seed, size=14)
    merged = MergeSubtrees()(tree)
    assert merged.validate()
    assert subtrees(merged) == list(dict.fromkeys(subtrees(tree)))
    assert_same_tree(MergeSubtrees()(merged), merged)
    assert_same_tree(tree, random_tree(seed, size=14))


def test_the_roots_state_and_its_gradients_do_not_change():
    trees = [random_tree(seed, size=14) for seed in range(8)] + [from_python("f(a + 1, a + 1)")]
    for tree in trees:
        tree.y = 0
    whole, merged = (NeuroTreeDataset(trees, each) for each in (None, Compose([MergeSubtrees()])))
    assert merged.batch()["node"].num_nodes < whole.batch()["node"].num_nodes
    model = perturbed(AAN.from_trees(whole, 4, aggr="position", merge=False))
    assert_same_function(model(merged.batch()), model(whole.batch()), model.parameters())


@pytest.mark.parametrize("convert", [torch.tensor, np.array, list])
@pytest.mark.parametrize(
    ("key", "values", "kept"),
    [
        ("node", [0, 0, 1, 0, 0, 2, 0], [0, 0, 1, 2, 0]),
        ("link", [1, 0, 2, 0, 0, 0], [1, 0, 2, 0, 0, 0]),
        (CHILD_OF, [1, 0, 2, 0, 0, 0], [1, 0, 2, 0, 0, 0]),
        ("word", [0, 0, 1, 0, 0, 2, 0], [0, 0, 1, 2, 0]),
        (SIBLING, [1, 2], [1, 2]),
    ],
)
def test_no_value_that_a_user_added_is_lost(key, values, kept, convert):
    tree = twins(adjacency=[[0, 1], [0, 0]])
    tree[key].target = convert(values)
    merged = MergeSubtrees()(tree)
    assert merged["node"].n_id.tolist() == [0, 1, 2, 5, 6]
    assert np.asarray(merged[key].target).tolist() == kept


def test_values_that_print_alike_are_still_told_apart():
    tree = word("+", word("a"), word("a")).to_tree()
    tree["node"].place = np.array([[1.0], [1 + 1e-12], [0.0]])
    assert MergeSubtrees()(tree)["node"].num_nodes == 3


def test_it_takes_one_tree():
    for data in (Data(), NeuroTreeDataset([twins()]).batch()):
        with pytest.raises(TypeError, match="takes one NeuroTree"):
            MergeSubtrees()(data)
