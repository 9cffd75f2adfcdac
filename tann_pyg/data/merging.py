"""A batch as the sweep sees it: whole, or with equal subtrees merged."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.schedule import Schedule
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, SIBLING
from tann_pyg.data.subtrees import label_subtrees, payload_labels
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.arrays import Array, distinct, kept_columns, to_array


class Graph(NamedTuple):
    """The indices of a sweep, and the way between its nodes and the batch's, all on the host."""

    edge_index: Tensor
    sibling_index: Tensor
    position: Tensor
    schedule: Schedule
    merged: Array | None = None
    """``[N]``, the merged node that stands for each node of the batch."""
    inputs: Array | None = None
    """One node of the batch for each distinct input."""
    x_index: Tensor | None = None
    """Each merged node's place in ``inputs``."""
    links: Array | None = None
    """The link of the batch that stands at each column of ``edge_index``."""
    pairs: Array | None = None
    """The sibling edge of the batch that stands at each column of ``sibling_index``."""


def whole_graph(batch: NeuroTree) -> Graph:
    """Every node of the batch."""
    edge_index, sibling_index = (batch[key]["edge_index"] for key in (CHILD_OF, SIBLING))
    hint = getattr(batch, "_subtrees", None)
    schedule = Schedule(edge_index, batch[NODE]["num_nodes"], hint=hint and hint.height)
    return Graph(edge_index, sibling_index, batch[LINK]["position"], schedule)


def merged_graph(batch: NeuroTree) -> Graph:
    """One node for each distinct subtree of the batch."""
    own = payload_labels(batch)
    height, label = label_subtrees(batch, own, getattr(batch, "_subtrees", None))
    kept, index = distinct(label)
    inputs, x_index = distinct(own[kept])

    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    links, merged_parent = kept_columns(parent, kept, len(label))
    edge_index = torch.from_numpy(np.array([index.take(child.take(links)), merged_parent]))
    siblings = to_array(batch[SIBLING]["edge_index"])
    pairs, _ = kept_columns(siblings[0], links, len(child))
    return Graph(
        edge_index,
        torch.from_numpy(links.searchsorted(siblings.take(pairs, axis=1))),
        torch.from_numpy(to_array(batch[LINK]["position"]).take(links)),
        Schedule(edge_index, len(kept), hint=height[kept]),
        index,
        kept[inputs],
        torch.from_numpy(x_index),
        links,
        pairs,
    )
