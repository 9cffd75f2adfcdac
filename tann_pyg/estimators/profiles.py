"""A tree's payloads in a few numbers, with no regard to its edges."""

from collections.abc import Mapping

import numpy as np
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
        mean = scatter(amounts, tree, 0, size, "mean")
        variance = scatter((amounts - mean[tree]).square(), tree, 0, size, "mean")
        extremes = [scatter(amounts, tree, 0, size, how) for how in ("min", "max")]
        columns += [count, flags, flags / count.clamp(min=1), mean * count, mean, variance]
        columns += extremes
    profiles = torch.cat([torch.zeros(size, 0, dtype=torch.double), *columns], dim=1)
    # A sum's last digits depend on the order of its terms, and must not break a tie.
    fraction, exponent = np.frexp(profiles.numpy())
    return torch.from_numpy(np.ldexp((fraction * 2**32).round() / 2**32, exponent))
