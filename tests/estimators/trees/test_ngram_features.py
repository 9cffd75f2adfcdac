import torch

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset, from_python
from tann_pyg.estimators.trees.ngram_features import KINDS, find_patterns


def patterns(*trees):
    found, tree = find_patterns(NeuroTreeDataset(trees).batch())
    return [set(found[tree == number].tolist()) for number in range(len(trees))]


def words(found):
    return {pattern for pattern in found if pattern % KINDS == 0}


def test_a_trees_patterns_do_not_depend_on_its_batch():
    trees = [from_python("f(x, 1)"), NeuroNode("a", children=[NeuroNode(2.5, "v")]).to_tree()]
    assert patterns(*trees) == [*patterns(trees[0]), *patterns(trees[1])]


def test_order_changes_the_shapes_but_not_the_words():
    first, second = patterns(from_python("a - b"), from_python("b - a"))
    assert words(first) == words(second)
    assert first != second


def test_renumbering_an_unordered_tree_changes_nothing():
    edges = torch.tensor([[1, 2, 3], [0, 0, 0]])
    trees = [NeuroTree.from_edge_index(edges, {"w": [*w]}, ordered=False) for w in ("rabc", "rcab")]
    first, second = patterns(*trees)
    assert first == second


def test_names_share_their_parts_and_letters():
    snake, camel, other = patterns(*(NeuroNode(w).to_tree() for w in ("to_xml", "toXml", "zip")))
    assert len(snake & camel) == 6  # the parts "to" and "xml"; "<to", "xml", "ml>", "xml>"
    assert not snake & other


def test_the_hashes_that_saved_models_rely_on_never_change():
    [found] = patterns(NeuroNode("ab", children=[NeuroNode("c"), NeuroNode(7, "n")]).to_tree())
    assert (len(found), sum(found)) == (18, 221056161006127)
