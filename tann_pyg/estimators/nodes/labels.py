"""The labels of a hierarchy's nodes, from each form in which users give them."""

from collections.abc import Hashable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from tann_pyg.convert.graphs.from_networkx import is_networkx
from tann_pyg.data.schema import MASKS, NODE
from tann_pyg.data.targets import is_missing
from tann_pyg.estimators.nodes.hierarchy import Hierarchy
from tann_pyg.utils.arrays import Array, to_array
from tann_pyg.utils.user_warnings import warn

Labels = dict[Hashable, Any]


def read_labels(hierarchy: Hierarchy, y: Any, classes: Array | None = None) -> Labels:
    """The labels by key, as ``given_labels`` finds them, or from the graph within its masks."""
    graph, tree, keys = hierarchy
    if (attribute := label_attribute(hierarchy, y)) is None:
        return given_labels(y, keys, classes)
    if is_networkx(graph):
        labels = given_labels(dict(graph.nodes(data=attribute)), keys)
    else:
        values, nodes = tree.targets(attribute)
        if values.shape[1:].numel() != 1:
            raise ValueError(
                f"A node needs one label, not a row of shape {list(values.shape[1:])}."
            )
        rows = hierarchy.by_vertex(values.view(-1), nodes)
        is_array = hierarchy.converter.get("name") == "ToNeuroTree"
        labels = given_labels(
            rows if is_array else dict(zip(keys, rows, strict=True)), keys, classes
        )
    shown = set(compress(keys, _training_mask(tree[NODE])))
    return {key: label for key, label in labels.items() if key in shown}


def label_attribute(hierarchy: Hierarchy, y: Any) -> str | None:
    """The attribute that holds the labels: the named or the only one. ``None`` if ``y`` does."""
    if isinstance(y, str):
        if not hierarchy.carries(y):
            raise ValueError(f"No node has a label {y!r}. The inputs are {hierarchy.domains}.")
        return y
    if y is None and len(hierarchy.tree.task_names) != 1:
        raise ValueError(
            "fit needs labels: pass a dictionary from node to label, or the name of the "
            "attribute that holds them."
        )
    return hierarchy.tree.task_names[0] if y is None else None


def given_labels(y: Any, keys: list[Hashable], classes: Array | None = None) -> Labels:
    """The labels in a dictionary, a Series, or a row for each key, without the missing ones.

    Outside a dictionary, -1 marks a node as unlabelled, unless ``None`` marks some or it is one
    of the fitted ``classes``. Before there are any, a warning counts those nodes.
    """
    if hasattr(y, "items"):
        labels = {key: _plain(label) for key, label in y.items()}
    elif len(y) == len(keys):
        is_column = getattr(y, "shape", ())[1:] == (1,)
        labels = dict(zip(keys, map(_plain, _plain(y[:, 0] if is_column else y)), strict=True))
    else:
        raise ValueError(
            f"There are {len(keys)} nodes, but {len(y)} labels. Pass a dictionary from node to "
            "label, or None for each node that has no label."
        )
    present = {key: label for key, label in labels.items() if not is_missing(label) and label != ""}
    is_class = classes is not None and -1 in classes.tolist()
    if is_class or isinstance(y, Mapping):
        return present
    others = {key: label for key, label in present.items() if label != -1}
    has_none = any(label is None for label in labels.values())
    if classes is None and len(others) < len(present):
        meaning = (
            "which is a class here, since None marks other nodes as unlabelled. If it is no class, "
            "replace it with None."
            if has_none
            else "and count as unlabelled, as in scikit-learn. If -1 is a class, pass the labels "
            "as a dictionary."
        )
        found = f"{len(present) - len(others)} of {len(keys)} nodes have the label -1"
        warn(f"{found}, {meaning}")
    return present if has_none else others


def _training_mask(nodes: Any) -> Array:
    """The nodes in ``train_mask`` or, if there is none, in no other mask."""
    shown = np.ones(nodes["num_nodes"], dtype=bool)
    for name in filter(nodes.__contains__, MASKS):
        if (mask := to_array(nodes[name])).ndim > 1:
            raise ValueError(f"{name} holds several splits. Choose one of its columns.")
        if name == "train_mask":
            return mask != 0
        shown &= mask == 0
    return shown


def _plain(value: Any) -> Any:
    """Python's own numbers and lists, in place of NumPy's or torch's."""
    return value.tolist() if hasattr(value, "tolist") else value
