"""Dense and sparse matrices of samples."""

import datetime
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.utils.arrays import Array

Matrix = Any  # a NumPy array, or a SciPy CSR array
_SAMPLED = 5000  # rows that settle a column's typical value
_OUTLIER = 10  # times the median departure from a column's median
_FAR = 6  # standard deviations
_FILLED = 0.95  # of the rows, in which a sparse table's measurement is stored
_VARIED = 10  # distinct values
_TABLE_WIDTH = 64  # entries a row; texts have more, or rows of unit length
_HEAD = 16  # rows that are searched for dates
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def is_matrix(value: object) -> bool:
    return isinstance(value, np.ndarray | Tensor) or scipy.sparse.issparse(value)


def as_matrix(value: Any, allow_vector: bool = False) -> Matrix:
    """Finite floats, a row per sample. Sparse input stays sparse.

    With ``allow_vector``, a vector is one sample.
    """
    x = _as_array(value)
    if allow_vector and x.ndim == 1:
        x = x.reshape(1, x.shape[0])
    if x.ndim != 2 or x.dtype.kind not in "biuf" or not x.shape[1]:
        raise ValueError(
            f"Samples must be numbers of shape [B, F], not {x.dtype} of shape {list(x.shape)}."
        )
    x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    if not isinstance(x, np.ndarray):
        x = scipy.sparse.csr_array(x)
        # An entry that is stored twice counts as its sum. Transposing reveals one without a sort.
        if not (x.has_canonical_format or x.tocsc().has_canonical_format):
            x = x.tocoo().tocsr()
    if not np.isfinite(x if isinstance(x, np.ndarray) else x.data).all():
        entries = scipy.sparse.coo_array(x)
        row = entries.row[~np.isfinite(entries.data)][0]
        raise ValueError(f"Row {row} of the features holds NaN or infinity. Impute or drop it.")
    return x


def _as_array(value: Any) -> Any:
    """A NumPy or SciPy array."""
    if isinstance(value, Tensor):
        value = value.float() if value.dtype == torch.bfloat16 else value
        if value.layout == torch.strided:
            return value.numpy(force=True)
        value = value.detach().cpu().to_sparse_coo().coalesce()
        return scipy.sparse.coo_array((value.values(), tuple(value.indices())), value.shape)
    if scipy.sparse.issparse(value):
        return value
    refuse_times(value)
    try:
        # Else a data frame whose columns differ in type would make an object of each number.
        x = np.asarray(value, dtype=float if hasattr(value, "columns") else None)
        return x.astype(float) if x.dtype == object else x
    except (TypeError, ValueError) as error:
        raise ValueError(f"Samples must be numbers, as many for each item: {error}") from None


def refuse_times(table: Any) -> None:
    """Name a column of dates or durations. NumPy would fail on it, or pick a unit of its own."""
    names = getattr(table, "columns", None)
    if names is not None:
        table = np.asarray(table.head(_HEAD) if hasattr(table, "head") else table)
    may_hold = isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "mMO"
    for row in table[:_HEAD] if may_hold or isinstance(table, list | tuple) else ():
        for at, value in enumerate(row if may_hold or isinstance(row, list | tuple) else ()):
            if isinstance(value, _TIMES) or hasattr(value, "to_timestamp"):  # pandas' Period
                name = at if names is None else names[at]
                raise ValueError(
                    f"Column {name!r} holds dates or durations, such as {value}. Turn them into "
                    "numbers, such as seconds, or drop the column."
                )


def to_dense(x: Any) -> Array:
    return x.toarray() if scipy.sparse.issparse(x) else np.asarray(x)


def entry_rows(x: Matrix) -> Array:
    """The row of each entry that a sparse matrix stores."""
    return np.arange(x.shape[0]).repeat(np.diff(x.indptr))


def row_entries(x: Matrix, row: int) -> tuple[Array, Array]:
    """The columns and the values that a sparse matrix stores for one row."""
    entries = slice(*x.indptr[row : row + 2])
    return x.indices[entries], x.data[entries]


def used_columns(x: Matrix) -> tuple[Array, Matrix]:
    """The columns in which ``x`` stores anything, ascending, and ``x`` without the others."""
    if not scipy.sparse.issparse(x):
        return np.arange(x.shape[1]), x
    is_used, place = np.zeros(x.shape[1], dtype=bool), np.empty(x.shape[1], dtype=x.indices.dtype)
    is_used[x.indices] = True
    columns = is_used.nonzero()[0]
    place[columns] = np.arange(len(columns))
    shape = (x.shape[0], len(columns))
    return columns, scipy.sparse.csr_array((x.data, place[x.indices], x.indptr), shape)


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
    median = medians(sample)
    departure = sample - median
    count = np.count_nonzero(departure, axis=0)
    usual = np.sort(np.abs(departure), axis=0)[-1 - count // 2, np.arange(x.shape[1])]
    departure = departure.clip(-_OUTLIER * usual, _OUTLIER * usual)
    size = np.sqrt(np.square(departure).sum(axis=0) / np.maximum(count, 1))
    extent = x.max(axis=0).astype(float) - x.min(axis=0)
    scale = np.where(usual > 0, np.maximum(departure.std(axis=0), size / 2), extent / 2)
    # A constant column says nothing.
    return median + departure.mean(axis=0), np.where(extent > 0, scale, np.inf)


def medians(x: Array) -> Array:
    """Each column's median. NumPy sorts several times faster than ``np.median`` selects."""
    ascending = np.sort(x, axis=0)
    return ascending[(len(x) - 1) // 2] / 2 + ascending[len(x) // 2] / 2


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
        places = np.flatnonzero(np.abs(values) > _FAR)
        far = values.flat[places]
        values.flat[places] = np.sign(far) * _FAR * (1 + np.log(np.abs(far) / _FAR))
    return values
