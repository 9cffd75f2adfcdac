"""A batch of sparse samples."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.utils.arrays import Array, offsets, ranges, take_rows
from tann_pyg.utils.matrices import as_matrix
from tann_pyg.utils.seeding import generator


class SparseRows(NamedTuple):
    """CSR whose values are a plain tensor, so that they can be dropped out and differentiated."""

    ptr: Array
    columns: Array
    values: Tensor
    width: int

    @classmethod
    def from_matrix(cls, x: Any) -> "SparseRows":
        """From a SciPy matrix or a sparse tensor."""
        matrix = x if isinstance(x, scipy.sparse.csr_array) else as_matrix(x)
        values = torch.tensor(matrix.data, device=x.device if isinstance(x, Tensor) else "cpu")
        return cls(matrix.indptr.astype(np.int64), matrix.indices, values, matrix.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ptr) - 1, self.width

    def select(self, rows: Array) -> "SparseRows":
        """These rows."""
        counts = self.ptr[rows + 1] - self.ptr[rows]
        entries = ranges(self.ptr[rows], counts)
        values = take_rows(self.values, entries)
        return SparseRows(offsets(counts), self.columns[entries], values, self.width)

    def drop(self, rate: float) -> "SparseRows":
        """Dropout that removes entries, so that their weights are not touched."""
        draws = torch.rand(len(self.columns), device="cpu", generator=generator())
        kept = (draws.numpy() >= rate).nonzero()[0]
        values = take_rows(self.values, kept) / (1 - rate)
        return SparseRows(kept.searchsorted(self.ptr), self.columns[kept], values, self.width)
