"""Users' values, in the types that they really come in."""

import numpy as np
import pytest
import torch

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset

FORK = [[0, 1], [2, 2]]
NOON = 1_700_000_000


def column(*values):
    return NeuroTreeDataset([NeuroNode(value).to_tree() for value in values]).batch()["x"].x


class Frame:
    """Like a data frame, which iterates over its header."""

    def __iter__(self):
        return iter("abc")

    def __array__(self, dtype=None, copy=None):
        return np.eye(3)


def test_time_stamps_keep_their_digits():
    assert column(NOON + 0.5, NOON + 1.5, 2.0).tolist() == [NOON + 0.5, NOON + 1.5, 2.0]
    assert column(np.array([NOON + 1.0, 2])).tolist() == [[NOON + 1, 2]]
    assert column(NOON + 1, 0.5).tolist() == [NOON + 1, 0.5]
    assert column(1e60).tolist() == [1e60]


def test_other_floats_take_the_default_type():
    assert column(0.1, np.float64(1234.5678), 3e6, 7).dtype == torch.float


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_unsigned_integers_can_be_batched(dtype):
    values = np.array([1, 2, 65535], dtype=dtype)
    assert column(*values).tolist() == column(*torch.from_numpy(values)).tolist() == [1, 2, 65535]


def test_a_data_frame_gives_its_rows():
    assert NeuroTree.from_edge_index(FORK, {"x": Frame()})["x"].x.equal(torch.eye(3))


@pytest.mark.parametrize(
    ("domains", "message"),
    [
        ({"x": {0: 5.0, 1: 6.0, 2: 7.0}}, "a row for each node"),
        ({"x": {"a", "b", "c"}}, "a row for each node"),
        ({"x": 3}, "a row for each node"),
        ({"x": ["a", float("nan"), "b"]}, "lacks a value in row 1"),
        ({"x": np.ma.array([1.0, 2, 3], mask=[0, 1, 0])}, "masked entries"),
        (torch.zeros(3, 4), "must be a dictionary"),
    ],
)
def test_what_has_no_row_for_each_node_is_refused(domains, message):
    with pytest.raises((TypeError, ValueError), match=message):
        NeuroTree.from_edge_index(FORK, domains)


def test_children_in_the_place_of_the_domain_are_refused():
    with pytest.raises(TypeError, match="children="):
        NeuroNode("a", [NeuroNode("b")])


def test_a_leaf_may_have_an_empty_adjacency():
    assert NeuroNode("a", adjacency=[]).to_tree()["node"].num_nodes == 1
