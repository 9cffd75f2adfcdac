import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tann_pyg.utils.arrays import (
    add_hashes,
    distinct,
    kept_columns,
    ranges,
    ranks,
    scramble,
    stable_order,
)

# On both sides of 2**16, where the way of sorting changes.
keys = st.lists(st.sampled_from([0, 1, 2, 65_535, 65_536, 65_537]))


@given(keys)
def test_order_ranks_and_distinct_values(values):
    array, places = np.array(values, dtype=np.int64), range(len(values))
    assert stable_order(array).tolist() == sorted(places, key=values.__getitem__)
    assert ranks(array).tolist() == [values[:place].count(values[place]) for place in places]
    first, index = distinct(array)
    unique = list(dict.fromkeys(values))
    assert first.tolist() == list(map(values.index, unique))
    assert index.tolist() == list(map(unique.index, values))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3))))
def test_ranges(pairs):
    starts, counts = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    assert ranges(starts, counts).tolist() == [n for a, size in pairs for n in range(a, a + size)]


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=70))
def test_distinct_values_may_be_any_integers(values):
    first, index = distinct(np.array(values * 2, dtype=np.int64))
    assert [values[place] for place in first] == list(dict.fromkeys(values))
    assert [values[place] for place in first[index]] == values * 2


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5), unique=True))
def test_kept_columns(owners, kept):
    columns, index = kept_columns(np.array(owners), np.array(kept), 6)
    assert columns.tolist() == [column for column, owner in enumerate(owners) if owner in kept]
    assert index.tolist() == [kept.index(owner) for owner in owners if owner in kept]


def test_scramble_gives_the_first_outputs_of_splitmix64():
    states = np.array([[0], [0x9E3779B97F4A7C15]], dtype=np.uint64)
    assert scramble(states).view(np.uint64).tolist() == [[0xE220A8397B1DCDAF], [0x6E789E6AA1B965F4]]


@pytest.mark.parametrize("bad", [-1, 2**62])
def test_no_loop_is_given_a_bad_index(bad):
    good, bad = np.arange(2), np.array([0, bad])
    for call in (
        lambda: ranges(good, bad),
        lambda: ranks(-abs(bad)),
        lambda: kept_columns(bad, good, 2),
        lambda: kept_columns(good, bad, 2),
        lambda: add_hashes(good.copy(), bad, good, good, good),
        lambda: add_hashes(good.copy(), good, good, bad, good),
    ):
        with pytest.raises(ValueError, match="out of range"):
            call()
    with pytest.raises(ValueError, match="as many"):
        add_hashes(good.copy(), good, good, good, good[:1])
