"""The inputs that were constant in training, which must have no effect on a prediction."""

import copy

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree
from tann_pyg.data.display import is_json
from tann_pyg.data.schema import CHILD_OF, NODE, feeds
from tann_pyg.data.subtrees import payload_labels
from tann_pyg.estimators.checks.payload_places import KEYS, common_places, node_places
from tann_pyg.utils.arrays import among, to_array

Constants = dict[str, tuple[Tensor, Tensor]]
"""For some domains, a mask over their columns, and the values of those."""


def find_constants(batch: NeuroTree) -> Constants:
    """The constant columns. The keys of JSON documents share their domains, so they have none."""
    found = {}
    for domain in [] if is_json(batch) else batch.domain_names + batch.link_domain_names:
        if not batch.is_ragged(domain) and len(x := batch.payload(domain)[0]) and x.numel():
            x = x.reshape(len(x), -1)
            if (columns := (x == x[0]).all(dim=0)).any():
                found[domain] = columns, x[:1, columns]
    return found


def hold_constant(batch: NeuroTree, constants: Constants) -> NeuroTree:
    """Give a new batch the training values. A model keeps no texts, so theirs become empty."""
    blank = dict[int, str]()
    for domain, (columns, values) in constants.items():
        if values.dtype == torch.long:
            blank |= {label: "" for label in values.flatten().tolist() if abs(label) > 2**40}
        x = batch[domain].get("x") if domain in batch.node_types else None
        if x is None or not x.numel() or x[0].numel() != len(columns):
            continue
        held = x.reshape(len(x), -1).to(torch.promote_types(x.dtype, values.dtype), copy=True)
        held[:, columns] = values.to(held.dtype)
        batch[domain]["x"] = held.view(x.shape)
    if blank:
        batch.own_store()["strings"] = [batch.string_table.overlaid(blank)] * batch.num_graphs
    return batch


def find_constant_keys(batch: NeuroTree) -> list[int]:
    """The places, ascending, at which most of these JSON documents have a value, all the same."""
    if not is_json(batch) or batch.num_graphs < 2:
        return []
    places, value = node_places(batch), payload_labels(batch)
    found, first, which = np.unique(places, return_index=True, return_inverse=True)
    varies = value != value[first[which]]
    varies[to_array(batch[CHILD_OF]["edge_index"])[1]] = True  # an object or array is no value
    common = common_places(places, to_array(batch[NODE]["batch"]), batch.num_graphs)
    return np.intersect1d(found[np.bincount(which, varies) == 0], common).tolist()


def without_values(documents: NeuroTree, places: list[int]) -> NeuroTree:
    """A tree or batch in which the nodes at these places keep only their keys."""
    if not places:
        return documents
    documents = copy.copy(documents)
    is_kept = ~among(node_places(documents), np.array(places))
    for domain in set(documents.domain_names) - {KEYS}:
        pairs = to_array(documents[feeds(domain)]["edge_index"])
        documents[feeds(domain)]["edge_index"] = torch.from_numpy(pairs[:, is_kept[pairs[1]]])
    return documents
