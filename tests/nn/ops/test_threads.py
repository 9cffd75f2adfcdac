import threading

import pytest
import torch

from tann_pyg.nn.ops.threads import OPENMP, map_on_threads
from tests.helpers import threads


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("size", [0, 1, 2, 50])
def test_each_item_is_mapped_once_and_the_thread_count_stays(count, size):
    seen = []
    with threads(count):
        results = map_on_threads(lambda item: seen.append(item) or -item, range(size))
        assert torch.get_num_threads() == count
    assert results == [-item for item in range(size)]
    assert sorted(seen) == list(range(size))


@pytest.mark.skipif(not all(OPENMP), reason="this torch has no OpenMP to borrow")
def test_results_keep_their_order_when_the_first_item_ends_last():
    last_is_reached = threading.Event()

    def work(item):
        if item == "first":
            assert last_is_reached.wait(60)
        elif item == "last":
            last_is_reached.set()
        return item.upper()

    with threads(2):
        assert map_on_threads(work, ["first", "second", "last"]) == ["FIRST", "SECOND", "LAST"]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("error", [ValueError("item 3"), KeyboardInterrupt()], ids=repr)
def test_an_error_comes_back_and_the_threads_work_on(count, error):
    def work(item):
        if item == 3:
            raise error

    with threads(count):
        with pytest.raises(type(error)) as caught:
            map_on_threads(work, range(6))
        assert caught.value is error
        assert torch.get_num_threads() == count
        assert map_on_threads(abs, [-1, -2, -3]) == [1, 2, 3]
