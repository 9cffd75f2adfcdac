"""The RNN, GRU, Tree-LSTM and DAGNN updates, from a node's input ``x`` and children ``m``."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import Linear
from torch_geometric.utils import softmax

from tann_pyg.nn.cells.mixes import SLOPE
from tann_pyg.nn.links import Links

Projection = Tensor | tuple[Tensor, ...]


class Update(nn.Module):
    """The steps that a ``Cell`` leaves to its update. As they stand, they pass their input on."""

    parts = 1
    """A state's width, in multiples of ``out_channels``."""
    aggr = "sum"
    aggr_down = "mean"
    skips_leaves = False
    """Whether ``forward`` takes ``None`` for a summary of zeros."""

    def project(self, x: Tensor) -> Projection:
        return x

    def message(self, state: Tensor, projected: Any, links: Links) -> Tensor:
        return state


class ModuleUpdate(Update):
    """The user's own ``module(x, m)``."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, projected: Tensor, summary: Tensor) -> Tensor:
        return self.module(projected, summary)


class RecurrentUpdate(Update):
    r"""The update of RAN and LAN: :math:`h = \mathrm{LeakyReLU}(\mathrm{LN}(W x + U m + b))`."""

    aggr = "max"
    skips_leaves = True

    def __init__(self, in_channels: int, channels: int, width: int | None = None) -> None:
        super().__init__()
        width = width or channels
        self.padding = channels - width
        self.from_input = Linear(in_channels, width)
        self.from_children = Linear(channels, width, bias=False)
        self.norm = nn.LayerNorm(width)

    def project(self, x: Tensor) -> Tensor:
        return self.from_input(x)

    def forward(self, projected: Tensor, summary: Tensor | None) -> Tensor:
        total = projected if summary is None else projected + self.from_children(summary)
        h = F.leaky_relu(self.norm(total), SLOPE)
        return F.pad(h, (0, self.padding)) if self.padding else h


class MLPUpdate(RecurrentUpdate):
    r"""Two layers, as in GIN: the recurrent update, then :math:`\mathrm{LeakyReLU}(V h + c)`."""

    aggr = "sum"

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__(in_channels, channels)
        self.second = Linear(channels, channels)

    def forward(self, projected: Tensor, summary: Tensor | None) -> Tensor:
        return F.leaky_relu(self.second(super().forward(projected, summary)), SLOPE)


class GatedUpdate(Update):
    r"""The update of GAU, a GRU whose hidden state is the summary.

    .. math::
        r = \sigma(W_r x + U_r m), \quad z = \sigma(W_z x + U_z m), \quad
        n = \tanh(\mathrm{LN}(W_n x + r \odot U_n m)), \quad h = n + z \odot (m - n)
    """

    aggr = "max"
    skips_leaves = True

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.from_input = Linear(in_channels, 3 * channels)
        self.from_children = Linear(channels, 3 * channels, bias=False)
        self.norm = nn.LayerNorm(channels)

    def project(self, x: Tensor) -> Tensor:
        return self.from_input(x)

    def forward(self, projected: Tensor, summary: Tensor | None) -> Tensor:
        r, z, n = projected.chunk(3, dim=1)
        if summary is None:
            return self.norm(n).tanh() * (-z).sigmoid()
        r_m, z_m, n_m = self.from_children(summary).chunk(3, dim=1)
        n = self.norm(torch.addcmul(n, (r + r_m).sigmoid_(), n_m)).tanh()
        return torch.addcmul(n, (z + z_m).sigmoid_(), summary - n)


class AttentiveUpdate(GatedUpdate):
    r"""DAGNN (Thost and Chen 2021): GRU on :math:`m = \sum_j \mathrm{softmax}(a^\top h_j) h_j`.

    The paper's term for the parent is the same for all children, and cancels in the softmax.
    """

    aggr = aggr_down = "sum"

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__(in_channels, channels)
        self.key = Linear(channels, 1, bias=False)

    def message(self, state: Tensor, projected: Tensor, links: Links) -> Tensor:
        return state * softmax(self.key(state), links.target, num_nodes=links.size)


class TreeLSTMUpdate(Update):
    r"""The Child-Sum Tree-LSTM (Tai et al. 2015), with the state :math:`[h, c]`.

    .. math::
        i, o, u = W x + U \sum_j h_j, \quad f_j = W_f x + U_f h_j, \quad
        c = \sigma(i) \odot \tanh(u) + \sum_j \sigma(f_j) \odot c_j, \quad
        h = \sigma(o) \odot \tanh(c)
    """

    parts = 2
    skips_leaves = True

    def __init__(self, in_channels: int, channels: int, arity: int = 1) -> None:
        super().__init__()
        self.from_input = Linear(in_channels, 3 * channels)
        self.from_children = Linear(arity * channels, 3 * channels, bias=False)
        self.forget_from_input = Linear(in_channels, channels)
        self.forget_from_child = Linear(arity * channels, arity * channels, bias=False)

    def project(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.from_input(x), self.forget_from_input(x)

    def message(self, state: Tensor, projected: tuple[Tensor, Tensor], links: Links) -> Tensor:
        h, c = state.chunk(2, dim=1)
        forget = links.lift(projected[1]) + self.forget_from_child(h)
        return torch.cat([h, forget.sigmoid() * c], dim=1)

    def forward(self, projected: tuple[Tensor, Tensor], summary: Tensor | None) -> Tensor:
        gates, kept = projected[0], None
        if summary is not None:
            h, kept = self.recall(projected, summary)
            gates = gates + self.from_children(h)
        i, o, u = gates.chunk(3, dim=1)
        i, u = i.sigmoid(), u.tanh()
        c = i * u if kept is None else torch.addcmul(kept, i, u)
        return torch.cat([o.sigmoid() * c.tanh(), c], dim=1)

    def recall(self, projected: tuple[Tensor, Tensor], summary: Tensor) -> tuple[Tensor, ...]:
        """The children's ``h``, and what the forget gates keep of their ``c``."""
        return summary.chunk(2, dim=1)


UPDATES: dict[str, Callable[[int, int], Update]] = {
    "rnn": RecurrentUpdate,
    "gru": GatedUpdate,
    "mlp": MLPUpdate,
    "treelstm": TreeLSTMUpdate,
    "dagnn": AttentiveUpdate,
}


def make_update(update: str | nn.Module, in_channels: int, channels: int) -> Update:
    """The update of that name, or one around the user's module."""
    if isinstance(update, nn.Module):
        return update if isinstance(update, Update) else ModuleUpdate(update)
    if update not in UPDATES:
        raise ValueError(
            f"Unknown update {update!r}. Choose one of {', '.join(UPDATES)}, or pass a module."
        )
    return UPDATES[update](in_channels, channels)
