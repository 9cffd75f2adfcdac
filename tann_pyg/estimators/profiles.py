"""A tree's payloads in a few numbers, with no regard to its edges."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from tann_pyg.data import NeuroTree
from tann_pyg.estimators.layouts import Layout, rows_of

_MOST_FLAGS = 2048


def take_profiles(batch: NeuroTree, layouts: Mapping[str, Layout]) -> Tensor:
    """``[B, C]``: each domain's size, each column's sum and mean, and each amount's spread."""
    size, columns = batch.num_graphs, []
    for domain, layout in layouts.items():
        x, _, tree = rows_of(batch, domain, layout)
        count = tree.bincount(minlength=size)[:, None].double()
        amounts = x[:, layout.amounts].double()
        if layout.tokens:
            tokens = torch.tensor(layout.tokens)
            place = torch.searchsorted(tokens, x[:, 0].long()).clamp(max=len(tokens) - 1)
            pairs = (tree * len(tokens) + place)[tokens[place] == x[:, 0]]
            flags = pairs.bincount(minlength=size * len(tokens)).view(size, -1)
        else:
            flags = scatter(x[:, layout.flags[:_MOST_FLAGS]].float(), tree, 0, size)
        low, high = (scatter(amounts, tree, 0, size, how) for how in ("min", "max"))
        mean = _rounded(scatter(amounts, tree, 0, size, "mean"), high.maximum(-low))
        variance = scatter((amounts - mean[tree]).square(), tree, 0, size, "mean") * (low < high)
        columns += [count, flags, flags / count.clamp(min=1), low, high]
        columns += [
            mean,
            _rounded(mean * count, mean * count, 24),
            _rounded(variance, variance, 24),
        ]
    return torch.cat([torch.zeros(size, 0, dtype=torch.double), *columns], dim=1)


def _rounded(values: Tensor, scale: Tensor, bits: int = 32) -> Tensor:
    """A sum's last digits depend on the order of its terms, and must not break a tie."""
    unit = (scale.frexp().exponent - bits).clamp(min=-1000).double().exp2()
    return (values / unit).round() * unit
