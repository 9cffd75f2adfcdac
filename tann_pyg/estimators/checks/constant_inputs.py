"""The inputs that were constant in training, which must have no effect on a prediction."""

from collections import ChainMap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree, StringTable
from tann_pyg.data.display import is_json
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.checks.payload_places import KEYS, common_places, node_places
from tann_pyg.utils.arrays import among, to_array

Constant = tuple[Tensor, Tensor, Tensor | None]
"""A mask over a domain's columns, their values, and ``None``.

The keys of JSON documents share their domains, so there it has a row of values for each place.
"""


def find_constants(batch: NeuroTree) -> dict[str, Constant]:
    """Those of the training trees, by their domains."""
    found, places = dict[str, Constant](), node_places(batch) if is_json(batch) else None
    for domain in batch.domain_names + batch.link_domain_names:
        if batch.is_ragged(domain) or not batch[domain]["x"].numel():
            continue
        x, owners = batch.payload(domain)
        x = x.reshape(len(x), -1)
        if places is None:
            columns = (x == x[0]).all(dim=0)
            found[domain] = (columns, x[:1, columns], None)
        elif domain != KEYS:
            own, tree = places[to_array(owners)], to_array(batch[NODE]["batch"][owners])
            keys, first, which = np.unique(own, return_index=True, return_inverse=True)
            is_fixed = np.bincount(which, to_array((x != x[first[which]]).any(dim=1))) == 0
            is_fixed &= np.isin(keys, common_places(own, tree, batch.num_graphs))
            columns = torch.ones(x.size(1), dtype=torch.bool)
            found[domain] = (columns, x[first[is_fixed]], torch.from_numpy(keys[is_fixed]))
    return {domain: each for domain, each in found.items() if each[1].numel()}


def hold_constant(batch: NeuroTree, constants: dict[str, Constant]) -> NeuroTree:
    """Give a new batch the training values. A model keeps no texts, so theirs become empty."""
    places, blank = None, dict[int, str]()
    for domain, (columns, values, keys) in constants.items():
        if values.dtype == torch.long:
            blank |= {label: "" for label in values.flatten().tolist() if abs(label) > 2**40}
        x = batch[domain].get("x") if domain in batch.node_types else None
        if x is None or not x.numel() or x[0].numel() != len(columns):
            continue
        held = x.reshape(len(x), -1).to(torch.promote_types(x.dtype, values.dtype), copy=True)
        if keys is None:
            held[:, columns] = values.to(held.dtype)
        else:
            places = node_places(batch) if places is None else places
            rows, owners = to_array(batch.shared_payload(domain)[1])
            hit = among(places[owners], keys.numpy())
            held[rows[hit]] = values[keys.numpy().searchsorted(places[owners[hit]])].to(held.dtype)
        batch[domain]["x"] = held.view(x.shape)
    if blank:
        texts: Any = batch.string_table._texts
        batch.own_store()["strings"] = [StringTable.of(ChainMap(blank, texts))] * batch.num_graphs
    return batch
