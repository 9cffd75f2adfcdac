import numpy as np
import pytest
import torch

from tann_pyg import NeuroNode
from tests.helpers import CHILD_OF, SIBLING, texts, word


def test_a_shared_child_is_one_node_and_may_stand_twice():
    shared = word("a")
    tree = word("+", shared, word("*", shared, shared), word("a")).to_tree(y=1)
    assert texts(tree, "word") == ["a", "*", "a", "+"]
    assert tree[CHILD_OF].edge_index.tolist() == [[0, 0, 0, 1, 2], [1, 1, 3, 3, 3]]
    assert tree["link"].position.tolist() == [0, 1, 0, 1, 2]
    assert (tree["node"].num_nodes, tree.y) == (4, 1)


def test_unordered_children_all_have_position_zero():
    tree = word("set", word("a"), word("b"), ordered=False).to_tree()
    assert tree["link"].position.tolist() == [0, 0]


def test_a_node_has_any_number_of_domains_each_of_its_own_shape():
    both = NeuroNode({"image": np.ones((1, 2, 3)), "count": 0, "absent": None})
    tree = NeuroNode(children=[NeuroNode(torch.zeros(1, 2, 3), "image"), both]).to_tree()
    assert tree.domain_names == ["image", "count"]
    (images, shown), (counts, counted) = tree.payload("image"), tree.payload("count")
    assert (images.shape, images.dtype, shown.tolist()) == ((2, 1, 2, 3), torch.float32, [0, 1])
    assert (counts.tolist(), counts.dtype, counted.tolist()) == ([0], torch.long, [1])


def test_adjacency_joins_links_so_a_shared_child_has_different_siblings_under_each_parent():
    shared = word("a")
    inner = word("p", shared, word("b"), adjacency=[[5, 1], [0, 0]])
    tree = word("q", inner, shared, adjacency=np.array([[0, 0], [1, 1]])).to_tree()
    assert tree[SIBLING].edge_index.t().tolist() == [[0, 1], [3, 2]]
    assert "edge_attr" not in tree[SIBLING]


def test_weights_and_features_of_siblings_and_links():
    inner = word("p", word("a"), word("b"), adjacency=[[0, 0.5], [2, 0]], edge_attr=[3, 4])
    tree = word("q", inner).to_tree()
    assert tree[SIBLING].edge_attr.tolist() == [0.5, 2]
    assert tree["link"].x.tolist() == [3, 4, 1]

    features = [[[9, 9], [0, 2]], [[0, 0], [9, 9]]]
    inner = word("p", word("a"), word("b"), adjacency=features, edge_attr=[[1, 2], [3, 4]])
    tree = word("q", inner).to_tree()
    assert tree[SIBLING].edge_attr.tolist() == [[0, 2]]
    assert tree["link"].x.tolist() == [[1, 2], [3, 4], [0, 0]]


def test_depth_and_sharing_cost_no_recursion_and_no_unfolding():
    node = word("leaf")
    for _ in range(3000):
        node = word("pair", node, node)
    assert node.to_tree()["node"].num_nodes == 3001


def test_a_cycle_is_shown():
    a = word("a")
    root = word("root", word("b", a))
    a.children.append(root.children[0])
    with pytest.raises(ValueError, match=r"cycle.*'a'.* -> .*'b'.* -> .*'a'"):
        root.to_tree()


@pytest.mark.parametrize(
    ("node", "error", "message"),
    [
        (word("p", word("a"), adjacency=np.eye(2)), ValueError, r"adjacency.*\[1, 1\].*\[2, 2\]"),
        (word("p", word("a"), edge_attr=[1, 2]), ValueError, r"edge_attr.*\[1\].*\[2\]"),
        (word("p", word("a"), edge_attr=[np.inf]), ValueError, "edge_attr holds NaN or inf"),
        (word("p", "a"), TypeError, "must be a NeuroNode, not 'a'"),
        (word("p", word(1)), ValueError, "'word' holds both text.*'p'.*numbers"),
        (word([1.0], word([1.0, 2.0])), ValueError, r"'word'.*\[1\] and \[2\]"),
        (word([[1.0], [1.0, 2.0]]), ValueError, "'word' must be a number"),
        (word(object()), ValueError, "'word' must be a number"),
        (word(10**30), ValueError, "'word' must be a number"),
        (word(float("nan")), ValueError, "'word' holds NaN"),
        (NeuroNode(1, "node"), ValueError, "any string but 'node' and 'link'"),
        (NeuroNode(1, "link"), ValueError, "any string but 'node' and 'link'"),
        (NeuroNode({3: 1}), ValueError, "any string but.*not 3"),
    ],
)
def test_bad_input_is_named(node, error, message):
    with pytest.raises(error, match=message):
        node.to_tree()
