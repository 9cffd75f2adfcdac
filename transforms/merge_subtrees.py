"""Equal subtrees, stored once."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.transforms import BaseTransform

from tann_pyg.data import NeuroTree, label_id
from tann_pyg.data.arrays import distinct, scramble
from tann_pyg.data.schema import CHILD_OF, LINK, NODE
from tann_pyg.data.subtrees import hash_rows, label_subtrees, payload_labels


class MergeSubtrees(BaseTransform):
    """Rewrites a tree so that equal subtrees become one node with several parents.

    Two nodes are equal if their payloads, ordered children, link features and A_c are, and so are
    any attributes that you added to nodes or links, such as targets. ``n_id`` tells which of
    the original nodes were kept.

    An upward sweep gives the root the same state as before. Sum and mean pooling count a merged
    node once, and cells with weights per depth see it at its greatest depth. ``AAN`` merges
    without these effects by itself, so this transform is for storage and for plain layers.
    """

    def forward(self, data: NeuroTree) -> NeuroTree:
        if not isinstance(data, NeuroTree) or hasattr(data, "to_data_list"):
            raise TypeError(f"MergeSubtrees takes one NeuroTree, not a {type(data).__name__}.")
        data.validate()
        own = payload_labels(data)
        for value in _attributes(data[NODE], data[NODE].num_nodes, "n_id"):
            own = scramble(own) + hash_rows(value)
        num_links = data[LINK].num_nodes
        link_values = [
            *_attributes(data[LINK], num_links, "position", "x"),
            *_attributes(data[CHILD_OF], num_links, "edge_index"),
        ]
        first, index = distinct(label_subtrees(data, own, link_values=link_values).label)

        child, parent = data[CHILD_OF].edge_index
        kept = torch.from_numpy(first).to(child.device)
        stand_in = torch.from_numpy(first[index]).to(child.device)
        data[CHILD_OF].edge_index = torch.stack([stand_in[child], parent])
        return data.subgraph({NODE: kept})


def _attributes(store: Any, size: int, *known: str) -> list[Tensor]:
    """The store's other attributes that have a row for each of its ``size`` members."""
    return [
        value if isinstance(value, Tensor) else torch.tensor([label_id(repr(row)) for row in value])
        for name, value in store.items()
        if name not in known and (isinstance(value, list) or getattr(value, "ndim", 0))
        if len(value) == size
    ]
