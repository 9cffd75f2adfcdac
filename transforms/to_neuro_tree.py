"""Any PyG graph as a neurotree."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.utils import to_edge_index

from tann_pyg.convert.graphs.attribute_names import checked_names
from tann_pyg.convert.graphs.attributes import edge_domain, encoded, finite_rows, node_domain
from tann_pyg.convert.graphs.graph import Graph, Payloads
from tann_pyg.convert.graphs.hierarchy import FROM_ROOT, Rule
from tann_pyg.data import NeuroTree, StringTable
from tann_pyg.data.checks import checked_index
from tann_pyg.data.levels import is_undirected
from tann_pyg.data.payloads import as_numbers
from tann_pyg.data.schema import MASKS
from tann_pyg.data.targets import node_targets
from tann_pyg.data.tree import describe_converter
from tann_pyg.utils.user_warnings import warn

_NODE_ATTRS = ("x", "pos", "z", "node_type")
_EDGE_ATTRS = ("edge_attr", "edge_weight", "edge_type")
_STRUCTURE = ("edge_index", "adj", "adj_t", "face", "num_nodes", "root", "batch", "ptr")
_KNOWN = frozenset((*_NODE_ATTRS, *_EDGE_ATTRS, *_STRUCTURE, *MASKS, "y"))
_MOST_UNSEEN = 10**7  # vertices that nothing but a gap in the numbering speaks for
_MOST_LABELS = 32  # more integer columns than this are counts, as in a bag of words


class ToNeuroTree(BaseTransform):
    """Converts a PyG ``Data`` to a ``NeuroTree``, in which node ``i`` is vertex ``i``.

    A directed acyclic graph is a hierarchy, and is kept. A graph in which every edge has its
    reverse is undirected, and is unfolded unless it is a tree with a ``root``.

    ``y`` is kept. If it has a row for each of several vertices, it also gives the nodes the task
    ``"y"``; without edges, a vector needs a mask for that. A warning names each attribute that the
    defaults leave unread.

    Args:
        unfold: ``"paths"``, ``"layers"`` or ``"siblings"`` unfolds every graph in that way.
            By default only undirected graphs are unfolded, into their paths.
        height: How many edges away a vertex of an unfolded graph sees.
        direction: How edges run: ``"parent_to_child"``, ``"child_to_parent"``, or
            ``"from_root"``, which reads each graph from ``root`` or else from ``data.root``.
        root: The vertex at the top.
        ordered: Whether a parent's children in a hierarchy count in the order of its edges.
        node_attrs: The inputs; by default ``x``, ``pos``, ``z`` and ``node_type``. Floats are
            measurements, and each column of integers is a label.
        edge_attrs: Likewise; by default ``edge_attr``, ``edge_weight`` and ``edge_type``.
    """

    def __init__(
        self,
        unfold: str | None = None,
        height: int | None = None,
        *,
        direction: str | None = None,
        root: int | None = None,
        ordered: bool = False,
        node_attrs: Iterable[str] | None = None,
        edge_attrs: Iterable[str] | None = None,
    ) -> None:
        self.rule = Rule.of(unfold, height, direction, ordered, root is not None)
        self.root = root
        self.node_attrs = checked_names("node_attrs", node_attrs)
        self.edge_attrs = checked_names("edge_attrs", edge_attrs)
        if "y" in (*(self.node_attrs or ()), *(self.edge_attrs or ())):
            raise ValueError("y is the target, so it cannot be an input as well.")
        self._options = asdict(self.rule) | {
            "node_attrs": self.node_attrs,
            "edge_attrs": self.edge_attrs,
        }
        self._converter = describe_converter("ToNeuroTree", **self._options)

    def forward(self, data: Data) -> NeuroTree:
        _check_type(data)
        given = data._store._mapping
        edge_index, given = _edge_index(given)
        inputs = _chosen(given, self.node_attrs, _NODE_ATTRS)
        size = _num_vertices(data, given, inputs, edge_index)
        edges = checked_index("edge_index", edge_index, size, "vertices")
        texts: set[str] = set()
        payloads = {
            domain: rows
            for name, value in inputs
            for domain, rows in _domains(node_domain(name), name, value, size, "vertex", texts)
        }
        chosen = _chosen(given, self.edge_attrs, _EDGE_ATTRS)
        edge_attr, edge_payloads = _edge_inputs(chosen, edges.shape[1], texts)
        self._name_unread(given, size, edges.shape[1])
        y, targets = given.get("y"), {}
        shape = np.shape(y) if isinstance(y, Tensor | np.ndarray | list) else ()
        has_rows = shape[:1] == (size,)
        masks = _masks(given, size, strict=has_rows and size > 1)
        # A graph's own label is one row, or a vector, which may have this length by chance.
        if has_rows and (masks or (size > 1 and (edges.size or len(shape) > 1))):
            rows = y.cpu() if isinstance(y, Tensor) else y
            targets = node_targets("y", rows, np.arange(size), size, texts)
        strings = StringTable(sorted(texts))
        graph = Graph(size, edges, payloads, edge_attr, edge_payloads, targets, strings, masks)
        directed = not is_undirected(edges[0], edges[1], size)
        root = self._root_of(given, size)
        tree = self.rule.convert(graph, directed, root, range(size), self._converter).tree
        if y is not None:
            tree.own_store()["y"] = y
        return tree

    def _name_unread(self, given: Mapping[str, Any], size: int, num_edges: int) -> None:
        """Warn of attributes that the defaults leave out. They may be labels or identifiers."""
        unread = given.keys() - _KNOWN - {*(self.node_attrs or ()), *(self.edge_attrs or ())}
        for name in sorted(unread):
            value = given[name]
            shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
            on_edges = "edge" in name or (num_edges != size and shape[:1] == (num_edges,))
            option = "edge_attrs" if on_edges else "node_attrs"
            if self._options[option] is None:
                warn(
                    f"ToNeuroTree does not read data.{name}. To choose the inputs, list them in "
                    f"ToNeuroTree({option}=[...]); each needs a row for every {option[:4]}."
                )

    def _root_of(self, given: Mapping[str, Any], size: int) -> int | None:
        root = self.root
        if root is None and self.rule.direction == FROM_ROOT:
            root = given.get("root")
        if root is None:
            return None
        number = root.item() if isinstance(root, Tensor) and root.numel() == 1 else root
        if not isinstance(number, Integral) or not 0 <= int(number) < size:
            raise ValueError(f"root={root!r} is not one of the graph's {size} vertices.")
        return int(number)

    def __repr__(self) -> str:
        # PyG compares this to tell whether a processed data set is stale.
        options = (self._options | {"root": self.root}).items()
        shown = [f"{name}={v!r}" for name, v in options if v is not None and v is not False]
        return f"{type(self).__name__}({', '.join(shown)})"


def _check_type(data: Any) -> None:
    if isinstance(data, NeuroTree):
        raise TypeError("This is a NeuroTree already, so it needs no ToNeuroTree.")
    if isinstance(data, Batch):
        raise TypeError("ToNeuroTree takes one graph, not a batch. Use batch.to_data_list().")
    if isinstance(data, HeteroData):
        raise TypeError(
            "ToNeuroTree takes a Data, not a HeteroData. Pass data.to_homogeneous(), whose "
            "node_type and edge_type become inputs."
        )
    if not isinstance(data, Data):
        raise TypeError(
            f"ToNeuroTree takes a PyG Data, not a {type(data).__name__}. For a data set, use "
            "NeuroTreeDataset(dataset, transform=ToNeuroTree()); for networkx, from_networkx."
        )


def _edge_index(given: Mapping[str, Any]) -> tuple[Tensor, Mapping[str, Any]]:
    """The edges, and the attributes along with any weights that a sparse matrix held."""
    if (edge_index := given.get("edge_index")) is not None:
        is_empty = isinstance(edge_index, Tensor) and not edge_index.numel()
        return (edge_index.reshape(2, 0) if is_empty else edge_index), given
    for name in ("adj_t", "adj"):
        if (matrix := given.get(name)) is not None:
            is_dense = isinstance(matrix, Tensor) and matrix.layout == torch.strided
            edge_index, values = to_edge_index(matrix.to_sparse(2) if is_dense else matrix)
            if values is not None and values.dim() == 1 and bool((values == 1).all()):
                values = None
            found = {"edge_weight": values, "num_nodes": matrix.size(0)}
            return (edge_index.flip(0) if name == "adj_t" else edge_index), {**given, **found}
    if given.get("face") is not None:
        raise ValueError("The graph has faces but no edges. Apply PyG's FaceToEdge first.")
    return torch.empty(2, 0, dtype=torch.long, device="cpu"), given


def _num_vertices(
    data: Data, given: Mapping[str, Any], inputs: list[tuple[str, Any]], edge_index: Tensor
) -> int:
    """As ``data.num_nodes``, which warns where it has only the edges to go by."""
    if (size := given.get("num_nodes")) is not None:
        return int(size)
    for _, value in _chosen(given, None, _NODE_ATTRS) + inputs:
        if isinstance(value, list) or getattr(value, "ndim", 0) > 0:
            return len(value)
    if type(data).num_nodes is not Data.num_nodes:
        return int(data.num_nodes)
    if not isinstance(edge_index, Tensor) or not edge_index.numel():
        return 0
    last = int(edge_index.max())
    if last > edge_index.numel() + _MOST_UNSEEN:
        raise ValueError(
            f"edge_index names vertex {last}, but holds only {edge_index.numel()} numbers. Number "
            "the vertices from 0, or set data.num_nodes if there are really that many."
        )
    return last + 1


def _chosen(
    given: Mapping[str, Any], names: tuple[str, ...] | None, usual: tuple[str, ...]
) -> list[tuple[str, Any]]:
    if lacking := [name for name in names or () if given.get(name) is None]:
        raise ValueError(f"The graph has no attribute {lacking[0]!r}. It has {sorted(given)}.")
    chosen = usual if names is None else names
    return [(name, given[name]) for name in chosen if given.get(name) is not None]


def _rows(name: str, value: Any, size: int, owner: str) -> Tensor | list[Any]:
    """An attribute as a dense tensor of int64 or of floats, unless it is a list."""
    if isinstance(value, np.ndarray):
        value = (
            torch.tensor(value.copy(), device="cpu")
            if value.dtype.kind in "biuf"
            else value.tolist()
        )
    shape = [len(value)] if isinstance(value, list) else list(getattr(value, "shape", ()))
    if not isinstance(value, Tensor | list) or shape[:1] != [size]:
        raise ValueError(
            f"data.{name} has shape {shape}, but needs a row for each {owner}: there are {size}."
        )
    if isinstance(value, list):
        return value
    if value.is_complex():
        raise ValueError(f"data.{name} holds complex numbers. Use torch.view_as_real.")
    value = (value if value.layout == torch.strided else value.to_dense()).cpu()
    if value.is_floating_point():
        return value if value.itemsize >= 4 else value.float()
    is_label = value.dtype != torch.bool and name not in ("pos", "edge_weight") and len(shape) <= 2
    return value.long() if is_label and max(shape[1:], default=1) <= _MOST_LABELS else value.float()


def _domains(
    domain: str, name: str, value: Any, size: int, owner: str, texts: set[str]
) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
    """An attribute's domains: one for measurements or text, and one for each column of labels."""
    x, owners = _rows(name, value, size, owner), np.arange(size)

    def place(number: int) -> str:
        return f"data.{name}[{number}]"

    if isinstance(x, list):
        if rows := encoded((x, owners), place, texts):
            yield domain, rows
    elif not x.shape[1:].numel():
        return
    elif x.is_floating_point():
        yield domain, finite_rows(x, owners, place)
    elif x.shape[1:].numel() == 1:
        yield domain, (x.reshape(size), torch.from_numpy(owners))
    else:
        for number, column in enumerate(x.t().contiguous()):
            yield f"{domain}.{number}", (column, torch.from_numpy(owners))


