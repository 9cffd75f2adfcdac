"""A neurotree's ``repr``."""

from typing import TYPE_CHECKING

from torch import Tensor

from tann_pyg.data.schema import CHILD_OF, NODE, SIBLING
from tann_pyg.utils.text import brief

if TYPE_CHECKING:
    from tann_pyg.data.tree import NeuroTree

_LISTED = 8  # domains, tasks or attributes
_BOOKKEEPING = ("schema", "strings", "converter", "root_tasks", "networkx")


def describe_tree(tree: "NeuroTree") -> str:
    """The ``repr`` of a tree or a batch. It creates no store, and needs none."""
    stores = dict(tree.node_items()) | dict(tree.edge_items())
    sizes = {"trees": getattr(tree, "_num_graphs", None)}
    sizes["nodes"] = stores.get(NODE, {}).get("num_nodes")
    for name, key in (("links", CHILD_OF), ("sibling_edges", SIBLING)):
        index = stores.get(key, {}).get("edge_index")
        sizes[name] = index.size(-1) if isinstance(index, Tensor) else None
    parts = [f"{name}={size}" for name, size in sizes.items() if size]
    for name, names in (
        ("domains", tree.domain_names),
        ("link_domains", tree.link_domain_names),
        ("tasks", tree.task_names if NODE in stores else []),
    ):
        parts += [f"{name}=[{_listed(list(map(brief, names)))}]"] if names else []
    own = [
        f"{name}={brief(value)}"
        for name, value in tree.own_store().items()
        if name not in _BOOKKEEPING and value is not None
    ]
    return f"{type(tree).__name__}({', '.join(parts + [_listed(own)] * bool(own))})"


def _listed(items: list[str]) -> str:
    rest = [f"... {len(items) - _LISTED} more"] * (len(items) > _LISTED)
    return ", ".join(items[:_LISTED] + rest)
