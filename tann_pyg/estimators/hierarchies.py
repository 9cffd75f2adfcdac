"""One hierarchy, with the user's own keys for its vertices and labels for some of them."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.convert import from_networkx
from tann_pyg.convert.records import find_record
from tann_pyg.data import NeuroTree, label_id
from tann_pyg.data.arrays import Array, scramble, to_array
from tann_pyg.data.schema import CHILD_OF, LINK, NODE
from tann_pyg.data.subtrees import hash_rows, payload_labels
from tann_pyg.data.targets import is_missing
from tann_pyg.estimators.inputs import is_networkx
from tann_pyg.transforms import ToNeuroTree


class Hierarchy(NamedTuple):
    """Node ``i`` of the tree has the ``i``-th key."""

    tree: NeuroTree
    keys: list[Hashable]

    @classmethod
    def of(cls, graph: Any, options: Mapping[str, Any], target: Any) -> "Hierarchy":
        """A networkx graph, a PyG ``Data`` or a tree. ``target`` is an attribute to leave out."""
        if is_networkx(graph):
            return cls(from_networkx(graph, **options, target=target), list(graph))
        tree = ToNeuroTree(**options)(graph) if isinstance(graph, Data) else graph
        if not isinstance(tree, NeuroTree) or hasattr(tree, "to_data_list"):
            raise TypeError(
                "The classifier takes one hierarchy: a networkx graph, a PyG Data or a NeuroTree, "
                f"not a {type(graph).__name__}."
            )
        vertex = tree[NODE].get("vertex")
        size = tree[NODE].num_nodes if vertex is None else int(vertex.max()) + 1
        record = find_record(tree)
        return cls(tree, list(range(size)) if record is None else record.keys)

    def labels(self, y: Any) -> dict[Hashable, Any]:
        """The labels by key, from a dictionary, a row for each vertex, or a task's name."""
        if y is None or isinstance(y, str):
            return self._carried(y)
        if not hasattr(y, "items"):
            if len(y) != len(self.keys):
                raise ValueError(
                    f"There are {len(self.keys)} nodes, but {len(y)} labels. Pass a dictionary "
                    "from node to label, or None for each node that has no label."
                )
            y = dict(zip(self.keys, y.tolist() if hasattr(y, "tolist") else y, strict=True))
        return {key: label for key, label in y.items() if not is_missing(label)}

    def fingerprint(self) -> int:
        """A hash of the keys, attributes and edges, in any order."""
        tree = self.tree
        own = payload_labels(tree)
        own[: len(self.keys)] += [label_id(repr(key)) for key in self.keys]
        child, parent = to_array(tree[CHILD_OF]["edge_index"])
        links = scramble(own[child]) + own[parent] + payload_labels(tree, LINK)
        if (features := tree[LINK].get("x")) is not None:
            links += hash_rows(features)
        return int(scramble(np.concatenate([own, links])).sum())

    def _carried(self, task: str | None) -> dict[Hashable, Any]:
        tree = self.tree
        if task is None and len(tree.task_names) != 1:
            raise ValueError(
                "fit needs labels: pass a dictionary from node to label, or the name of the "
                "attribute that holds them."
            )
        if task is not None and task not in tree.task_names:
            raise ValueError(f"No node has a label {task!r}. The inputs are {tree.domain_names}.")
        values, nodes = tree.targets(task or tree.task_names[0])
        if isinstance(mask := tree[NODE].get("train_mask"), Tensor):
            if mask.dim() > 1:
                raise ValueError("train_mask holds several splits. Choose one of its columns.")
            values, nodes = values[mask[nodes].bool()], nodes[mask[nodes].bool()]
        strings, rows = tree.string_table, torch.squeeze(values, -1) if values.dim() > 1 else values
        labels = [strings[x] if type(x) is int and x in strings else x for x in rows.tolist()]
        return {self.keys[node]: label for node, label in zip(nodes.tolist(), labels, strict=True)}


def numbers_of(wanted: Any, keys: list[Hashable]) -> Array:
    """Where the ``wanted`` keys stand among the ``keys``."""
    numbers = dict(zip(keys, range(len(keys)), strict=True))
    try:
        return np.array([numbers[key] for key in wanted], dtype=np.int64)
    except KeyError as error:
        raise ValueError(f"{error.args[0]!r:.80} is not a node of the graph.") from None


def label_attribute(graph: Any, y: Any) -> Any:
    """The networkx attribute that holds the labels ``y``, which must not be an input."""
    if not is_networkx(graph) or y is None or isinstance(y, str):
        return y
    pairs = y.items() if hasattr(y, "items") else zip(graph, y, strict=False)
    rows = [
        (graph.nodes[key], label) for key, label in pairs if key in graph and not is_missing(label)
    ]
    for name in rows[0][0] if rows else ():
        if all(np.isscalar(value := row.get(name)) and value == label for row, label in rows):
            return name
    return None
