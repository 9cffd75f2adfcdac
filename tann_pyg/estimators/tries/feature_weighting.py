"""The weighting of sparse features, such as words, for classification."""

import numpy as np
import scipy.sparse
from scipy.special import entr

from tann_pyg.utils.arrays import Array
from tann_pyg.utils.matrices import Matrix, entry_rows

_POWER = 0.8
_FLOOR = 0.1  # so that a feature that matters only together with others is not lost


def relevance(x: Matrix, codes: Array, num_classes: int) -> Array:
    """For each feature, how unevenly its presence is spread over the classes."""
    sizes = np.bincount(codes, minlength=num_classes)
    weights = len(codes) / num_classes / sizes[codes]  # all classes count alike
    members = scipy.sparse.csr_array(
        (weights, (np.arange(len(codes)), codes)), (len(codes), num_classes)
    )
    counts = scipy.sparse.csr_array((x != 0).T @ members)
    # One imagined sample, shared by all classes, keeps a rare feature from looking decisive.
    imagined, totals, seen = 1 / num_classes, counts.sum(axis=1) + 1, np.diff(counts.indptr)
    feature = entry_rows(counts)
    entropy = np.bincount(feature, entr((counts.data + imagined) / totals[feature]), x.shape[1])
    entropy = entropy + (num_classes - seen) * entr(imagined / totals)
    return (1 + _FLOOR - entropy / np.log(num_classes)) ** _POWER


def reweight(x: Matrix, weights: Array, is_measured: Array) -> Matrix:
    """The roots of the values, since repeats say less each time, times their features' weights.

    Each row keeps its length, and measurements stay as they are.
    """
    row = entry_rows(x)
    counts = np.where(is_measured[x.indices], 0, x.data)
    values = np.sign(counts) * np.sqrt(np.abs(counts)) * weights[x.indices]
    before, after = (np.bincount(row, np.square(each)) for each in (counts, values))
    values = values * np.sqrt(before / np.where(after > 0, after, 1))[row] + (x.data - counts)
    return scipy.sparse.csr_array((values.astype(x.dtype), x.indices, x.indptr), x.shape)
