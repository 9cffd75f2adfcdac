"""A converted DAG, read against the direction that its converter assumed."""

import copy

import numpy as np
import torch

from tann_pyg.data.converter_record import Converter, converters_of
from tann_pyg.data.from_edge_index import under_one_root
from tann_pyg.data.levels import find_roots
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, TARGET
from tann_pyg.data.targets import no_targets
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.arrays import ranks, to_array


def is_direction_open(batch: NeuroTree, converter: Converter | None) -> bool:
    """Whether nobody stated the direction of these hierarchies, and some node has two parents."""
    if converter is None or converter["options"].get("direction", "") is not None:
        return False
    return bool((np.bincount(to_array(batch[CHILD_OF]["edge_index"])[0]) > 1).any())


def reversed_tree(tree: NeuroTree) -> NeuroTree:
    """The tree that the other direction gives. All nodes but an added root keep their numbers."""
    tree = copy.copy(tree)
    nodes, links = tree[NODE], tree[LINK]
    size = nodes["num_nodes"] - int("vertex" in nodes and nodes["vertex"][-1] < 0)
    edges = to_array(tree[CHILD_OF]["edge_index"])
    edges = edges[:, edges[1] < size][[1, 0]]  # the links to an added root come last
    [record] = converters_of(tree)
    position = ranks(edges[1]) * bool(record and record["options"].get("ordered"))
    edge_attr = links["x"][: len(position)] if "x" in links else None

    roots = to_array(find_roots(torch.from_numpy(edges), size))
    if added := int(len(roots) > 1):
        edges, position, edge_attr = under_one_root(edges, position, edge_attr, roots, size)
    for name in [name for name in nodes if name.startswith(TARGET)]:
        nodes[name] = torch.cat([nodes[name][:size], no_targets(nodes[name], added)])
    nodes["num_nodes"], nodes["n_id"] = size + added, torch.arange(size + added)
    nodes["vertex"] = nodes["n_id"].where(nodes["n_id"] < size, -1)
    links["num_nodes"], links["position"] = len(position), torch.from_numpy(position)
    links["x"], tree[CHILD_OF]["edge_index"] = edge_attr, torch.from_numpy(edges)
    return tree
