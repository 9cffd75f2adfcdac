"""Each expert's share of a batch of graphs."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from tann_pyg.utils.transfers import fetch


def for_cutting(batch: Any, leaf: Any) -> Any:
    """The batch on the host, after at most one fetch, which also brings the ``leaf``.

    PyG would wait for the device several times for each graph that it cuts out. A tensor that needs
    a gradient keeps the batch where it is.
    """
    values = [value for store in batch.stores for value in store.values()]
    away = [x for x in (*values, leaf) if isinstance(x, Tensor) and not x.is_cpu]
    if not away or any(x.requires_grad or x.layout != torch.strided for x in away):
        return batch
    copies = dict(zip(map(id, away), fetch(away), strict=True))
    return copy.copy(batch).apply(lambda x: copies.get(id(x), x))


def split_batch(batch: Any, groups: Sequence[Tensor]) -> Iterable[Any]:
    """A ``Batch`` for each group of the graphs' numbers."""
    followed = [key for key in batch.keys() if f"{key}_ptr" in batch]  # noqa: SIM118
    for store in batch.stores:
        if key := _edited(batch, store, followed):
            place = "" if store._key is None else f" of {store._key!r}"
            raise ValueError(
                f"{key!r}{place} was added or rearranged after batching, so the batch cannot be "
                "cut into graphs for the experts. Change it before batching, or inside the expert."
            )
    batch = copy.copy(batch)  # an expert may set its attributes
    if len(groups) == 1 and torch.equal(groups[0], torch.arange(batch.num_graphs, device="cpu")):
        return [batch]
    # PyG would look for attributes that were deleted, and fail on a type that never had any.
    typed = {store._key: _cuts(batch, store) for store in batch.stores if store._key is not None}
    batch._slice_dict = batch._slice_dict | typed
    return (Batch.from_data_list(batch.index_select(group), followed) for group in groups)


def _cuts(batch: Any, store: Any) -> dict[str, Any]:
    """Where PyG joined each attribute that the store still has."""
    cuts = batch._slice_dict if store._key is None else batch._slice_dict.get(store._key, {})
    return {key: cut for key, cut in cuts.items() if key in store}


def _edited(batch: Any, store: Any, followed: list[str]) -> str | None:
    """An attribute that PyG would lose or cut in the wrong places: it cuts where it once joined."""
    cuts = _cuts(batch, store)
    derived = {f"{key}_{end}" for key in followed for end in ("batch", "ptr")}
    for key, value in store.items():
        if key in derived or key in ("batch", "ptr", "leaf", "num_nodes"):
            continue
        if key not in cuts:
            return key
        if not isinstance(value, Tensor):
            continue
        if isinstance(dim := batch.__cat_dim__(key, value, store) or 0, tuple):
            raise ValueError(
                f"{key!r} is a sparse adjacency matrix, which PyG cannot cut into graphs for the "
                "experts. Give the graphs an edge_index, and convert it inside the expert."
            )
        if not value.dim() or value.size(dim) != cuts[key][-1]:
            return key
    if (edge_index := store.get("edge_index")) is not None:
        owner = torch.repeat_interleave(cuts["edge_index"].diff()).to(edge_index.device)
        ends = (
            [batch[name] for name in store._key[::2]] if isinstance(store._key, tuple) else [store]
        )
        for nodes, index in zip(ends, edge_index, strict=False):
            if "batch" in nodes and (nodes.batch[index] != owner).any():
                return "edge_index"
    return None
