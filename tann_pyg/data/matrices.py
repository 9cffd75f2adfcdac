"""Dense and sparse matrices of samples."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array

Matrix = Any  # a NumPy array, or a SciPy CSR array
_SAMPLED = 5000  # rows that settle a column's typical value
_OUTLIER = 10  # times the median departure from a column's median
_FAR = 6  # standard deviations
_FILLED = 0.95  # of the rows, in which a sparse table's measurement is stored
_VARIED = 10  # distinct values
_TABLE_WIDTH = 64  # entries a row; texts have more, or rows of unit length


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


def measure_columns(x: Matrix) -> tuple[Array, Array]:
    """What to subtract from each column and divide it by, so that units do not decide its weight.

    A sparse column is not centred, and is left alone if it lies within [-1, 1], since weights like
    IDF are deliberate. But the measurements in a sparse table are treated as dense columns are.
    """
    if not scipy.sparse.issparse(x):
        return _measure_dense(x)
    center, scales = np.zeros(x.shape[1]), np.ones(x.shape[1])
    np.maximum.at(scales, x.indices, np.abs(x.data).astype(float))
    lengths = (x * x).sum(axis=1)
    is_table = x.nnz <= _TABLE_WIDTH * x.shape[0] and not np.allclose(lengths[lengths > 0], 1)
    is_filled = np.bincount(x.indices, minlength=x.shape[1]) >= _FILLED * x.shape[0]
    columns = (is_filled & (is_table | (scales > 1))).nonzero()[0]
    values = x[:, columns].toarray()
    # Small values that are mostly repeats are the weights of a term that all texts share.
    is_varied = np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0) >= _VARIED
    if (is_measured := is_varied | (scales[columns] > 1)).any():
        columns = columns[is_measured]
        center[columns], scales[columns] = _measure_dense(values[:, is_measured])
    return center, scales


def _measure_dense(x: Array) -> tuple[Array, Array]:
    """Mean and standard deviation, with outliers pulled in.

    A column that rarely leaves one value, such as a pixel at the border, would blow up, so its
    scale is at least half the size of a departure.
    """
    sample = x[:: -(-len(x) // _SAMPLED)].astype(float)
    median = np.median(sample, axis=0)
    departure = sample - median
    count = np.count_nonzero(departure, axis=0)
    usual = np.sort(np.abs(departure), axis=0)[-1 - count // 2, np.arange(x.shape[1])]
    departure = departure.clip(-_OUTLIER * usual, _OUTLIER * usual)
    size = np.sqrt(np.square(departure).sum(axis=0) / np.maximum(count, 1))
    extent = x.max(axis=0).astype(float) - x.min(axis=0)
    scale = np.where(usual > 0, np.maximum(departure.std(axis=0), size / 2), extent / 2)
    # A constant column says nothing.
    return median + departure.mean(axis=0), np.where(extent > 0, scale, np.inf)


def rescale(x: Matrix, center: Array | None, scales: Array, dtype: Any = np.float32) -> Matrix:
    """``(x - center) / scales``. Far from the centre it grows only as a logarithm does."""
    work = np.result_type(x.dtype, dtype)
    if not scipy.sparse.issparse(x):
        assert center is not None
        shifted = x - center.astype(work)
        shifted /= scales.astype(work)
        return _soften(shifted).astype(dtype, copy=False)
    if center is not None and center.any():
        everywhere = np.ones((x.shape[0], 1))
        x = x - scipy.sparse.kron(everywhere, scipy.sparse.csr_array(center[None]), format="csr")
    values = x.data / scales[x.indices]
    values = values if center is None else _soften(values)
    return scipy.sparse.csr_array((values.astype(dtype), x.indices, x.indptr), x.shape)


def _soften(values: Array) -> Array:
    if values.size and max(values.max(), -values.min()) > _FAR:
        is_far = np.abs(values) > _FAR
        far = values[is_far]
        values[is_far] = np.sign(far) * _FAR * (1 + np.log(np.abs(far) / _FAR))
    return values