def _masks(given: Mapping[str, Any], size: int, strict: bool) -> dict[str, Tensor]:
    """Those of the vertices. Where vertices have targets, no mask may be passed over."""
    masks = {}
    for name, value in _chosen(given, None, MASKS):
        mask = as_numbers(value, f"data.{name}").cpu()
        if mask.shape[:1] == (size,) and torch.equal(mask.bool().to(mask.dtype), mask):
            masks[name] = mask.bool()
        elif strict:
            raise ValueError(
                f"data.{name} needs True or False for each of the {size} vertices. For indices, "
                "use PyG's index_to_mask."
            )
    return masks


def _edge_inputs(
    chosen: list[tuple[str, Any]], size: int, texts: set[str]
) -> tuple[Tensor | None, Payloads]:
    """Measurements side by side, and labels as link domains."""
    features, payloads = {}, {}
    for name, value in chosen:
        # Without edges, an attribute is often a bare empty tensor, of any type.
        if not size and np.shape(value) == (0,):
            continue
        domain = edge_domain(name.removeprefix("edge_") if name in _EDGE_ATTRS else name)
        for key, (x, owners) in _domains(domain, name, value, size, "edge", texts):
            if not x.is_floating_point():
                payloads[key] = x, owners
            elif len(x) == size:
                features[name] = x
            else:
                raise ValueError(f"data.{name} is NaN for some edges. Replace it with a number.")
    if list(features) == ["edge_weight"]:
        return features["edge_weight"], payloads
    columns = [x.reshape(size, x.shape[1:].numel()) for x in features.values()]
    return (torch.cat(columns, dim=1) if columns else None), payloads
