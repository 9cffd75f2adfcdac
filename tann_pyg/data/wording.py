"""Trees and their parts in a few words."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from tann_pyg.data.schema import CHILD_OF, NODE, SIBLING

if TYPE_CHECKING:
    from tann_pyg.data.tree import NeuroTree

_LISTED = 8  # domains, tasks or attributes
_BOOKKEEPING = ("schema", "strings", "converter", "root_tasks", "networkx")


def count(number: int, noun: str) -> str:
    """``1 node``, ``1,200 nodes``."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def legible(value: Any, width: int = 28) -> str:
    """A user's value on one short line, with escapes for what neither XML nor a font can hold."""
    text = str(value)
    if len(text) > width:
        text = f"{text[: width - width // 3 - 1]}…{text[-(width // 3) :]}"
    # Persian and emoji need the two joiners.
    text = "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in text)
    return text if text.strip() else f"'{text}'"


def brief(value: Any) -> str:
    """An array's shape, a long list's length, or else the start of the value."""
    if isinstance(value, Tensor) and value.numel() == 1 and not value.is_meta:
        value = value.item()
    elif getattr(value, "ndim", 0):
        value = list(value.shape)
    elif isinstance(value, list | tuple):
        value = [len(value)]
    text = f"{value:.6g}" if isinstance(value, float) else repr(value)
    return text if len(text) <= 30 else f"{text[:27]}..."


def describe_tree(tree: "NeuroTree") -> str:
    """The ``repr`` of a tree or a batch. It creates no store, and needs none."""
    stores = dict(tree.node_items()) | dict(tree.edge_items())
    sizes = {"trees": tree._global_store.__dict__.get("_num_graphs")}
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
        for name, value in tree._global_store.items()
        if name not in _BOOKKEEPING and value is not None
    ]
    return f"{type(tree).__name__}({', '.join(parts + [_listed(own)] * bool(own))})"


def _listed(items: list[str]) -> str:
    rest = [f"... {len(items) - _LISTED} more"] * (len(items) > _LISTED)
    return ", ".join(items[:_LISTED] + rest)
