"""Items' features, dense or sparse: their checks and their encoders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.nn.encoders.basic import Standardize
from tann_pyg.nn.experts import SparseRows
from tann_pyg.utils.arrays import to_array
from tann_pyg.utils.matrices import as_matrix
from tann_pyg.utils.transfers import moved_like

Features = Any  # a dense tensor or a SciPy CSR array, ``[B, F]``


def as_features(x: Any) -> Features:
    """A matrix, or one vector as a row, once it is known to hold finite numbers."""
    matrix = as_matrix(x.astype(np.float32) if sp.issparse(x) else x, allow_vector=True)
    if sp.issparse(matrix):
        return matrix.astype(np.float32, copy=False)
    # A tensor keeps its device and its gradient.
    return x.reshape(matrix.shape) if isinstance(x, Tensor) else torch.from_numpy(matrix.copy())


def named_features(features: Any) -> tuple[list[Any], Features]:
    """The names and the matrix of ``{name: vector}`` or ``(names, matrix)``."""
    if isinstance(features, Mapping):
        features = list(features), list(features.values())
        if features[1] and all(map(sp.issparse, features[1])):
            features = features[0], sp.vstack(features[1])
        else:
            features = features[0], [to_array(v) if torch.is_tensor(v) else v for v in features[1]]
    if not isinstance(features, tuple) or len(features) != 2:
        raise TypeError(
            f"features must be {{name: vector}} or (names, matrix), not {type(features).__name__}."
        )
    names, x = list(features[0]), as_features(features[1])
    if len(names) != x.shape[0]:
        raise ValueError(f"There are {len(names)} names, but {x.shape[0]} rows of features.")
    return names, x.detach().cpu() if isinstance(x, Tensor) else x


def as_tensor(x: Features) -> Tensor:
    """Checked features as a dense tensor."""
    return x if isinstance(x, Tensor) else torch.from_numpy(x.toarray())


class DenseEncoder(nn.Module):
    """A perceptron with one hidden layer, on standardised measurements."""

    learning_rate = 0.005

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.standardize = Standardize(in_channels)
        self.layers = nn.Sequential(
            nn.Linear(in_channels, 2 * out_channels),
            nn.ReLU(),
            nn.Linear(2 * out_channels, out_channels),
        )

    def fit(self, x: Features) -> None:
        self.standardize.fit(x)

    def forward(self, x: Features, dropout: float = 0.0) -> Tensor:
        weight = next(self.layers.parameters())
        hidden = self.layers[:-1](moved_like(self.standardize(as_tensor(x)), weight))
        return self.layers[-1](F.dropout(hidden, dropout))


class SparseEncoder(nn.Module):
    """The sum of the features' embeddings, over a row of length 1.

    Only the ``num_used`` columns that occur in training have one, so hashed features cost little.
    """

    learning_rate = 0.06
    columns: Tensor

    def __init__(self, num_used: int, out_channels: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.arange(num_used))
        # Random rows preserve cosines: from the start, an item is near a parent that it resembles.
        self.weight = nn.Parameter(torch.randn(num_used, out_channels).mul_(0.3))

    def fit(self, x: Features) -> None:
        self.columns.copy_(torch.from_numpy(np.unique(x.indices)))

    def forward(self, x: Features, dropout: float = 0.0) -> Tensor:
        if isinstance(x, Tensor):
            x = F.normalize(x.to(self.weight)[:, self.columns])
            return F.dropout(x, dropout) @ self.weight
        x = x[:, to_array(self.columns)]
        length = torch.from_numpy(x.power(2).sum(1)).to(self.weight).sqrt().clamp(min=1e-12)
        rows = SparseRows.from_matrix(x)
        return rows._replace(values=F.dropout(rows.values, dropout)) @ self.weight / length[:, None]
