"""Stratified splits that keep the copies of a sample on one side."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from tann_pyg.utils.arrays import Array, ranks

FEW = 50
"""With fewer samples than this, a fifth of them is too few to tell anything."""
_ENOUGH = 20  # validation samples, which a small data set gets if that is at most a fifth of it

Keys = Sequence[Hashable] | Array


def number_keys(keys: Iterable[Hashable]) -> Array:
    """Each key as a number from 0, in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def group_copies(keys: Keys, most: float | None = None) -> Array:
    """A number for each sample, shared by those that must stay on one side of a split.

    A sample with more than ``most`` copies is a common case, as in a table of a few categories,
    and new data will hold it too. Its copies stand alone.
    """
    times, most = Counter(keys), len(keys) ** 0.5 / 2 if most is None else most
    return number_keys((key, times[key] > most and at) for at, key in enumerate(keys, 1))


def split(
    strata: Array, groups: Array, rng: np.random.Generator, choose: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """Training and held-out indices, which part no group. Every stratum keeps one for training.

    ``choose`` picks the groups to hold out, given each one's random rank in its stratum and that
    stratum's size. scikit-learn's splits refuse a class of one, and more classes than test samples.
    """
    first = np.unique(groups, return_index=True)[1]
    order = rng.permutation(len(first))
    stratum = strata[first[order]]
    rank, count = ranks(stratum), np.bincount(stratum)[stratum]
    spare = (rank + 1 < count).nonzero()[0]
    chosen = spare[choose(rank[spare], count[spare])]
    place = np.concatenate([np.delete(order, chosen), order[chosen]]).argsort()[groups]
    train, held = np.split(place.argsort(kind="stable"), [(place < len(order) - len(chosen)).sum()])
    return train, held


def hold_out(
    strata: Array,
    fraction: float,
    rng: np.random.Generator,
    most: int = 2000,
    keys: Keys | None = None,
) -> tuple[Array, Array]:
    """Training and validation indices. Samples with equal ``keys`` are copies, and count once.

    There is no validation part if it would be too small to trust.
    """
    groups = np.arange(len(strata)) if keys is None else validation_groups(keys)
    total = int(groups.max()) + 1
    size = min(max(round(fraction * total), min(_ENOUGH, total // 5)), most)

    def choose(rank: Array, count: Array) -> Array:
        chosen = ((rank + rng.random(len(rank))) / count).argsort()[:size]
        return chosen if fraction and len(chosen) >= FEW // 5 else chosen[:0]

    return split(strata, groups, rng, choose)


def validation_groups(keys: Keys) -> Array:
    """``group_copies``, with room for the many copies that oversampling makes of a rare class."""
    return group_copies(keys, len(keys) / 10 if len(set(keys)) >= FEW else None)


def deal(strata: Array, groups: Array, number: int, rng: np.random.Generator) -> Array:
    """Each sample's fold. A stratum's shuffled groups are dealt out in turn.

    scikit-learn's stratified folds refuse data whose classes all have fewer samples than folds.
    """
    first = np.unique(groups, return_index=True)[1]
    order = rng.permutation(len(first))
    fold = np.empty_like(order)
    fold[order[strata[first[order]].argsort(kind="stable")]] = np.arange(len(order)) % number
    return fold[groups]
