"""The trie estimators' defaults, which depend on the data."""

from numbers import Real
from typing import Any

import numpy as np
import psutil  # type: ignore[import-untyped]
import scipy.sparse
import scipy.stats
from sklearn.base import is_classifier

from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.tries.growth import most_weights
from tann_pyg.estimators.tries.network import Design
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.matrices import Matrix, used_columns

_PENALTY = 10.0
_ROWS, _COLUMNS = 2000, 200  # that settle the redundancy


def choose_design(model: Any, x: Matrix, objective: Objective, depth: int | None) -> Design:
    """The network for the estimator ``model``, with what its parameters leave open."""
    is_sparse, scarce = scipy.sparse.issparse(x), scarcity(x, objective.strata)
    dropout, input_dropout = model.dropout, model.input_dropout
    # Dropout pays only where there is redundancy, which a few features or units lack.
    if dropout is None:
        share = np.clip(np.log2(model.hidden_channels / 32) / 3, 0, 1)
        dropout = share * (0.5 if is_sparse else 0.3 * is_classifier(model))
    if input_dropout is None:
        features = x.size / x.shape[0]  # a sparse matrix's size counts its entries
        share = np.clip(np.log2(max(features, 1) / 16) / 2, 0, 1)
        input_dropout = share * (0.45 if is_sparse else 0.2 * is_classifier(model) * (1 - scarce))
    for name, rate in (("dropout", dropout), ("input_dropout", input_dropout)):
        if not (isinstance(rate, Real) and 0 <= float(rate) < 1):
            raise ValueError(f"{name} must be at least 0 and below 1, not {rate!r}.")
    has_trunk = model.trunk or model.combine == "chain"
    used = len(used_columns(x)[0])
    num_used = used if 0 < used < x.shape[1] / 2 else None
    weights = (num_used or x.shape[1]) * int(model.hidden_channels)
    if 4 * weights > psutil.virtual_memory().total:
        raise ValueError(
            f"The first layer's {weights:,} weights do not fit into memory. Lower "
            f"hidden_channels={model.hidden_channels}, or the number of features."
        )
    is_too_wide = 2 * weights > most_weights(depth)
    return Design(
        in_channels=x.shape[1],
        hidden_channels=int(model.hidden_channels),
        out_channels=len(objective.prior),
        combine=model.combine,
        trunk=model.trunk or is_too_wide,
        sparse=is_sparse,
        weighted=is_sparse and is_classifier(model),
        input_dropout=float(input_dropout),
        dropout=float(dropout),
        linear=is_too_wide and not has_trunk,
        penalty=_PENALTY * scarce,
        num_used=num_used,
    )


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
