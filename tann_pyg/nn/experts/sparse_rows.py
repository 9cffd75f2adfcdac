"""A batch of sparse samples."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array, offsets, ranges
from tann_pyg.data.matrices import as_matrix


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
        values = torch.tensor(matrix.data, device=x.device if isinstance(x, Tensor) else None)
        return cls(matrix.indptr.astype(np.int64), matrix.indices, values, matrix.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ptr) - 1, self.width

    def select(self, rows: Array, dropout: float | None = None) -> "SparseRows":
        """These rows. Their ``dropout`` removes entries, so that their weights are not touched."""
        counts = self.ptr[rows + 1] - self.ptr[rows]
        entries, ptr = ranges(self.ptr[rows], counts), offsets(counts)
        if dropout is not None:
            kept = (torch.rand(len(entries)).numpy() >= dropout).nonzero()[0]
            entries, ptr = entries[kept], kept.searchsorted(ptr)
        values = self.values.index_select(0, torch.as_tensor(entries, device=self.values.device))
        values = values / (1 - dropout) if dropout else values
        return SparseRows(ptr, self.columns[entries], values, self.width)

    def drop(self, rate: float) -> "SparseRows":
        """All rows, with dropout."""
        return self.select(np.arange(self.shape[0]), rate)
