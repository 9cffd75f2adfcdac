"""How an output is credited to the nodes that a sweep read, and from nodes to vertices."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array, distinct, to_array
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.nn import AAN

_STEPS = 8


@torch.inference_mode(False)
@torch.enable_grad()
def sweep_scores(aan: AAN, batch: NeuroTree, output: Callable[[AAN], Tensor]) -> Array:
    """``[N]``, the integrated gradients of ``output(aan)`` by each node's input."""
    aan = copy.deepcopy(aan)
    aan.merge = False
    gate = torch.zeros(batch[NODE]["num_nodes"], 1, requires_grad=True)

    def gated(conv: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return arguments[0] * gate, *arguments[1:]

    aan.convs[0].register_forward_pre_hook(gated)
    total = torch.zeros_like(gate)
    for step in range(_STEPS):
        gate.data.fill_((step + 0.5) / _STEPS)
        total += torch.autograd.grad(output(aan), gate)[0]
    return to_array(total.double())[:, 0] / _STEPS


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
    return np.bincount(originals(batch), scores, len(scores))
