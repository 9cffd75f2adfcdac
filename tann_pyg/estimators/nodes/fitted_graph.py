"""What the node classifier remembers of its graph, to know it again after it has grown."""

import copy
from collections.abc import Collection, Container, Hashable, Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from tann_pyg.data import NeuroTree, NeuroTreeDataset, label_id
from tann_pyg.data.schema import CHILD_OF, DEGREE, LINK, NODE, ROLES, SIBLING
from tann_pyg.data.subtrees import hash_rows, payload_labels
from tann_pyg.estimators.checks.tree_leaks import without
from tann_pyg.estimators.nodes.hierarchy import Hierarchy
from tann_pyg.estimators.nodes.labels import Labels, read_labels
from tann_pyg.utils.arrays import Array, scramble, to_array
from tann_pyg.utils.user_warnings import warn


class FittedGraph(NamedTuple):
    conversion: dict[str, Any]
    target: str | None
    """The attribute that held the labels, if one did."""
    probabilities: Tensor
    domains: Collection[str] = ()
    left_out: Mapping[str, Any] = {}
    marks: Any = None
    """A tensor of ``graph_hashes``."""
    fingerprint: int | None = None
    """What files of version 0.3.0 hold in their place, which knows only the very same graph."""

    def convert(self, graph: Any) -> Hierarchy:
        """Another graph, converted as this one was."""
        is_old = self.fingerprint is not None
        return Hierarchy.of(graph, self.conversion, self.target, mask_inputs=is_old)

    def known_labels(
        self,
        hierarchy: Hierarchy,
        keys: list[Hashable],
        classes: Array,
        scored: Container[Hashable],
    ) -> tuple[Labels, bool]:
        """The labels that count in ``hierarchy``, and whether they and it are those of ``fit``.

        ``keys`` are the fitted graph's. Labels of ``scored`` nodes are never read from the graph.
        """
        # Only a known label rules out all other classes.
        is_certain = to_array(self.probabilities.count_nonzero(dim=1) == 1)
        certain = classes[to_array(self.probabilities)[is_certain].argmax(axis=1)].tolist()
        labels = dict(zip(compress(keys, is_certain), certain, strict=True))
        if self.fingerprint is not None:
            is_same = _fingerprint(hierarchy) == self.fingerprint
            return labels if is_same else {}, is_same
        hashes = graph_hashes(hierarchy, keys, self.domains, self.left_out)
        if not np.isin(self.marks.numpy(), hashes).all():
            if not set(self.domains) - {DEGREE, *ROLES}:
                warn(
                    "This graph lacks some of the fitted graph's nodes or edges, so no fitted "
                    "label is used, and the model has no attributes to go by. Pass known=."
                )
            return {}, False
        is_same = len(hashes) == len(self.marks) and len(hierarchy.keys) == len(keys)
        if self.target is None or not hierarchy.carries(self.target):
            return labels, is_same
        carried = read_labels(hierarchy, self.target, classes)
        own = {key: label for key, label in carried.items() if key not in scored}
        if added := own.keys() - labels.keys():
            warn(
                f"{len(added)} of the labels in {self.target!r} are new since fit, and count as "
                "known. To test on them, call score, or pass the training labels as known=."
            )
        is_kept = bool(carried.keys() & labels.keys())  # then a label that is gone was deleted
        own |= {key: label for key, label in labels.items() if key in scored or not is_kept}
        return own, is_same and own == labels


def graph_hashes(
    hierarchy: Hierarchy,
    keys: list[Hashable],
    domains: Collection[str],
    left_out: Mapping[str, Any],
) -> Array:
    """A hash for each vertex and edge among these ``keys``, with what the model reads of it."""
    tree = copy.copy(without(NeuroTreeDataset([hierarchy.tree]).only(domains), left_out)[0])
    for name in (LINK, *tree.domain_names, *tree.link_domain_names):
        x = tree[name].get("x")
        if x is not None and not (tree.is_ragged(name) or tree.string_table.has_text(x)):
            tree[name].x = x.float()  # one new number may have changed the column's type
    numbers = dict(zip(keys, range(len(keys)), strict=True))
    number = np.array([numbers.get(key, -1) for key in hierarchy.keys] + [-1])
    if "vertex" in tree[NODE]:
        number = number[to_array(tree[NODE]["vertex"])]
    size = tree[NODE]["num_nodes"]
    own = scramble(scramble(number[:size]) + payload_labels(tree))
    child, parent = to_array(tree[CHILD_OF]["edge_index"])
    siblings = child[to_array(tree[SIBLING]["edge_index"])]
    ends = np.hstack([[child, parent], siblings])
    links = np.append(_link_hashes(tree, own), scramble(own[siblings[0]]) - own[siblings[1]])
    return np.unique(np.append(own[number[:size] >= 0], links[(number[ends] >= 0).all(axis=0)]))


def _fingerprint(hierarchy: Hierarchy) -> int:
    """One hash of all keys, attributes and edges."""
    own = payload_labels(hierarchy.tree)
    own[: len(hierarchy.keys)] += [label_id(repr(key)) for key in hierarchy.keys]
    return int(scramble(np.append(own, _link_hashes(hierarchy.tree, own))).sum())


def _link_hashes(tree: NeuroTree, own: Array) -> Array:
    """A hash of each link, from its inputs and the hashes of its ends."""
    child, parent = to_array(tree[CHILD_OF]["edge_index"])
    links = scramble(own[child]) + own[parent] + payload_labels(tree, LINK)
    return links + hash_rows(tree[LINK]["x"]) if "x" in tree[LINK] else links
