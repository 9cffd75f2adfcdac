"""A batch of sparse samples."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from tann_pyg.utils.arrays import Array, offsets, ranges, take_rows, to_tensors
from tann_pyg.utils.matrices import as_matrix
from tann_pyg.utils.seeding import generator
from tann_pyg.utils.transfers import moved_like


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

    def __matmul__(self, table: Tensor) -> Tensor:
        """In the table's type. A row is summed by itself, so its batch cannot change it."""
        index, starts = to_tensors(
            [self.columns.astype(np.int64, copy=False), self.ptr[:-1]], table
        )
        weights = moved_like(self.values, table)
        return F.embedding_bag(index, table, starts, mode="sum", per_sample_weights=weights)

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
