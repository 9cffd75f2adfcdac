"""Known labels, spread along a hierarchy's edges like heat."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import splu
from torch import Tensor

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.utils.arrays import Array, scramble, to_array

# Of heat at each vertex: far labels count under one, and the nearest under the other.
DECAYS = (0.1, 30.0)
_FLOOR = 0.05  # so that no class is ruled out
_TINY = np.finfo(float).tiny
_SMALL = 500  # vertices, whose factors are cheap however full they get
_FEW_NEIGHBOURS = 12  # eliminating a vertex joins all of them with each other
_MOST_STEPS = 200
_TOLERANCE = 1e-6


class LabelPropagation:
    """Solves ``(L + decay I) heat = labels`` for the Laplacian ``L`` of the undirected edges."""

    def __init__(self, tree: NeuroTree) -> None:
        vertex = to_array(tree[NODE]["vertex"])
        ends = vertex[to_array(tree[CHILD_OF]["edge_index"])]
        ends, self._size = ends[:, ends[1] >= 0], int(vertex.max()) + 1
        edges = scipy.sparse.csc_array((np.ones(ends.shape[1]), tuple(ends)), (self._size,) * 2)
        spread, identity = laplacian((edges + edges.T).sign()), scipy.sparse.eye_array(self._size)
        self._solvers = [_solver((spread + decay * identity).tocsr()) for decay in DECAYS]

    def __call__(self, sources: Array, codes: Array, num_classes: int, wanted: Array) -> Tensor:
        """``[decays, wanted, classes]``, logits from each class's share of the heat, or 0."""
        labels = np.zeros((self._size, num_classes))
        labels[sources, codes] = 1
        heat = np.array([solve(labels)[wanted] for solve in self._solvers])
        shares = heat / (heat.sum(axis=2, keepdims=True) + _TINY)
        return torch.from_numpy(np.log1p(shares / _FLOOR))

    def shares(self, sources: Array, codes: Array, wanted: int) -> Array:
        """``[decays, sources]``, each one's share of the heat that its class sends to a vertex."""
        unit = np.eye(self._size, 1, -wanted)  # heat flows alike in both directions
        heat = [solve(unit)[sources, 0] for solve in self._solvers]
        return np.array([each / (np.bincount(codes, each)[codes] + _TINY) for each in heat])


def _solver(matrix: scipy.sparse.csr_array) -> Callable[[Array], Array]:
    """Solves for columns of sources in linear time, which a full factorisation of a DAG is not.

    Vertices with few neighbours are eliminated exactly, round by round. That leaves nothing of a
    tree or a narrow DAG, and of any other graph a well connected core, where iteration is quick.
    """
    size = matrix.shape[0]
    if size <= _SMALL:
        return splu(matrix.tocsc(), diag_pivot_thresh=0).solve
    counts = np.diff(matrix.indptr)
    rank = counts + scramble(np.arange(size)) / 2.0**64  # ties are broken as if by chance
    is_first = rank == np.minimum.reduceat(rank[matrix.indices], matrix.indptr[:-1])
    is_gone = is_first & (counts - 1 <= _FEW_NEIGHBOURS)  # no two of these are neighbours
    if is_gone.mean() < 0.05:
        return partial(_conjugate_gradients, matrix)
    gone, kept = is_gone.nonzero()[0], (~is_gone).nonzero()[0]
    links, diagonal = matrix[gone][:, kept], matrix.diagonal()[gone, None]
    passed = (links / diagonal).tocsr()
    inner = _solver(matrix[kept][:, kept] - links.T @ passed)

    def solve(sources: Array) -> Array:
        heat, own = np.empty_like(sources), sources[gone]
        heat[kept] = rest = inner(sources[kept] - passed.T @ own)
        heat[gone] = own / diagonal - passed @ rest
        return heat

    return solve


def _conjugate_gradients(matrix: scipy.sparse.csr_array, sources: Array) -> Array:
    """SciPy's would stop once the whole error is small, when far vertices have no heat yet."""
    scale, ones = 1 / matrix.diagonal()[:, None], np.ones(sources.shape[1])
    heat, way, lacking, before = np.zeros_like(sources), 0.0, sources.copy(), 1.0
    for _ in range(_MOST_STEPS):
        change = lacking * scale
        if (abs(change) @ ones <= _TOLERANCE * (heat @ ones)).all():
            break
        if (error := np.vdot(lacking, change)) < _TINY:
            break
        way, before = change + error / before * way, error
        effect = matrix @ way
        length = error / np.vdot(way, effect)
        heat += length * way
        lacking -= length * effect
    return heat.clip(min=0)
