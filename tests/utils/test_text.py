import torch
from torch_geometric.data import Batch

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset


def test_a_tree_and_a_batch_print_one_line():
    children = [NeuroNode("a", "word"), NeuroNode("b", "word", task="tag", target=1)]
    tree = NeuroNode(children=children, adjacency=[[0, 1], [0, 0]]).to_tree(y=torch.tensor([3]))
    rest = "domains=['word'], tasks=['tag']"
    assert repr(tree) == f"NeuroTree(nodes=3, links=2, sibling_edges=1, {rest}, y=3)"
    for batch in (NeuroTreeDataset([tree] * 2).batch(), Batch.from_data_list([tree] * 2)):
        sizes = "trees=2, nodes=6, links=4, sibling_edges=2"
        assert str(batch) == f"NeuroTreeBatch({sizes}, {rest}, y=[2])"


def test_printing_stays_short_and_changes_nothing():
    tree = NeuroNode({f"domain {number}": 1.0 for number in range(100)}).to_tree(y="a\n" * 999)
    assert len(repr(tree)) < 200 and "92 more" in repr(tree) and "\n" not in repr(tree)
    empty = NeuroTree()
    assert repr(empty) == "NeuroTree()" and not empty.node_types
