"""Training and test samples, drawn so that the copies of a sample stay on one side."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.estimators.trees.inputs import tree_keys
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.splits import deal, number_keys, split


class Fold(NamedTuple):
    train: list[int]
    test: list[int]


def sample_keys(samples: Any) -> list[Hashable]:
    """Equal for rows or trees that the model cannot tell apart."""
    if isinstance(samples, NeuroTreeDataset):
        return [key for batch in samples.scan() for key in tree_keys(batch)]
    return [tuple(row.values()) for row in samples]


def hold_out_fifth(labels: Sequence[Hashable], groups: Array, seed: int) -> Fold:
    """Each label with two groups of samples or more gives a fifth of them, or one."""

    def choose(rank: Array, count: Array) -> Array:
        return rank < (count / 5).round().clip(min=1)

    parts = split(number_keys(labels), groups, np.random.default_rng(seed), choose)
    return Fold(*(sorted(part.tolist()) for part in parts))


def draw_folds(labels: Sequence[Hashable], groups: Array, number: int, seed: int) -> list[Fold]:
    """Folds that each get their share of every label."""
    fold = deal(number_keys(labels), groups, number, np.random.default_rng(seed))
    return [
        Fold((fold != each).nonzero()[0].tolist(), (fold == each).nonzero()[0].tolist())
        for each in range(number)
    ]
