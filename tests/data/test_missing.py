from decimal import Decimal

import numpy as np
import torch

from tann_pyg import NeuroNode
from tann_pyg.data.targets import is_missing


class NAType:
    """As the missing value of pandas, which has no truth value."""

    def __bool__(self):
        raise TypeError


def test_every_mark_for_no_value_is_no_target():
    marks = [None, np.nan, np.float32("nan"), Decimal("nan"), torch.tensor(np.nan), np.ma.masked]
    for mark in [*marks, NAType(), np.timedelta64("NaT", "s"), np.datetime64("NaT", "s")]:
        leaves = [NeuroNode(1.0, task="kind", target=target) for target in (mark, "a")]
        assert len(NeuroNode(children=leaves).to_tree().targets("kind")[1]) == 1


def test_text_and_rows_are_values():
    assert not any(map(is_missing, ["NA", "", 0, -1, np.inf, np.str_("a"), [None], np.ones(2)]))
