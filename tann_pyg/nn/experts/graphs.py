"""Each expert's share of a batch of graphs."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data


def split_batch(batch: Any, groups: Sequence[Tensor]) -> Iterable[Any]:
    """A ``Batch`` for each group of the graphs' numbers."""
    followed = [key for key in batch.keys() if f"{key}_ptr" in batch]  # noqa: SIM118
    if isinstance(batch, Data) and (key := _edited(batch, followed)):
        raise ValueError(
            f"{key!r} was added or rearranged after batching, so the batch cannot be cut into "
            "graphs for the experts. Change it before batching, or inside the expert."
        )
    if len(groups) == 1 and torch.equal(groups[0], torch.arange(batch.num_graphs)):
        return [copy.copy(batch)]  # an expert may set its attributes
    return (Batch.from_data_list(batch.index_select(group), followed) for group in groups)


def _edited(batch: Any, followed: list[str]) -> str | None:
    """An attribute that PyG would lose or cut in the wrong places: it cuts where it once joined."""
    cuts = batch._slice_dict
    derived = {f"{key}_{end}" for key in followed for end in ("batch", "ptr")}
    for key, value in batch.items():
        if not isinstance(value, Tensor) or key in derived or key in ("batch", "ptr", "leaf"):
            continue
        if key not in cuts or value.size(batch.__cat_dim__(key, value) or 0) != cuts[key][-1]:
            return key
    edge_index = batch.get("edge_index")
    if edge_index is not None and batch.batch is not None:
        owner = torch.repeat_interleave(cuts["edge_index"].diff()).to(edge_index.device)
        if (batch.batch[edge_index[0]] != owner).any():
            return "edge_index"
    return None
