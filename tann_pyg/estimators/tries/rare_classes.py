"""How little a table shows of its rare classes."""

import numpy as np
import scipy.sparse
import scipy.stats

from tann_pyg.utils.arrays import Array
from tann_pyg.utils.matrices import Matrix

_ROWS, _COLUMNS = 2000, 200  # that settle the redundancy


def scarcity(x: Matrix, codes: Array) -> float:
    """0 for classes of one size; near 1 for a rare class among unrelated features.

    A network learns a rare class's few samples by heart. Input dropout prevents that where features
    repeat each other, as pixels do. Elsewhere it only blurs them, and a penalty takes its place.
    """
    sizes = np.bincount(codes)
    imbalance = round(1 - scipy.stats.entropy(sizes, base=len(sizes)), 2) if len(sizes) > 1 else 0
    return float(imbalance and imbalance * (1 if scipy.sparse.issparse(x) else 1 - _redundancy(x)))


def _redundancy(x: Array) -> float:
    """The mean of each feature's strongest correlation with another."""
    x = x[:: -(-len(x) // _ROWS)].astype(float)
    x = x[:, np.ptp(x, axis=0) > 0]
    if x.shape[1] < 2:
        return 0.0
    x -= x.mean(axis=0)
    x /= np.linalg.norm(x, axis=0)
    correlations = np.abs(x[:, :: -(-x.shape[1] // _COLUMNS)].T @ x)
    return min(np.sort(correlations)[:, -2].mean(), 1.0)  # the last is its own
