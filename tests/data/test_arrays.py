import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tann_pyg.data.arrays import distinct, ranges, ranks, stable_order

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
