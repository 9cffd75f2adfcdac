import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch_geometric.data import Data

from tann_pyg import NeuroNode, NeuroTreeDataset, NeuroTreeLoader, from_python
from tests.helpers import CHILD_OF, assert_same_tree, subtrees, texts, word
from tests.strategies import forests, random_tree


def numbered(count=6):
    return NeuroTreeDataset(word(f"word {number}").to_tree(y=number) for number in range(count))


@given(forests())
def test_padding_changes_no_tree(trees):
    dataset = NeuroTreeDataset(trees)
    assert [subtrees(tree) for tree in dataset] == list(map(subtrees, trees))
    assert all(tree.validate() and tree.metadata() == dataset[0].metadata() for tree in dataset)


def test_one_table_has_the_texts_of_all_trees():
    dataset = numbered(3)
    assert [texts(tree, "word") for tree in dataset] == [["word 0"], ["word 1"], ["word 2"]]
    assert dataset[0].strings is dataset[2].strings is dataset.strings


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (slice(1, None, 2), [1, 3, 5]),
        ([4, 0, 4], [4, 0, 4]),
        (np.array([5, -2]), [5, 4]),
        (torch.arange(6) > 3, [4, 5]),
    ],
)
def test_a_view_holds_its_own_trees_wherever_it_goes(index, expected, tmp_path):
    view = numbered()[index]
    view.save(tmp_path / "view.pt")
    loaded = NeuroTreeDataset.load(tmp_path / "view.pt")
    twins = (NeuroTreeDataset(view), copy.deepcopy(view), pickle.loads(pickle.dumps(view)))
    for each in (view, loaded, *twins):
        assert [tree.y.item() for tree in each] == each.batch().y.tolist() == expected
        assert each[1:].batch([0]).y.tolist() == [expected[1]]
        assert each[-1].y.item() == expected[-1]
        with pytest.raises(IndexError):
            each[len(expected)]
    assert set(loaded.strings.texts()) == {f"word {number}" for number in expected}


def test_an_empty_view_gives_no_batches_and_is_not_saved(tmp_path):
    empty = numbered()[:0]
    assert list(NeuroTreeLoader(empty, batch_size=2)) == []
    for action in (empty.batch, lambda: empty.save(tmp_path / "empty.pt")):
        with pytest.raises(ValueError, match="at least one tree"):
            action()


def test_editing_a_tree_or_a_batch_leaves_the_data_set_alone():
    tree = random_tree(4)
    dataset = NeuroTreeDataset([tree])
    before = dataset[0].clone()
    for each in (tree, dataset[0], dataset.batch()):
        each.apply_(torch.Tensor.zero_)
    assert_same_tree(dataset[0], before)


def test_a_transform_runs_once_unless_it_is_assigned_afterwards():
    calls = []

    def convert(source):
        calls.append(source)
        return from_python(source)

    def relabel(tree):
        calls.append("again")
        tree.y = len(calls)
        return tree

    dataset = NeuroTreeDataset(["a", "b"], transform=convert)
    assert [texts(tree, "name") for tree in dataset] == [["a"], ["b"]]
    assert calls == ["a", "b"]
    dataset.transform = relabel
    loader = NeuroTreeLoader(dataset, batch_size=2)
    assert [batch.y.tolist() for _ in range(2) for batch in loader] == [[3, 4], [5, 6]]


def with_attribute(key, value):
    tree = word("a", word("b")).to_tree()
    tree[key].extra = value
    return tree


@pytest.mark.parametrize(
    ("trees", "error", "message"),
    [
        ([], ValueError, "at least one tree"),
        ([word("a").to_tree(), Data()], TypeError, "Item 1 is a Data"),
        ([word("a")], TypeError, "NeuroNode.to_tree"),
        ([word("a").to_tree(y=1), word("a").to_tree()], ValueError, "tree 1 does not"),
        ([word([1.0]).to_tree(), word([1.0, 2.0]).to_tree()], ValueError, r"\[1\] and \[2\]"),
        ([word(1).to_tree(), word([0.5]).to_tree()], ValueError, "integers and others floats"),
        ([word("a").to_tree(), word(0.5).to_tree()], ValueError, "text in some trees and floats"),
        ([word("a").to_tree(), with_attribute("node", torch.ones(2))], ValueError, "0 does not"),
        ([word("a").to_tree(), with_attribute("word", torch.ones(2))], ValueError, "0 does not"),
    ],
)
def test_trees_that_do_not_fit_together_are_named(trees, error, message):
    with pytest.raises(error, match=message):
        NeuroTreeDataset(trees)


@settings(max_examples=10)
@given(trees=forests())
def test_saving_and_loading_changes_nothing(trees, tmp_path_factory):
    path, dataset = tmp_path_factory.mktemp("saved") / "trees.pt", NeuroTreeDataset(trees)
    dataset.save(path)
    assert_same_tree(NeuroTreeDataset.load(path).batch(), dataset.batch())


