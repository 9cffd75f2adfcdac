"""The neurotree, as a ``HeteroData``."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import EdgeStorage, NodeStorage

from tann_pyg.data import checks, subgraph
from tann_pyg.data.from_edge_index import tree_parts
from tann_pyg.data.levels import heights
from tann_pyg.data.payloads import as_numbers
from tann_pyg.data.schema import CHILD_OF, FEEDS, LINK, NODE, SIBLING, TARGET, feeds
from tann_pyg.data.strings import StringTable
from tann_pyg.data.targets import has_target
from tann_pyg.data.tree_repr import describe_tree
from tann_pyg.utils import notebook
from tann_pyg.utils.arrays import is_identity, to_array
from tann_pyg.utils.transfers import send
from tann_pyg.utils.user_warnings import warn


class NeuroTree(HeteroData):
    """A DAG of neuronodes, with a graph among each node's children (arXiv 2111.00424).

    ================================ ===========================================================
    ``"node"``                       a row per neuronode; ``n_id``, its number when it was built
    ``("node", "child_of", "node")`` ``edge_index``, each parent's children in their order
    ``"link"``                       a row per child edge: ``position`` and, if any, features ``x``
    ``("link", "sibling", "link")``  ``edge_index`` is A_c; ``edge_attr`` its weights, or E_c
    a domain's name                  the payloads ``x``
    ``(domain, "feeds", "node")``    ``edge_index``, the node of each payload row
    ``(domain, "feeds", "link")``    the same for a domain whose payloads lie on child edges
    ================================ ===========================================================

    ``strings`` gives back the text of ids, ``converter`` records how the tree was made, and
    ``schema`` lists its optional stores, which exposes a batch that PyG collated unevenly.
    ``num_nodes`` adds up all node types: count neuronodes with ``tree["node"].num_nodes``.
    """

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        domains: Mapping[str, Any] | None = None,
        *,
        num_nodes: int | None = None,
        edge_attr: Tensor | None = None,
        sibling_index: Tensor | None = None,
        sibling_attr: Tensor | None = None,
        ordered: bool = True,
        targets: Mapping[str, Any] | None = None,
        y: Any = None,
    ) -> Self:
        """Build and check a tree. Several roots get one empty node above them, numbered last.

        Args:
            edge_index: ``[2, E]``, children in row 0 and parents in row 1.
            domains: Each domain's payloads, a tensor or a list with a row for every node.
                Strings and integers are tokens; floats are measurements.
            num_nodes: Needed only without ``domains``, where the last nodes have no edges.
            edge_attr: ``[E]`` weights or ``[E, D]`` features of the child edges.
            sibling_index: A_c, ``[2, S]``, as pairs of columns of ``edge_index``.
            sibling_attr: ``[S]`` weights of A_c, or E_c as ``[S, D]``.
            ordered: Whether the order of a parent's columns means something.
            targets: Each task's targets, with a row for every node; ``None`` or NaN is none.
            y: The tree's target.
        """
        edge_index = as_numbers(edge_index, "edge_index")
        attributes = (edge_attr, sibling_index, sibling_attr)
        tree = cls.assemble(
            **tree_parts(edge_index, domains, num_nodes, *attributes, ordered, targets), y=y
        )
        tree.validate()
        return tree.to(edge_index.device) if edge_index.device.type != "cpu" else tree

    @classmethod
    def assemble(
        cls,
        num_nodes: int,
        edge_index: Tensor,
        position: Tensor,
        payloads: Mapping[str, tuple[Tensor, Tensor]],
        *,
        edge_attr: Tensor | None = None,
        sibling_index: Tensor | None = None,
        sibling_attr: Tensor | None = None,
        link_payloads: Mapping[str, tuple[Tensor, Tensor]] | None = None,
        steps: Mapping[str, Tensor] | None = None,
        node_attrs: Mapping[str, Tensor] | None = None,
        root_tasks: list[str] | None = None,
        strings: StringTable | None = None,
        converter: str = "",
        y: Any = None,
    ) -> Self:
        """Put finished tensors into their stores, unchecked. This is for converters.

        ``payloads`` holds each domain's rows and the node of each row, and ``link_payloads`` the
        link of each row. Where rows are shared, the second tensor is ``[2, K]``, rows above their
        owners. ``steps`` are those of ragged domains. ``node_attrs`` are targets, and origins.
        """
        link_payloads = link_payloads or {}
        if sibling_index is None:
            sibling_index = torch.from_numpy(np.empty((2, 0), np.int64))
        stores: dict[Any, dict[str, Any]] = {
            None: {
                "schema": describe_schema(
                    frozenset((*payloads, *link_payloads)),
                    edge_attr is not None,
                    sibling_attr is not None,
                    frozenset((*(node_attrs or ()), *["root_tasks"] * bool(root_tasks))),
                ),
                "strings": StringTable() if strings is None else strings,
                "converter": converter,
            },
            NODE: {
                "num_nodes": num_nodes,
                "n_id": torch.from_numpy(np.arange(num_nodes)),
                **(node_attrs or {}),
            },
            LINK: {"num_nodes": position.size(0), "position": position},
            CHILD_OF: {"edge_index": edge_index},
            SIBLING: {"edge_index": sibling_index},
        }
        if y is not None:
            stores[None]["y"] = y
        if root_tasks:
            stores[None]["root_tasks"] = root_tasks
        if edge_attr is not None:
            stores[LINK]["x"] = edge_attr
        if sibling_attr is not None:
            stores[SIBLING]["edge_attr"] = sibling_attr
        for owner, domains in ((NODE, payloads), (LINK, link_payloads)):
            for domain, (x, owners) in domains.items():
                checks.check_domain_name(domain)
                stores[domain] = {"x": x}
                if owners.dim() == 1:
                    owners = torch.from_numpy(np.array([np.arange(x.shape[0]), owners.numpy()]))
                stores[feeds(domain, owner)] = {"edge_index": owners}
        for domain, values in (steps or {}).items():
            stores[domain]["ragged_steps"] = values
        return cls.from_stores(stores)

    @classmethod
    def from_stores(cls, stores: Mapping[Any, dict[str, Any]]) -> Self:
        """Adopt a dictionary of attributes for each store; the key ``None`` is the tree's own."""
        tree = object.__new__(cls)
        HeteroData.__init__(tree)
        parent = tree._global_store._parent
        for key, attributes in stores.items():
            if key is None:
                tree._global_store._mapping.update(attributes)
                continue
            # PyG's constructors set each attribute by reflection, at ten times the cost.
            is_node = isinstance(key, str)
            store = object.__new__(NodeStorage if is_node else EdgeStorage)
            store.__dict__.update(_mapping=attributes, _parent=parent, _key=key)
            (tree._node_store_dict if is_node else tree._edge_store_dict)[key] = store
        return tree

    def to_stores(self) -> dict[Any, dict[str, Any]]:
        """The dictionaries that ``from_stores`` takes. They are the tree's own, not copies."""
        stores = {None: self._global_store, **self._node_store_dict, **self._edge_store_dict}
        return {key: store._mapping for key, store in stores.items()}

    def own_store(self) -> dict[str, Any]:
        """The attributes of the tree as a whole, such as ``y``, whatever its domains are called."""
        return self._global_store._mapping

    @property
    def domain_names(self) -> list[str]:
        """The nodes' domains that the tree has stores for."""
        return self._domains_of(NODE)

    @property
    def link_domain_names(self) -> list[str]:
        """The domains whose payloads lie on child edges."""
        return self._domains_of(LINK)

    def _domains_of(self, owner: str) -> list[str]:
        # Merely reading a store creates it, empty.
        return [
            key[0]
            for key, store in self._edge_store_dict.items()
            if key[1:] == (FEEDS, owner) and (store._mapping or self._node_store_dict.get(key[0]))
        ]

    def payload(self, domain: str) -> tuple[Tensor, Tensor]:
        """A domain's payload rows, and the node, or link, that each belongs to."""
        x, (rows, nodes) = self.shared_payload(domain)
        return (x if is_identity(to_array(rows), x.size(0)) else x[rows]), nodes

    def shared_payload(self, domain: str) -> tuple[Tensor, Tensor]:
        """A domain's rows as they are stored, and ``[2, K]`` pairs of a row and an owner."""
        stores = self._edge_store_dict
        if not (store := stores.get(feeds(domain)) or stores.get(feeds(domain, LINK))):
            known = self.domain_names + self.link_domain_names
            raise ValueError(f"Unknown domain {domain!r}. This tree has {known}.")
        return self[domain]["x"], store["edge_index"]

    def is_ragged(self, domain: str) -> bool:
        """Whether the domain's ``x`` holds lengths, and its ``ragged_steps`` the payloads."""
        return "ragged_steps" in self[domain]._mapping and self[domain]["x"].dim() == 1

    @property
    def main_tasks(self) -> list[list[str]]:
        """For each tree of a batch, the tasks that its root names."""
        named = self.own_store().get("root_tasks")
        if not hasattr(self, "to_data_list"):
            return [named or []]
        return [each or [] for each in named or [None] * self.num_graphs]

    @property
    def string_table(self) -> StringTable:
        """``strings`` as one table, also for a batch."""
        tables = self.own_store().get("strings", [])
        return StringTable.union(tables if isinstance(tables, list) else [tables])

    @property
    def task_names(self) -> list[str]:
        """The tasks for which nodes may have targets."""
        return [name.removeprefix(TARGET) for name in self[NODE] if name.startswith(TARGET)]

    def targets(self, task: str) -> tuple[Tensor, Tensor]:
        """A task's targets, and the node that each belongs to."""
        if (rows := self[NODE].get(TARGET + task)) is None:
            raise ValueError(f"Unknown task {task!r}. This tree has {self.task_names}.")
        nodes = has_target(rows).nonzero().view(-1)
        return (rows[nodes] if rows.is_floating_point() else rows[nodes].long()), nodes

    def validate(self, raise_on_error: bool = True) -> bool:
        """Check sizes, indices, sibling edges and values, and that there is no cycle."""
        try:
            child, parent = checks.check_stores(self)
            if not self[NODE].num_nodes:
                raise ValueError("A neurotree needs at least one node.")
            if (self[LINK].position < 0).any():
                raise ValueError("A link's position cannot be negative.")
            checks.check_finite(self)
            heights(child, parent, self[NODE].num_nodes)
        except ValueError as error:
            if raise_on_error:
                raise
            warn(str(error))
            return False
        return True

    def to(self, device: Any, *args: str, non_blocking: bool = False) -> Self:
        """Move the tensors, or those named, in one copy for each type and without waiting.

        The host keeps their values, so that a model need not fetch them. Double precision stays
        on the host if the device has none.
        """
        if device is None or torch.device(device).type == "cpu":
            return super().to(device, *args, non_blocking=non_blocking)
        return send(self, torch.device(device), *args, non_blocking=non_blocking)

    def cuda(self, device: Any = None, *args: str, non_blocking: bool = False) -> Self:
        """``to`` a CUDA device."""
        return self.to("cuda" if device is None else device, *args, non_blocking=non_blocking)

    def subgraph(self, subset_dict: Mapping[str, Tensor]) -> Self:
        """The tree on a subset of its nodes. Their links, A_c and payloads go with them."""
        return subgraph.on_nodes(self, subset_dict)

    def edge_subgraph(self, subset_dict: Mapping[Any, Tensor]) -> Self:
        """The tree on a subset of its edges. Links and A_c follow the child edges."""
        return subgraph.on_edges(self, subset_dict)

    def stores_as(self, data: HeteroData) -> Self:
        """PyG calls this to collate and to unbatch, which it cannot do if names clash."""
        if clashes := set(data.node_types) & set(data._global_store):
            raise ValueError(
                f"PyG cannot collate or unbatch trees with both a domain and an attribute named "
                f"{min(clashes)!r}. Rename the domain, or use NeuroTreeLoader and NeuroTreeDataset."
            )
        return super().stores_as(data)

    def __repr__(self) -> str:
        return describe_tree(self)

    def _repr_svg_(self) -> str | None:
        """A notebook's picture. Without the ``[plot]`` extra it shows the ``repr``."""
        try:
            return notebook.draw(self)
        except (ImportError, ValueError):  # the second for a tree that is still being built
            return None

    def __getitem__(self, key: Any) -> Any:
        # Stores come before the tree's own attributes, so that a domain may be called "y".
        store = self._node_store_dict.get(key, self._edge_store_dict.get(key))
        return super().__getitem__(key) if store is None else store

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """To NumPy a tree is one object, and no sequence of stores."""
        holder = np.empty((), dtype=object)
        holder[()] = self
        return holder

    # PyG offsets whatever has "index" or "batch" in its name; a user's attributes must stay.
    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__inc__(key, value, *args, **kwargs) if key == "edge_index" else 0

    def __cat_dim__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__cat_dim__(key, value, *args, **kwargs) if key == "edge_index" else 0


@lru_cache(maxsize=256)
def describe_schema(
    domains: frozenset[str], edge_attr: bool, sibling_attr: bool, attributes: frozenset[str]
) -> str:
    """The optional parts of a tree, as a string, since strings survive any collation."""
    parts = [f"domain {name!r}" for name in sorted(domains, key=str)]
    parts += [repr(name) for name in sorted(attributes) if name.startswith((TARGET, "root_tasks"))]
    return json.dumps(parts + ["edge_attr"] * edge_attr + ["sibling_attr"] * sibling_attr)


def describe_converter(name: str, /, **options: Any) -> str:
    """A tree's ``converter``, with the options that training and prediction must agree on."""
    return json.dumps({"name": name, "options": options})


# Without this, PyG's InMemoryDataset would fall back to full unpickling for a file of trees.
torch.serialization.add_safe_globals([NeuroTree, StringTable])
