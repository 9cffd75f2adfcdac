"""Rules that choose a hyperplane for the samples in one trie node."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tann_pyg.utils.arrays import Array
from tann_pyg.utils.matrices import Matrix, medians, rescale, to_dense

_SAMPLED = 4000  # rows that settle a direction
_SMALLEST_SHARE = 0.3  # of a learned split's smaller side
_CANDIDATES = 32


class Node(NamedTuple):
    """What a rule is told."""

    x: Matrix
    scales: Array
    start: int
    """The first feature beyond those of the parent's split."""
    rng: np.random.Generator


Plane = tuple[Array, float]
"""Weights and a threshold: a sample goes right if ``x @ weights >= threshold``."""


def threshold_split(node: Node) -> Plane | None:
    """The paper's rule, ``x[feature] < 0.5``, on the next feature that parts the samples."""
    high = np.asarray((node.x >= 0.5).sum(axis=0))
    useful = ((high > 0) & (high < node.x.shape[0])).nonzero()[0]
    if not len(useful):
        return None
    later = useful[useful >= node.start]
    return _axis(later[0] if len(later) else useful[0], len(high)), 0.5


def balanced_split(node: Node) -> Plane | None:
    """One feature at its median: of the widely spread ones, that which halves the samples best."""
    x = _scaled_sample(node)
    variance = np.asarray((x * x).mean(axis=0) - x.mean(axis=0) ** 2)
    best, most_even = None, 0.0
    for feature in (-variance).argsort(kind="stable")[:_CANDIDATES]:
        values = to_dense(node.x[:, [feature]])[:, 0]
        if (threshold := _cut(values, 0.5)) is not None:
            share = np.mean(values >= threshold)
            # Rounded, so that a more widely spread feature wins unless it is clearly less even.
            if (evenness := round(min(share, 1 - share), 1) + 0.01) > most_even:
                best, most_even = (_axis(feature, len(variance)), threshold), evenness
    return best


def learned_split(node: Node) -> Plane | None:
    """The border between two means, moved until the smaller side has a fair share.

    scikit-learn's ``KMeans`` would take ten times as long for the many small nodes of a deep trie.
    """
    x = _scaled_sample(node)
    size, transposed = x.shape[0], x.T  # SciPy would else transpose x for each product
    # Power iteration finds the principal direction, which is a start that rarely misleads.
    direction = node.rng.standard_normal(x.shape[1], dtype=np.float32)
    for _ in range(8):
        projection = x @ direction
        direction = transposed @ (projection - projection.sum() / size)
        direction /= np.sqrt(direction @ direction) or 1
    projection = x @ direction
    is_right = projection > projection.mean()
    for _ in range(12):
        if not 0 < (count := np.count_nonzero(is_right)) < size:
            return balanced_split(node)
        share = np.where(is_right, np.float32(1 / count), np.float32(-1 / (size - count)))
        direction = transposed @ share
        projection, before = x @ direction, is_right
        is_right = projection > np.abs(share) @ projection / 2  # midway between the two means
        if (before == is_right).all():
            break
    weights = direction / np.linalg.norm(direction) / node.scales
    left = np.clip(1 - is_right.mean(), _SMALLEST_SHARE, 1 - _SMALLEST_SHARE)
    threshold = _cut(node.x @ weights.astype(node.x.dtype), left, tolerance=8)
    return balanced_split(node) if threshold is None else (weights, threshold)


SPLITS: dict[str, Callable[[Node], Plane | None]] = {
    "learned": learned_split,
    "balanced": balanced_split,
    "threshold": threshold_split,
}


def _scaled_sample(node: Node) -> Matrix:
    size = node.x.shape[0]
    x = node.x[node.rng.choice(size, _SAMPLED, replace=False)] if size > _SAMPLED else node.x
    return rescale(x, None if scipy.sparse.issparse(x) else medians(x[:255]), node.scales)


def _cut(values: Array, left: float, tolerance: int = 2) -> float | None:
    """The middle of the gap between values that leaves about this share on the left.

    Values within ``tolerance`` rounding steps count as equal, so that equal rows are never parted.
    """
    values = np.sort(values)
    gaps = (np.diff(values) > tolerance * np.spacing(np.abs(values[1:]))).nonzero()[0]
    if not len(gaps):
        return None
    gap = gaps[np.abs(gaps + 1 - left * len(values)).argmin()]
    return (float(values[gap]) + float(values[gap + 1])) / 2


def _axis(feature: int, num_features: int) -> Array:
    return (np.arange(num_features) == feature).astype(float)
