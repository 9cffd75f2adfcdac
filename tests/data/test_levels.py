import re
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tann_pyg.data import find_roots
from tann_pyg.data.levels import heights
from tests.helpers import chain, edges
from tests.strategies import dags


@given(dags())
def test_roots_are_nobodys_child(dag):
    expected = sorted(set(range(dag.num_nodes)) - {child for child, _ in dag.edges})
    assert find_roots(dag.edge_index, dag.num_nodes).tolist() == expected
    assert (
        find_roots(dag.edge_index.flip(0), dag.num_nodes, "target_to_source").tolist() == expected
    )


def test_the_number_of_nodes_is_read_off_the_edges():
    assert find_roots(edges((0, 1), (3, 2))).tolist() == [1, 2]
    assert find_roots(edges()).tolist() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((chain(3), 3, "up"), "flow must be"),
        ((chain(4), 2), "out of range"),
        ((edges((-1, 0)), 2), "out of range"),
        ((chain(4).t(),), r"shape \[2, E\]"),
    ],
)
def test_bad_input_to_find_roots_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        find_roots(*arguments)


@given(dags(), st.data())
def test_the_cycle_in_the_message_is_a_cycle_of_the_graph(dag, data):
    child, parent = data.draw(st.sampled_from(dag.edges or [(0, 0)]))
    pairs = [*dag.edges, (parent, child)]
    with pytest.raises(ValueError, match="cycle") as caught:
        heights(*np.array(pairs).T, dag.num_nodes)
    shown = list(map(int, re.search(r"but (.*) is one", str(caught.value))[1].split(" -> ")))
    assert len(shown) > 1
    assert shown[0] == shown[-1]
    assert set(pairwise(shown)) <= set(pairs)


def test_a_long_cycle_gets_a_short_message():
    with pytest.raises(ValueError, match=r"0 -> 1 -> .*\(4989 more\) -> 4999 -> 0 is one"):
        heights(np.arange(5000), np.arange(1, 5001) % 5000, 5000)


@pytest.mark.parametrize(
    ("hint", "is_used"),
    [
        ([0, 1, 3, 2], True),
        ([0, 1, 1, 0], False),
        ([0, 1], False),
        ([0, 1, 2**40, 0], False),
        ([-1, 1, 2, 0], False),
    ],
)
def test_a_hint_is_used_only_if_it_is_in_range_and_puts_parents_above_children(hint, is_used):
    found = heights(*chain(3).numpy(), 4, np.array(hint)).tolist()
    assert found == (hint if is_used else [0, 1, 2, 0])


@given(dags())
def test_a_height_is_the_longest_path_from_a_leaf(dag):
    @cache
    def height(node):
        return max((height(child) + 1 for child, parent in dag.edges if parent == node), default=0)

    found = heights(*dag.edge_index.numpy(), dag.num_nodes)
    assert found.tolist() == list(map(height, range(dag.num_nodes)))


@pytest.mark.parametrize(
    ("child", "parent", "message"),
    [([0], [2], "out of range"), ([-1], [1], "out of range"), ([0, 0], [1], "2 children, but 1")],
)
def test_heights_refuse_a_bad_edge(child, parent, message):
    with pytest.raises(ValueError, match=message):
        heights(np.array(child), np.array(parent), 2)
