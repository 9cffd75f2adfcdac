import pytest
import torch
from hypothesis import given, settings

from tann_pyg import NeuroNode, NeuroTreeDataset
from tann_pyg.data.subtrees import hash_rows, label_subtrees
from tests.helpers import subtrees, word
from tests.strategies import forests


@settings(max_examples=50)
@given(forests(max_trees=8))
def test_labels_are_equal_exactly_where_subtrees_are(trees):
    batch = NeuroTreeDataset(trees).batch(hints=False)
    labels, expected = label_subtrees(batch).label.tolist(), subtrees(batch)
    assert list(map(labels.index, labels)) == list(map(expected.index, expected))


def test_near_misses_get_different_labels():
    a, b = word("a"), word("b")
    roots = [
        *(word("f", *children) for children in ([], [a], [a, a], [a, b], [b, a], [a, a, b, b])),
        word("f", a, b, b, a),
        word("a", word("f")),
        word("f", word("a", b)),
        word("f", word("b", a)),
        word("f", NeuroNode()),
        NeuroNode(children=[word("f")]),
        NeuroNode(),
        NeuroNode("f", "other"),
        NeuroNode({"word": "a", "other": "b"}),
        NeuroNode({"word": "b", "other": "a"}),
    ]
    assert len({label_subtrees(root.to_tree()).label[-1] for root in roots}) == len(roots)


def test_unordered_children_count_by_who_is_joined_and_not_by_their_order():
    def key(letters, joined):
        adjacency = torch.zeros(3, 3)
        adjacency[letters.index(joined[0]), letters.index(joined[1])] = 1
        root = NeuroNode(children=map(word, letters), adjacency=adjacency, ordered=False)
        return label_subtrees(root.to_tree(), by_columns=False).label[-1]

    assert key("abc", "ab") == key("cba", "ab")
    assert len({key("abc", joined) for joined in ("ab", "ba", "ac", "bc")}) == 4


@pytest.mark.parametrize("dtype", [torch.bool, torch.long, torch.bfloat16, torch.double])
@pytest.mark.parametrize("width", [3, 70_000])
def test_every_element_of_a_payload_counts_and_so_does_its_place(dtype, width):
    rows = torch.zeros(width, 5, dtype=dtype).t()
    rows[1, 0] = rows[2, -1] = rows[4, -1] = 1
    hashes = hash_rows(rows).tolist()
    assert list(map(hashes.index, hashes)) == [0, 1, 2, 0, 2]


@pytest.mark.parametrize("store", ["child_of", "feeds", "sibling"])
@pytest.mark.parametrize("row", [0, 1])
def test_an_edited_index_is_an_error(store, row):
    tree = word("f", word("a"), word("b")).to_tree()
    tree["sibling"].edge_index = torch.tensor([[0], [1]])
    tree[store].edge_index[row, 0] = 2**40
    with pytest.raises((IndexError, ValueError), match="out of"):
        label_subtrees(tree)
