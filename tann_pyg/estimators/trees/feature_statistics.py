"""A tree's payloads in a few numbers, with no regard to its edges."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import scatter

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.estimators.trees.column_kinds import Layout, rows_of
from tann_pyg.utils.arrays import Array, to_array

_MOST_FLAGS = 2048


def feature_statistics(batch: NeuroTree, layouts: Mapping[str, Layout]) -> Tensor:
    """``[B, C]``: each domain's size, each column's sum and mean, and each amount's spread."""
    return _weighted_statistics(batch, layouts)[0]


def statistics_scores(batch: NeuroTree, layouts: Mapping[str, Layout], slopes: Tensor) -> Array:
    """``[N]``, what the statistics times their ``slopes`` lose, to first order, without a node."""
    scores = np.zeros(batch[NODE]["num_nodes"])
    if not layouts:
        return scores
    statistics, weights = _weighted_statistics(batch, layouts, requires_grad=True)
    parts = torch.autograd.grad(statistics, weights, slopes)
    ends = to_array(batch[CHILD_OF]["edge_index"])
    for (domain, layout), part in zip(layouts.items(), parts, strict=True):
        owners = to_array(rows_of(batch, domain, layout)[1])
        rows, owners = owners if owners.ndim == 2 else (np.arange(len(owners)), owners)
        rows, first = np.unique(rows, return_index=True)  # the later owners are copies
        nodes = owners[None, first] if layout.owner == NODE else ends[:, owners[first]]
        for each in nodes:
            np.add.at(scores, each, to_array(part)[rows, 0] / len(nodes))
    return scores


def _weighted_statistics(
    batch: NeuroTree, layouts: Mapping[str, Layout], requires_grad: bool = False
) -> tuple[Tensor, list[Tensor]]:
    """The statistics, and the weight of 1 with which each row of each domain counts in them."""
    size, columns, weights = batch.num_graphs, [], []
    for domain, layout in layouts.items():
        x, _, tree = rows_of(batch, domain, layout)
        weights.append(torch.ones(len(x), 1, dtype=torch.double, requires_grad=requires_grad))
        columns += _columns(x, weights[-1], tree, size, layout)
    return torch.cat([torch.zeros(size, 0, dtype=torch.double), *columns], dim=1), weights


def _columns(x: Tensor, weight: Tensor, tree: Tensor, size: int, layout: Layout) -> list[Tensor]:
    count = scatter(weight, tree, 0, size)
    if layout.tokens:
        tokens = torch.tensor(layout.tokens)
        place = torch.searchsorted(tokens, x[:, 0].long()).clamp(max=len(tokens) - 1)
        known = weight[:, 0] * (tokens[place] == x[:, 0])
        flags = scatter(known, tree * len(tokens) + place, 0, size * len(tokens)).view(size, -1)
    else:
        flags = scatter(x[:, layout.flags[:_MOST_FLAGS]] * weight.float(), tree, 0, size).float()
    columns = [count, flags, flags / count.clamp(min=1)]
    if not layout.amounts:
        return columns

    def average(rows: Tensor) -> Tensor:
        return scatter(rows * weight, tree, 0, size) / count.clamp(min=1)

    amounts = x[:, layout.amounts].double()
    mean = average(amounts)
    fading = amounts.lerp(mean[tree], 1 - weight)
    low, high = (scatter(fading, tree, 0, size, how) for how in ("min", "max"))
    mean = _rounded(mean, high.maximum(-low))
    total, variance = mean * count, average((amounts - mean[tree]).square()) * (low < high)
    return [*columns, low, high, mean, *(_rounded(each, each, 24) for each in (total, variance))]


def _rounded(values: Tensor, scale: Tensor, bits: int = 32) -> Tensor:
    """A sum's last digits depend on the order of its terms, and must not break a tie."""
    unit = (scale.frexp().exponent - bits).clamp(min=-1000).double().exp2()
    exact = values.detach()
    return (exact / unit).round() * unit + (values - exact)  # which keeps the gradient
