"""One hierarchy, with the user's own keys for its vertices."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.convert import from_networkx
from tann_pyg.convert.graphs.from_networkx import is_networkx
from tann_pyg.convert.graphs.hierarchy import CyclicError
from tann_pyg.data import NeuroTree
from tann_pyg.data.converter_record import common_converter
from tann_pyg.data.schema import DEGREE, NODE, ROLES
from tann_pyg.estimators.trees.inputs import keys_of
from tann_pyg.transforms import ToNeuroTree
from tann_pyg.utils.arrays import Array


class Hierarchy(NamedTuple):
    """Node ``i`` of the tree has the ``i``-th key. The graph is what the user gave."""

    graph: Any
    tree: NeuroTree
    keys: list[Hashable]

    @classmethod
    def of(cls, graph: Any, options: Mapping[str, Any], target: Any, **more: Any) -> "Hierarchy":
        """A networkx graph, a PyG ``Data`` or a tree. The rest is for the converters."""
        tree = graph
        try:
            if is_networkx(graph):
                unfold = _unfolding(graph, options)
                tree = from_networkx(graph, unfold=unfold, target=target, **options, **more)
                return cls(graph, tree, list(graph))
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
        return cls(graph, tree, keys_of(tree) or list(range(size)))

    @property
    def domains(self) -> list[str]:
        """Those that hold the user's attributes."""
        names = self.tree.domain_names + self.tree.link_domain_names
        return [name for name in names if name != DEGREE]

    def carries(self, name: str) -> bool:
        """Whether labels can be read under this name."""
        if is_networkx(self.graph):
            return any(name in row for row in self.graph.nodes.values())
        return name in self.tree.task_names

    @property
    def converter(self) -> dict[str, Any]:
        """The tree's record, which is empty if it was built by hand."""
        return common_converter(self.tree) or {}

    def by_vertex(self, values: Tensor, nodes: Tensor) -> list[Any]:
        """For each vertex its text or number among the ``values`` of these nodes, or ``None``."""
        found = dict(zip(nodes.tolist(), self.tree.string_table.decode(values), strict=True))
        return list(map(found.get, range(len(self.keys))))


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
