import numpy as np
import pytest

from tann_pyg.data.leaks import find_leaks

REPEATS, NUMBERS = "it repeats the label", "it only numbers the samples"
KINDS = ["hr", "it", "ops", "it"] * 25
RARE = [1] * 10 + [0] * 990
SHUFFLED = np.random.default_rng(0).permutation(125)[:100].tolist()


@pytest.mark.parametrize(
    ("values", "labels", "cause"),
    [
        (KINDS, KINDS, REPEATS),
        (["x", "y", *KINDS[2:]], KINDS, REPEATS),
        ([f" {kind.upper()}" for kind in KINDS], KINDS, REPEATS),
        ([None] * 30 + KINDS[30:], KINDS, REPEATS),
        (KINDS, KINDS[:20] + [None] * 80, REPEATS),
        ([1.0, 0.0] * 10, ["1", "0"] * 10, REPEATS),
        (["true", "false"] * 10, np.array([True, False] * 10), REPEATS),
        (np.float32(np.arange(30) / 7).tolist(), np.arange(30) / 7, REPEATS),
        ([0.5, 1.5] * 10, [[9, 0.5], [8, 1.5]] * 10, REPEATS),
        (RARE, RARE, REPEATS),
        ([1] * 15 + [0] * 985, RARE, REPEATS),
        ([0] * 1000, RARE, None),
        ([1] * 5 + [0] * 990 + [1] * 5, RARE, None),
        ([kind[::-1] for kind in KINDS], KINDS, None),
        (["hr"] * 20 + KINDS[20:], KINDS, None),
        (list(range(100)), KINDS, NUMBERS),
        ([0.0, *map(float, range(99))], KINDS, NUMBERS),
        ([1000 + number for number in sorted(SHUFFLED)], None, NUMBERS),
        (SHUFFLED, KINDS, None),
        (list(range(18, 48)), None, None),
        (list(range(1, 31)), None, NUMBERS),
        (list(range(0, 1000, 10)), KINDS, NUMBERS),
        ([str(-number) for number in range(100)], KINDS, NUMBERS),
        ([f"INV-2024-{number:04}" for number in range(100)], KINDS, NUMBERS),
        ([f"S-{number:04}" for number in SHUFFLED], KINDS, NUMBERS),
        (list(range(1801, 1901)), KINDS, NUMBERS),
        ([number**2 for number in range(100)], KINDS, None),
        ([number + 0.5 for number in range(100)], KINDS, None),
        (list(range(50)) * 2, KINDS, None),
    ],
)
def test_only_copies_of_the_label_and_row_numbers_leak(values, labels, cause):
    assert find_leaks({"a": values}, labels).get("a") == cause
    assert not find_leaks({"a": values}, labels, keep=["a"])


def test_an_identifier_is_known_by_its_name_unless_its_values_repeat():
    codes = [hex(7919 * number) for number in range(100)]
    inputs = {"user_id": codes, "paid": codes, "shop_id": codes[:50] * 2}
    assert find_leaks(inputs, KINDS) == {"user_id": NUMBERS}


def test_names_tell_counters_from_measurements():
    years, prices = list(range(1900, 2000)), [number + 0.25 for number in SHUFFLED]
    assert find_leaks({"No.": SHUFFLED, "year": years, "index": prices}, KINDS) == {"No.": NUMBERS}
