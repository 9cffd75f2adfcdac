"""Subgraphs of a neurotree, in which links, A_c and payloads stay in step with the nodes."""

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from tann_pyg.data.ragged import steps_of
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, feeds

if TYPE_CHECKING:
    from tann_pyg.data.tree import NeuroTree


def on_nodes[Tree: NeuroTree](tree: Tree, subset_dict: Mapping[str, Tensor]) -> Tree:
    """``NeuroTree.subgraph``."""
    subsets = {key: _beside(tree, subset) for key, subset in subset_dict.items()}
    if LINK in subsets:
        tree = on_edges(tree, {CHILD_OF: subsets.pop(LINK)})
    if NODE in subsets:
        edge_index = tree[CHILD_OF].edge_index
        kept = edge_index.new_zeros(tree[NODE].num_nodes, dtype=torch.bool)
        kept[subsets[NODE]] = True
        subsets[LINK] = kept[edge_index].all(dim=0)
        subsets = _payloads(tree, NODE, kept) | _payloads(tree, LINK, subsets[LINK]) | subsets
    return _restrict(tree, HeteroData.subgraph, subsets)


def on_edges[Tree: NeuroTree](tree: Tree, subset_dict: Mapping[Any, Tensor]) -> Tree:
    """``NeuroTree.edge_subgraph``."""
    subsets = {
        tree._to_canonical(key): _beside(tree, subset) for key, subset in subset_dict.items()
    }
    tree = _restrict(tree, HeteroData.edge_subgraph, subsets)
    if CHILD_OF in subsets:
        kept = torch.zeros_like(tree[LINK].position, dtype=torch.bool)
        kept[subsets[CHILD_OF]] = True
        links = {LINK: subsets[CHILD_OF], **_payloads(tree, LINK, kept)}
        tree = _restrict(tree, HeteroData.subgraph, links)
    return tree


def _beside(tree: "NeuroTree", subset: Any) -> Any:
    return subset.to(tree[CHILD_OF].edge_index.device) if isinstance(subset, Tensor) else subset


def _payloads(tree: "NeuroTree", owner: str, kept: Tensor) -> dict[str, Tensor]:
    """The rows of each domain that belong to the ``kept`` nodes or links."""
    indices = {name: tree[feeds(name, owner)].edge_index for name in tree._domains_of(owner)}
    return {name: rows[kept[owners]].unique() for name, (rows, owners) in indices.items()}


def _restrict[Tree: NeuroTree](
    whole: Tree, method: Callable[..., Tree], subsets: Mapping[Any, Tensor]
) -> Tree:
    """PyG's ``method``, which gets row numbers in place of lists, arrays and tensors elsewhere."""
    device = whole[CHILD_OF].edge_index.device
    sequences = {
        (key, name): value
        for key, store in (*whole.node_items(), *whole.edge_items())
        for name, value in store.items()
        if type(value) in (list, tuple)
        or (type(value) is np.ndarray and value.ndim)
        or (
            type(value) is Tensor
            and value.ndim
            and value.device != device
            and name != "ragged_steps"
        )
    }
    ragged = [name for name in whole.domain_names if whole.is_ragged(name)]
    tree = copy.copy(whole) if sequences or ragged else whole
    for name in ragged:
        tree[name]["ragged_steps"] = torch.arange(len(whole[name]["x"]), device=device)
    for (key, name), value in sequences.items():
        tree[key][name] = torch.arange(len(value), device=device)
    tree = method(tree, subsets)
    for name in ragged:
        tree[name]["ragged_steps"] = steps_of(
            whole[name]["x"], whole[name]["ragged_steps"], tree[name]["ragged_steps"]
        )
    for (key, name), value in sequences.items():
        rows = tree[key][name].tolist()
        is_array = isinstance(value, np.ndarray | Tensor)
        tree[key][name] = value[np.array(rows, int)] if is_array else [value[row] for row in rows]
    return tree
