"""Known labels, spread along a hierarchy's edges like heat."""

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import splu
from torch import Tensor

from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array, to_array
from tann_pyg.data.schema import CHILD_OF, NODE

# Of heat at each vertex: far labels count under one, and the nearest under the other.
LEAKS = (0.1, 30.0)
_FLOOR = 0.05  # so that no class is ruled out
_TINY = np.finfo(float).tiny


class Spreading:
    """Solves ``(L + leak I) heat = labels`` for the Laplacian ``L`` of the undirected edges."""

    def __init__(self, tree: NeuroTree) -> None:
        vertex = to_array(tree[NODE]["vertex"])
        ends = vertex[to_array(tree[CHILD_OF]["edge_index"])]
        ends, self._size = ends[:, ends[1] >= 0], int(vertex.max()) + 1
        edges = scipy.sparse.csc_array((np.ones(ends.shape[1]), tuple(ends)), (self._size,) * 2)
        spread, identity = laplacian((edges + edges.T).sign()), scipy.sparse.eye_array(self._size)
        self._solvers = [
            splu((spread + leak * identity).tocsc(), diag_pivot_thresh=0) for leak in LEAKS
        ]

    def __call__(self, sources: Array, codes: Array, num_classes: int, wanted: Array) -> Tensor:
        """``[leaks, wanted, classes]``, logits from each class's share of the heat; 0 with none."""
        labels = np.zeros((self._size, num_classes))
        labels[sources, codes] = 1
        heat = np.array([solver.solve(labels)[wanted] for solver in self._solvers])
        shares = heat / (heat.sum(axis=2, keepdims=True) + _TINY)
        return torch.from_numpy(np.log1p(shares / _FLOOR))

    def shares(self, sources: Array, codes: Array, wanted: int) -> Array:
        """``[leaks, sources]``, each one's share of the heat that its class sends to a vertex."""
        unit = np.arange(self._size) == wanted  # heat flows alike in both directions
        heat = [solver.solve(unit.astype(float))[sources] for solver in self._solvers]
        return np.array([each / (np.bincount(codes, each)[codes] + _TINY) for each in heat])
