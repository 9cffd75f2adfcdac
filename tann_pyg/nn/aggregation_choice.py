"""Which aggregation the estimators and the autoencoder use by default."""

import numpy as np

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.levels import heights
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.nn.cells import Cell
from tann_pyg.nn.cells.nary_treelstm import NaryTreeLSTMCell
from tann_pyg.utils.arrays import Array, grouped, to_array
from tann_pyg.utils.compiled import INT, INTS, compiled

_MOST_PATHS = 2**14  # for each node of a tree, as in twenty residual blocks


def choose_aggr(trees: NeuroTreeDataset, cell: str | Cell, ordered: bool = True) -> str | None:
    """A sum, which can count, or a mean where a sum would grow with a DAG's very many paths."""
    if cell == "nary_treelstm" or isinstance(cell, NaryTreeLSTMCell):
        return None  # the cell sees positions by itself
    if any(map(_has_many_paths, trees.scan())):
        return "position_mean" if ordered else "mean"
    return "position" if ordered else "sum"


def _has_many_paths(batch: NeuroTree) -> bool:
    (child, parent), size = to_array(batch[CHILD_OF]["edge_index"]), batch[NODE]["num_nodes"]
    upwards, _ = grouped(heights(child, parent, size)[parent], size)
    nodes = np.diff(to_array(batch[NODE]["ptr"]))
    paths = _count_paths(child[upwards], parent[upwards], size)
    return bool((paths > _MOST_PATHS * nodes.repeat(nodes)).any())


@compiled(INTS, INTS, INT)
def _count_paths(child: Array, parent: Array, size: int) -> Array:
    """How many paths lead down from each node. The edges come from the leaves upwards."""
    paths = np.ones(size)
    for edge, node in enumerate(parent):
        paths[node] = min(paths[node] + paths[child[edge]], 1e30)
    return paths
