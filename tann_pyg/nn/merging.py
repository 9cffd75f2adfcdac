"""A batch as the sweep sees it: whole, or with equal subtrees merged where that is exact."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array, distinct, kept_columns, to_array
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, SIBLING
from tann_pyg.data.subtrees import label_subtrees, payload_labels
from tann_pyg.nn.sweep import Schedule

_LIBRARIES = ("torch.nn.", "torch_geometric.nn.", "tann_pyg.")
_DROPOUT_RATES = ("dropout", "dropout_p")


class Graph(NamedTuple):
    """The arguments of a sweep, and the way between its nodes and the batch's."""

    edge_index: Tensor
    edge_attr: Tensor | None
    sibling_index: Tensor
    sibling_attr: Tensor | None
    position: Tensor
    schedule: Schedule
    merged: Tensor | None = None
    """``[N]``, the merged node that stands for each node of the batch."""
    inputs: Array | None = None
    """One node of the batch for each distinct input."""
    x_index: Tensor | None = None
    """Each merged node's place in ``inputs``."""
    links: Array | None = None
    """The link of the batch that stands at each column of ``edge_index``."""


def whole_graph(batch: NeuroTree) -> Graph:
    """Every node of the batch."""
    hint = getattr(batch, "_subtrees", None)
    edge_index = batch[CHILD_OF]["edge_index"]
    return Graph(
        edge_index,
        batch[LINK].get("x"),
        batch[SIBLING]["edge_index"],
        batch[SIBLING].get("edge_attr"),
        batch[LINK]["position"],
        Schedule(edge_index, batch[NODE]["num_nodes"], hint=hint and hint.height),
    )


def merged_graph(batch: NeuroTree) -> Graph:
    """One node for each distinct subtree of the batch."""
    device = batch[LINK]["position"].device

    def tensor(array: Array) -> Tensor:
        return torch.from_numpy(array).to(device)

    def select(value: Tensor | None, rows: Array) -> Tensor | None:
        return None if value is None else value.index_select(0, tensor(rows))

    own = payload_labels(batch)
    height, label = label_subtrees(batch, own, getattr(batch, "_subtrees", None))
    kept, index = distinct(label)
    inputs, x_index = distinct(own[kept])

    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    links, merged_parent = kept_columns(parent, kept, len(label))
    edge_index = tensor(np.array([index.take(child.take(links)), merged_parent]))
    siblings = to_array(batch[SIBLING]["edge_index"])
    pairs, _ = kept_columns(siblings[0], links, len(child))
    return Graph(
        edge_index,
        select(batch[LINK].get("x"), links),
        tensor(links.searchsorted(siblings.take(pairs, axis=1))),
        select(batch[SIBLING].get("edge_attr"), pairs),
        batch[LINK]["position"].index_select(0, tensor(links)),
        Schedule(edge_index, len(kept), hint=height[kept]),
        tensor(index),
        kept[inputs],
        tensor(x_index),
        links,
    )


def needs_input_gradients(batch: NeuroTree) -> bool:
    """Whether some payload or edge wants a gradient, which equal nodes would each get their own."""
    values = [batch[domain]["x"] for domain in batch.domain_names + batch.link_domain_names]
    values += [batch[name]["ragged_steps"] for name in batch.domain_names if batch.is_ragged(name)]
    values += [batch[LINK].get("x"), batch[SIBLING].get("edge_attr")]
    return any(value is not None and value.requires_grad for value in values)


def are_row_wise(modules: Iterable[nn.Module]) -> bool:
    """Whether equal rows come out equal, whatever other rows there are.

    A class from outside torch, PyG and this package may hide ``F.dropout`` in its code. It is
    trusted in evaluation mode, and in training only if it sets ``row_wise = True``.
    """
    return all(map(_is_row_wise, modules))


def _is_row_wise(module: nn.Module) -> bool:
    kind = type(module)
    if not kind.__module__.startswith(_LIBRARIES):
        declared = getattr(module, "row_wise", None)
        if declared is False or (declared is None and module.training):
            return False
    if isinstance(module, _BatchNorm):
        return module.track_running_stats and not module.training
    if kind.__module__.startswith("torch_geometric.nn.norm"):  # most of these span a graph
        return kind.__name__ == "BatchNorm" or getattr(module, "mode", None) == "node"
    if not module.training:
        return True
    if isinstance(module, _DropoutNd):
        return not module.p
    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return not module.scale_grad_by_freq
    # A rate may be a number, or a list of them as in PyG's MLP.
    rates = [module.__dict__[name] for name in _DROPOUT_RATES if name in module.__dict__]
    return not (isinstance(module, nn.RReLU) or (rates and np.any(rates[0])))
