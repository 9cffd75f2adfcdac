from collections import Counter
from unittest import mock

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tann_pyg.data import StringTable, label_id
from tann_pyg.nn.encoders.basic import StandardizeInputs
from tann_pyg.nn.encoders.statistics import Survey


@given(st.lists(st.lists(st.integers(-3, 3), max_size=6), min_size=1, max_size=5).filter(any))
def test_parts_give_the_moments_and_counts_of_the_whole(trees):
    by_rows, by_trees = Survey(), Survey()
    for tokens in trees:
        x = torch.tensor(tokens, dtype=torch.long)
        by_rows.add(x, StringTable())
        by_trees.add(x, StringTable(), torch.zeros_like(x))
    whole = [token for tokens in trees for token in tokens]
    moments = torch.var_mean(torch.tensor(whole).double()[:, None], dim=0, correction=0)
    assert_close((by_rows.variance, by_rows.mean), moments)
    assert bool(by_rows.is_flag) == (set(whole) <= {0, 1})
    for survey, seen in ((by_rows, whole), (by_trees, [t for each in trees for t in set(each)])):
        assert list(zip(survey.tokens, survey.counts, strict=True)) == sorted(Counter(seen).items())


def test_rare_tokens_are_forgotten_and_common_ones_keep_their_texts():
    survey = Survey()
    with mock.patch("tann_pyg.nn.encoders.statistics._MOST_COUNTED", 8):
        for number in range(20):
            texts = ["common", f"rare {number}", *["late"] * 2 * (number > 9)]
            survey.add(torch.tensor([label_id(text) for text in texts]), StringTable(texts))
    counts = dict(zip(survey.texts(survey.tokens), survey.counts, strict=True))
    assert len(counts) <= 8 and (counts["common"], counts["late"]) == (20, 20)


def test_a_large_value_is_an_outlier_only_if_few_rows_hold_it():
    common = [*range(1, 23), *[500, 1000] * 4] * 10
    for rare in ([], [1e15]):
        scale = StandardizeInputs(1).fit(torch.tensor([*common, *rare]).double()[:, None])
        low, middle, high, far = scale(torch.tensor([[0.0], [500], [1000], [1e15]]))[:, 0]
        assert_close(high - middle, middle - low)
        assert high - low > 1 and (far < 100 or not rare)