@pytest.mark.parametrize(
    "tree",
    [
        NeuroNode(children=[NeuroNode(), NeuroNode()]).to_tree(y="empty"),
        NeuroNode().to_tree(y=np.str_("a label from NumPy")),
        NeuroNode({"a.b": "\ud800", "": 1.5, "keys": 3, "y": "b"}).to_tree(y=2),
        from_python("print('é')"),
    ],
    ids=["empty nodes", "numpy label", "odd names", "program"],
)
def test_a_file_holds_only_what_weights_only_allows(tree, tmp_path):
    dataset = NeuroTreeDataset([tree])
    dataset.save(tmp_path / "trees.pt")
    torch.load(tmp_path / "trees.pt", weights_only=True)
    loaded = NeuroTreeDataset.load(str(tmp_path / "trees.pt"))[0]
    assert_same_tree(loaded, dataset[0])
    assert subtrees(loaded) == subtrees(tree)


def test_an_attribute_that_could_not_be_loaded_is_named_on_saving(tmp_path):
    tree = word("a").to_tree()
    tree.origin = tmp_path
    with pytest.raises(TypeError, match=r"origin.*would run code"):
        NeuroTreeDataset([tree]).save(tmp_path / "trees.pt")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("key", "name", "values", "ptr"),
    [
        (CHILD_OF, "edge_index", [[0, 3], [0, 1]], [0, 1, 2]),  # into the next tree
        (CHILD_OF, "edge_index", [[0, 1], [1, 1]], [0, 1, 2]),  # a cycle
        (CHILD_OF, "edge_index", [[0, 1], [0, 1]], [0, 2, 2]),
        ("node", "n_id", [0, 1, 0, 1], [0, 2, 10**12]),
        ("word", "x", [1, 2], [0, 2, 4]),
        (None, "y", [1], [0, 1, 2]),
        (None, "y", [1, 2], [0, 3, 2]),
    ],
)
def test_a_file_whose_parts_disagree_is_refused(key, name, values, ptr, tmp_path):
    path = tmp_path / "trees.pt"
    NeuroTreeDataset([word("a", word("b")).to_tree(y=1)] * 2).save(path)
    content = torch.load(path, weights_only=True)
    arrays, columns = content["arrays"], content["columns"]
    number = [column[:2] for column in columns].index([key, name])
    arrays[number] = torch.tensor(values)
    if arrays["ptrs"][columns[number][2]].tolist() != ptr:
        columns[number][2] = len(arrays["ptrs"])
        arrays["ptrs"] = torch.cat([arrays["ptrs"], torch.tensor([ptr])])
    torch.save(content, path)
    with pytest.raises(ValueError, match=r"trees\.pt is damaged: .*(range|cycle|links|add up)"):
        NeuroTreeDataset.load(path)


def test_a_batch_can_be_chosen_with_a_mask():
    dataset = NeuroTreeDataset([NeuroNode(value).to_tree() for value in (5, 6, 7)])
    assert dataset.batch([False, True, True])["x"].x.tolist() == [6, 7]


def test_an_attribute_has_each_trees_own_rows():
    labels = [[1, 2], [], [3, 4, 5]]
    dataset = NeuroTreeDataset(word("a").to_tree(y=torch.tensor(y).long()) for y in labels)
    assert [y.tolist() for y in dataset[[2, 1, 0]].attribute("y")] == labels[::-1]


def test_one_domain_can_be_kept_by_its_name():
    assert NeuroTreeDataset(["a + 1"], from_python).only("name").domain_names == ["name"]


@pytest.mark.parametrize(
    "y",
    [
        np.array([2, 1])[::-1],
        np.broadcast_to([1, 2], 2),
        np.array([1, 2], ">i4"),
        np.array([1, 2], np.uint16),
        torch.tensor([1, 2], dtype=torch.uint32),
    ],
    ids=["reversed", "read-only", "big-endian", "uint16", "uint32"],
)
def test_an_array_of_any_layout_or_integer_type_is_an_attribute(y):
    tree = word("a").to_tree()
    tree.y = y
    assert NeuroTreeDataset([tree, tree]).batch().y.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("chunk", [1, 2], ids=["two chunks", "one chunk"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("whole", "dtype"), [(3, torch.float32), (2**24 + 1, torch.float64)])
def test_integers_beside_floats_keep_their_values(
    whole, dtype, order, chunk, tmp_path, monkeypatch
):
    monkeypatch.setattr("tann_pyg.data.store.collate.CHUNK_TREES", chunk)
    values = [whole, 0.5][::order]
    trees = [NeuroNode(value).to_tree() for value in values]
    for dataset in (NeuroTreeDataset(trees), NeuroTreeDataset.build(tmp_path / "trees", trees)):
        x = dataset.batch()["x"].x
        assert (x.tolist(), x.dtype) == (values, dtype)
