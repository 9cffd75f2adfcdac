"""Equal subtrees, stored once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.transforms import BaseTransform

from tann_pyg.data import NeuroTree, label_id
from tann_pyg.data.checks import check_stores
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, ORIGINS, SIBLING, feeds
from tann_pyg.data.subtrees import hash_rows, label_subtrees, payload_labels
from tann_pyg.utils.arrays import distinct, ranks, scramble, to_array


class MergeSubtrees(BaseTransform):
    """Rewrites a tree so that equal subtrees become one node with several parents.

    Two nodes are equal if their payloads, ordered children, link features and A_c are, and so are
    any attributes that you added to nodes, payloads or edges, such as targets. ``n_id`` tells
    which of the original nodes were kept.

    An upward sweep gives the root the same state as before. Sum and mean pooling count a merged
    node once, and cells with weights per depth see it at its greatest depth. ``AAN`` merges
    without these effects by itself, so this transform is for storage and for plain layers.
    """

    def forward(self, data: NeuroTree) -> NeuroTree:
        if not isinstance(data, NeuroTree) or hasattr(data, "to_data_list"):
            raise TypeError(f"MergeSubtrees takes one NeuroTree, not a {type(data).__name__}.")
        check_stores(data)
        own = payload_labels(data)
        for value in _attributes(data[NODE], data[NODE].num_nodes, "n_id", *ORIGINS):
            own = scramble(own) + hash_rows(value)
        for domain in data.domain_names:
            for value in _attributes(data[domain], data[domain]["x"].size(0), "x", "ragged_steps"):
                rows, nodes = to_array(data[feeds(domain)].edge_index)
                own = scramble(own)
                np.add.at(own, nodes, scramble(hash_rows(value)[rows]))
        child, parent = data[CHILD_OF].edge_index
        num_links = data[LINK].num_nodes
        link_values = [
            *_attributes(data[LINK], num_links, "position", "x"),
            *_attributes(data[CHILD_OF], num_links, "edge_index"),
        ]
        source, target = to_array(data[SIBLING].edge_index)
        for value in _attributes(data[SIBLING], len(source), "edge_index", "edge_attr"):
            leaving = np.zeros(num_links, dtype=np.int64)
            np.add.at(leaving, source, scramble(hash_rows(value) + ranks(to_array(parent))[target]))
            link_values.append(torch.from_numpy(leaving))
        first, index = distinct(label_subtrees(data, own, link_values=link_values).label)

        kept = torch.from_numpy(first).to(child.device)
        stand_in = torch.from_numpy(first[index]).to(child.device)
        data[CHILD_OF].edge_index = torch.stack([stand_in[child], parent])
        return data.subgraph({NODE: kept})


def _attributes(store: Any, size: int, *known: str) -> list[Tensor]:
    """The store's other attributes that have a row for each of its ``size`` members."""
    return [
        value
        if isinstance(value, Tensor)
        else torch.tensor(list(map(_row_id, value)), device="cpu").long()
        for name, value in store.items()
        if name not in known and _has_rows(value) and len(value) == size
    ]


def _has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _row_id(row: Any) -> int:
    # An array's own repr rounds its numbers, and leaves out the middle of a long one.
    return label_id(repr(row.tolist() if hasattr(row, "tolist") else row))
