"""A converted DAG, read against the direction that its converter assumed."""

import copy
import json

import numpy as np
import torch

from tann_pyg.data.converter_record import Converter
from tann_pyg.data.from_edge_index import neutral_rows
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
    options = json.loads(tree.own_store().get("converter") or "{}").get("options", {})
    position = ranks(edges[1]) * bool(options.get("ordered"))

    roots = to_array(find_roots(torch.from_numpy(edges), size))
    roots = roots if len(roots) > 1 else roots[:0]
    added = min(len(roots), 1)
    for name in [name for name in nodes if name.startswith(TARGET)]:
        nodes[name] = torch.cat([nodes[name][:size], no_targets(nodes[name], added)])
    if "x" in links:
        links["x"] = torch.cat([links["x"][: len(position)], neutral_rows(links["x"], len(roots))])
    nodes["num_nodes"], nodes["n_id"] = size + added, torch.arange(size + added)
    nodes["vertex"] = nodes["n_id"].where(nodes["n_id"] < size, -1)
    links["num_nodes"] = len(position) + len(roots)
    links["position"] = torch.from_numpy(np.append(position, roots * 0))
    edges = np.hstack([edges, [roots, np.full_like(roots, size)]])
    tree[CHILD_OF]["edge_index"] = torch.from_numpy(edges)
    return tree
