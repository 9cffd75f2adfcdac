"""The checks that trees and layers share."""

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from tann_pyg.data.schema import CHILD_OF, LINK, NODE, SIBLING, feeds
from tann_pyg.utils.arrays import Array, first_outside, to_array

if TYPE_CHECKING:
    from tann_pyg.data.tree import NeuroTree


def checked_index(
    name: str, index: Tensor, size: int, what: str, source_size: int | None = None
) -> Array:
    """``index`` as a ``[2, E]`` array, once it is known to point at rows that exist."""
    if not isinstance(index, Tensor) or index.is_sparse or index.is_sparse_csr:
        raise TypeError(f"{name} must be a dense tensor of shape [2, E], not {_describe(index)}.")
    if index.dim() != 2 or len(index) != 2:
        raise ValueError(f"{name} must have shape [2, E], not {list(index.shape)}.")
    array = to_array(index)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {index.dtype}.")
    array = array.astype(np.int64, copy=False)
    for row, limit in enumerate((size if source_size is None else source_size, size)):
        if array.size and (column := first_outside(array[row], int(limit))) >= 0:
            rows = "payload rows" if row == 0 and source_size is not None else what
            raise ValueError(
                f"{name} holds {array[row, column]} in column {column}, which is out of range: "
                f"there are {limit} {rows}."
            )
    return array


def checked_siblings(sibling_index: Tensor, parent: Array) -> Array:
    """``sibling_index`` as an array, once each edge is known to join links of one parent."""
    siblings = checked_index("sibling_index", sibling_index, len(parent), "child edges")
    apart = parent[siblings[0]] != parent[siblings[1]]
    if apart.any():
        first, second = siblings[:, apart.argmax()]
        raise ValueError(
            f"A sibling edge must join children of one parent, but {first} -> {second} joins a "
            f"child of node {parent[first]} to a child of node {parent[second]}. "
            "sibling_index counts the columns of edge_index, not the nodes."
        )
    return siblings


def check_rows(name: str, value: Tensor | None, size: int, what: str) -> None:
    """Raise unless ``value`` is absent or has a row for each of ``size`` things."""
    if value is not None and (value.dim() == 0 or value.size(0) != size):
        raise ValueError(
            f"{name} has shape {list(value.shape)}, but needs a row for each of the {size} {what}."
        )


def check_domain_name(domain: object) -> None:
    """Raise unless ``domain`` may name a domain."""
    if not isinstance(domain, str) or domain in (NODE, LINK):
        raise ValueError(f"A domain's name is any string but 'node' and 'link', not {domain!r}.")


def check_stores(tree: "NeuroTree") -> Array:
    """Check every size and index of ``tree``, and return its child edges."""
    needed = {NODE: "num_nodes", LINK: "position", CHILD_OF: "edge_index", SIBLING: "edge_index"}
    present = {*tree.node_types, *tree.edge_types}
    for key, attribute in needed.items():
        if key not in present or attribute not in tree[key]:
            raise ValueError(
                f"The tree lacks tree[{key!r}].{attribute}. Build trees with "
                "NeuroNode.to_tree, NeuroTree.from_edge_index or a converter."
            )
    num_nodes = tree[NODE]["num_nodes"]
    edges = checked_index("edge_index", tree[CHILD_OF]["edge_index"], num_nodes, "nodes")
    for name in ("position", "x"):
        check_rows(f"tree['link'].{name}", tree[LINK].get(name), edges.shape[1], "child edges")
    position = tree[LINK]["position"]
    if position.dim() != 1 or position.is_floating_point():
        raise ValueError("tree['link'].position must hold one integer for each child edge.")
    siblings = checked_siblings(tree[SIBLING]["edge_index"], edges[1])
    check_rows("sibling_attr", tree[SIBLING].get("edge_attr"), siblings.shape[1], "sibling edges")
    owners = [(domain, NODE) for domain in tree.domain_names]
    for domain, owner in owners + [(domain, LINK) for domain in tree.link_domain_names]:
        if owner == LINK and (domain, NODE) in owners:
            raise ValueError(f"The domain {domain!r} lies on both nodes and links. Rename one.")
        check_domain_name(domain)
        if not isinstance(tree[domain].get("x"), Tensor):
            raise ValueError(f"The domain {domain!r} has no payload tensor x.")
        if tree.is_ragged(domain):
            lengths = to_array(tree[domain]["x"])
            if lengths.min(initial=0) < 0 or lengths.sum() != len(tree[domain]["ragged_steps"]):
                raise ValueError(f"The lengths of domain {domain!r} do not add up to its steps.")
        index = tree[feeds(domain, owner)].get("edge_index")
        name = f"The edge_index of {feeds(domain, owner)}"
        size = num_nodes if owner == NODE else edges.shape[1]
        checked_index(name, index, size, f"{owner}s", len(tree[domain]["x"]))
    return edges


def check_finite(tree: "NeuroTree") -> None:
    """Raise if a payload or an edge's features hold NaN or infinity."""
    domains = tree.domain_names + tree.link_domain_names
    values = {
        f"The payload of domain {name!r}": tree[name][
            "ragged_steps" if tree.is_ragged(name) else "x"
        ]
        for name in domains
    }
    values |= {"edge_attr": tree[LINK].get("x"), "sibling_attr": tree[SIBLING].get("edge_attr")}
    for name, value in values.items():
        if value is not None and value.is_floating_point() and not value.isfinite().all():
            raise ValueError(
                f"{name} holds NaN or infinity. Replace the value, or leave it out: "
                "a node need not have every domain."
            )


def _describe(value: object) -> str:
    return "a sparse one" if isinstance(value, Tensor) else type(value).__name__
