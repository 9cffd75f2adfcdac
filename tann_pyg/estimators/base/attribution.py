"""How an output is credited to the nodes that a sweep read, and from nodes to vertices."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch_geometric.explain.algorithm.utils import set_masks

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, NODE, ROLES
from tann_pyg.data.subtrees import hash_payloads
from tann_pyg.nn import AAN
from tann_pyg.utils.arrays import Array, distinct, to_array

_STEPS = 4


def sweep_scores(
    aan: AAN, batch: NeuroTree, outputs: Callable[[AAN], Tensor], direction: Tensor
) -> Array:
    """``[N]``, integrated gradients of ``outputs(aan) * direction`` as inputs and links fade in.

    A link's part goes to its child, so a shape with no payloads gets credit too.
    """
    edge_index, size = batch[CHILD_OF]["edge_index"], batch[NODE]["num_nodes"]
    gates = torch.zeros(size + edge_index.size(1), requires_grad=True)
    aan = copy.deepcopy(aan).requires_grad_(False)  # the model itself may be predicting meanwhile
    aan.merge = False
    aan.convs[0].register_forward_pre_hook(
        lambda _, given: (given[0] * gates[:size, None], *given[1:])
    )
    total = torch.zeros_like(gates)
    for step in range(_STEPS):
        gates.detach().fill_((step + 0.5) / _STEPS)
        set_masks(aan.convs, gates[size:], edge_index, apply_sigmoid=False)
        total += torch.autograd.grad(outputs(aan), gates, direction)[0] / _STEPS
    return to_array(total[:size].index_add(0, edge_index[0], total[size:]).double())


def shared_with_children(scores: Array, batch: NeuroTree, levels: int) -> Array:
    """Each node keeps half of its score, and its children share the rest, ``levels`` times."""
    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    kept = np.zeros(len(scores))
    for _ in range(levels):
        children = np.bincount(parent, minlength=len(scores))
        kept += scores / (1 + (children > 0))
        scores = np.bincount(child, scores[parent] / (2 * children[parent]), len(scores))
    return kept + scores


def originals(tree: NeuroTree) -> Array:
    """``[N]``, each node itself or, for a copy of a vertex, the first node of that vertex."""
    store = tree[NODE]
    nodes = np.arange(store["num_nodes"])
    if "vertex" not in store:
        return nodes
    vertex, owner = to_array(store["vertex"]), to_array(store["batch"]) if "batch" in store else 0
    first, index = distinct(np.where(vertex < 0, ~nodes, owner << 32 | vertex))
    return first[index]


def gathered_at_vertices(scores: Array, batch: NeuroTree) -> Array:
    """The scores, with those of an unfolded graph's copies moved to its vertices."""
    original, size = originals(batch), len(scores)
    if ROLES[0] not in batch.domain_names:
        return np.bincount(original, scores, size)
    # Among paths, one copy stands for all that are equal, and names only one of their vertices.
    # Half of its score goes to the vertices that look like it, and half to those that see it.
    is_copy = original != np.arange(size)
    is_vertex = ~is_copy & (to_array(batch[NODE]["vertex"]) >= 0)
    payloads = {name: batch.shared_payload(name) for name in {*batch.domain_names} - {*ROLES}}
    _, look = distinct(hash_payloads(payloads, size) + to_array(batch[NODE]["batch"]))
    rising = np.where(is_copy, scores / 2, 0)
    shares = np.bincount(look, rising) / np.bincount(look, is_vertex).clip(min=1)
    gathered = scores * ~is_copy + shares[look] * is_vertex

    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    parents = np.bincount(child)[child]
    while rising.any():
        risen = np.bincount(parent, rising[child] / parents, size)
        gathered, rising = gathered + risen * ~is_copy, np.where(is_copy, risen, 0)
    return gathered
