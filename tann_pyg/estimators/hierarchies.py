"""One hierarchy, with the user's own keys for its vertices and labels for some of them."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.convert import from_networkx
from tann_pyg.convert.hierarchy import CyclicError
from tann_pyg.convert.networkx import is_networkx
from tann_pyg.data import NeuroTree, label_id
from tann_pyg.data.arrays import Array, scramble, to_array
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, ROLES
from tann_pyg.data.subtrees import hash_rows, payload_labels
from tann_pyg.data.targets import is_missing
from tann_pyg.estimators.inputs import keys_of
from tann_pyg.transforms import ToNeuroTree


class Hierarchy(NamedTuple):
    """Node ``i`` of the tree has the ``i``-th key."""

    tree: NeuroTree
    keys: list[Hashable]

    @classmethod
    def of(cls, graph: Any, options: Mapping[str, Any], target: Any) -> "Hierarchy":
        """A networkx graph, a PyG ``Data`` or a tree. ``target`` is an attribute to leave out."""
        tree = graph
        try:
            if is_networkx(graph):
                unfold = _unfolding(graph, options)
                return cls(
                    from_networkx(graph, unfold=unfold, target=target, **options), list(graph)
                )
            if isinstance(graph, Data):
                tree = ToNeuroTree(_unfolding(graph, options), **options)(graph)
        except CyclicError as error:
            advice = "Remove an edge, or pass the graph undirected and with no root."
            raise CyclicError(error.args[0], advice) from None
        if not isinstance(tree, NeuroTree) or hasattr(tree, "to_data_list"):
            raise TypeError(
                "The classifier takes one hierarchy: a networkx graph, a PyG Data or a NeuroTree, "
                f"not a {type(graph).__name__}."
            )
        if ROLES[0] in tree.domain_names:
            raise ValueError("The classifier cannot read unfold='paths'. Pass the graph itself.")
        vertex = tree[NODE].get("vertex")
        size = tree[NODE].num_nodes if vertex is None else int(vertex.max()) + 1
        return cls(tree, keys_of(tree) or list(range(size)))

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
            rows = y.tolist() if hasattr(y, "tolist") else list(y)
            if not any(map(is_missing, rows)):  # -1 is then scikit-learn's mark for no label
                rows = [None if label == -1 else label for label in rows]
            y = dict(zip(self.keys, rows, strict=True))
        return {key: label for key, label in y.items() if not is_missing(label) and label != ""}

    def copies(self, labels: Mapping[Hashable, Any]) -> dict[str, bool]:
        """The domains that equal the labels, each with whether other nodes have it too."""
        found, strings = {}, self.tree.string_table
        for domain in self.tree.domain_names:
            x, nodes = self.tree.payload(domain)
            if x.dim() == 1 and len(x) >= len(labels):
                own = zip(nodes.tolist(), strings.decode(x), strict=True)
                values = {self.keys[node]: value for node, value in own if node < len(self.keys)}
                if all(values.get(key) == label for key, label in labels.items()):
                    found[domain] = len(values) > len(labels)
        return found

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
        labels = tree.string_table.decode(values.view(-1)) if values.shape[1:].numel() == 1 else []
        if len(labels) != len(nodes):
            raise ValueError(
                f"A node needs one label, not a row of shape {list(values.shape[1:])}."
            )
        keys = (self.keys[node] for node in nodes.tolist())
        return self.labels(dict(zip(keys, labels, strict=True)))


def numbers_of(wanted: Any, keys: list[Hashable]) -> Array:
    """Where the ``wanted`` keys stand among the ``keys``."""
    numbers = dict(zip(keys, range(len(keys)), strict=True))
    try:
        return np.array([numbers[key] for key in wanted], dtype=np.int64)
    except KeyError as error:
        raise ValueError(f"{error.args[0]!r:.80} is not a node of the graph.") from None


def _unfolding(graph: Any, options: Mapping[str, Any]) -> str | None:
    """Paths would merge the copies of different vertices, which may differ in their labels."""
    is_rooted = options["root"] is not None or options["direction"] is not None
    return None if is_rooted or graph.is_directed() else "layers"
