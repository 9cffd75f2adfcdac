"""Dense and sparse matrices of samples."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array

Matrix = Any  # a NumPy array, or a SciPy CSR array
_SAMPLED = 5000  # rows that settle a column's typical value


def is_matrix(value: object) -> bool:
    return isinstance(value, np.ndarray | Tensor) or scipy.sparse.issparse(value)


def as_matrix(value: Any) -> Matrix:
    """Finite floats, a row per sample. Sparse input stays sparse."""
    if isinstance(value, Tensor) and value.dtype == torch.bfloat16:
        value = value.float()
    if isinstance(value, Tensor) and value.layout != torch.strided:
        value = value.detach().cpu().to_sparse_coo().coalesce()
        value = scipy.sparse.coo_array((value.values(), tuple(value.indices())), value.shape)
    elif isinstance(value, Tensor):
        value = value.numpy(force=True)
    x: Matrix = scipy.sparse.csr_array(value) if scipy.sparse.issparse(value) else np.asarray(value)
    if x.ndim != 2 or x.dtype.kind not in "biuf" or not x.shape[1]:
        raise ValueError(
            f"Samples must be numbers of shape [samples, features], not {x.dtype} of shape "
            f"{list(x.shape)}. For discrete keys, choose split='prefix'."
        )
    x = x.astype(np.result_type(x.dtype, np.float32), copy=False)
    # An entry that is stored twice counts as its sum. Transposing reveals one without a sort.
    if scipy.sparse.issparse(x) and not (x.has_canonical_format or x.tocsc().has_canonical_format):
        x = x.tocoo().tocsr()
    values: Any = x.data if scipy.sparse.issparse(x) else x
    # A sum is finite only if its terms are, and is much faster to test.
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(values.sum()) and not np.isfinite(values).all():
            raise ValueError("The samples hold NaN or infinity. Impute or drop those values.")
    return x


def column_scales(x: Matrix) -> Array:
    """What to divide each column by, so that their units do not decide their weight.

    For a dense column it is the standard deviation. But a column that rarely leaves one value, such
    as a pixel at the border, would then blow up, so it is at least half the size of a departure.
    A sparse column is left alone if it lies within [-1, 1], since weights like IDF are deliberate.
    """
    if scipy.sparse.issparse(x):
        largest = np.ones(x.shape[1])
        np.maximum.at(largest, x.indices, np.abs(x.data).astype(float))
        return largest
    sample = x[:: -(-len(x) // _SAMPLED)].astype(float)
    departure = sample - np.median(sample, axis=0)
    count = np.count_nonzero(departure, axis=0)
    typical = np.sqrt(np.square(departure).sum(axis=0) / np.maximum(count, 1))
    extent = x.max(axis=0).astype(float) - x.min(axis=0)
    scale = np.where(count > 0, np.maximum(sample.std(axis=0), typical / 2), extent / 2)
    return np.where(extent > 0, scale, np.inf)  # a constant column says nothing


def rescale(x: Matrix, center: Array | None, scales: Array, dtype: Any = np.float32) -> Matrix:
    """``(x - center) / scales``; a sparse matrix is not centred."""
    if scipy.sparse.issparse(x):
        values = (x.data / scales[x.indices]).astype(dtype)
        return scipy.sparse.csr_array((values, x.indices, x.indptr), x.shape)
    assert center is not None
    work = np.result_type(x.dtype, dtype)
    shifted = x - center.astype(work)
    shifted /= scales.astype(work)
    return shifted.astype(dtype, copy=False)
