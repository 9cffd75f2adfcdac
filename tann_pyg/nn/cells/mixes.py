"""Message passing among the children of one parent, along their sibling graph."""

import inspect

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import Linear, MessagePassing
from torch_geometric.nn.inits import glorot, reset

SLOPE = 0.02  # of every LeakyReLU in the authors' model


class Mix(nn.Module):
    """Maps ``[E, H]`` states to ``[E, H]``, given ``[2, S]`` sibling edges and their attributes."""

    idle_without_siblings = False


class GCNMix(Mix):
    r""":math:`D^{-1/2} (A + I) D^{-1/2} H`, where :math:`D` is the in-degree of :math:`|A| + I`."""

    idle_without_siblings = True

    def forward(self, h: Tensor, index: Tensor | None, attr: Tensor | None) -> Tensor:
        if index is None:
            return h
        source, target = index
        weight = _weights(h, index, attr)
        degree = h.new_ones(h.size(0), weight.size(1)).index_add(0, target, weight.abs())
        scale = degree.rsqrt()
        weight = weight * scale.index_select(0, source) * scale.index_select(0, target)
        return _combine(h, index, degree.reciprocal(), weight)


class GATMix(Mix):
    r"""Attention over :math:`A + I` with one head and no projection.

    :math:`\alpha_{ij} \propto A_{ji} \exp(\mathrm{LeakyReLU}(a^\top [h_i, h_j]))`
    """

    idle_without_siblings = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = nn.Parameter(torch.empty(2, channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        glorot(self.attention)

    def forward(self, h: Tensor, index: Tensor | None, attr: Tensor | None) -> Tensor:
        if index is None:
            return h
        source, target = index
        as_target, as_source = F.linear(h, self.attention).to(h.dtype).chunk(2, dim=1)
        own = F.leaky_relu(as_target + as_source, SLOPE)
        score = as_target.index_select(0, target) + as_source.index_select(0, source)
        score = F.leaky_relu(score, SLOPE)
        peak = own.detach().scatter_reduce(0, target[:, None], score.detach(), "amax")
        own = (own - peak).exp()
        weight = _weights(h, index, attr) * (score - peak.index_select(0, target)).exp()
        total = own.repeat(1, weight.size(1)).index_add(0, target, weight.abs())
        total = total.clamp(min=torch.finfo(total.dtype).tiny)
        return _combine(h, index, own / total, weight / total.index_select(0, target))


class EdgeFeatureMix(Mix):
    """Gong and Cheng's EGNN (2019): one mix per channel of E_c, concatenated and projected."""

    def __init__(self, each: Mix, channels: int, sibling_dim: int) -> None:
        super().__init__()
        self.each = each
        self.sibling_dim = sibling_dim
        self.merge = Linear(sibling_dim * channels, channels)
        self.norm = nn.LayerNorm(channels)

    def forward(self, h: Tensor, index: Tensor | None, attr: Tensor | None) -> Tensor:
        mixed = self.each(h, index, attr)
        if attr is None:
            mixed = mixed.repeat(1, self.sibling_dim)
        return F.leaky_relu(self.norm(self.merge(mixed)), SLOPE)


class ConvMix(Mix):
    """Any PyG convolution, with the children as its nodes and A_c as its graph."""

    def __init__(self, conv: nn.Module, sibling_dim: int | None) -> None:
        super().__init__()
        self.conv = conv
        self.sibling_dim = sibling_dim
        for module in conv.modules():
            if getattr(module, "cached", False):
                raise ValueError(
                    "A cell's convolution sees a new graph in each step: cached=False."
                )
            if isinstance(module, MessagePassing):
                module.explain = False  # an explainer's mask is for the child edges
        takes = inspect.signature(conv.forward).parameters
        self.argument = "edge_weight" if sibling_dim is None else "edge_attr"
        self.takes_attr = self.argument in takes
        if sibling_dim is not None and not self.takes_attr:
            raise ValueError(f"{type(conv).__name__} takes no edge_attr, so it cannot use E_c.")

    def reset_parameters(self) -> None:
        reset(self.conv)

    def forward(self, h: Tensor, index: Tensor | None, attr: Tensor | None) -> Tensor:
        if attr is not None and not self.takes_attr:
            raise ValueError(
                f"{type(self.conv).__name__} takes no edge_weight, so it cannot use the weights "
                "of A_c. If it takes edge_attr, pass sibling_dim=1."
            )
        index = h.new_empty(2, 0, dtype=torch.long) if index is None else index
        if self.sibling_dim is not None:
            features = _weights(h, index, attr).expand(-1, self.sibling_dim)
            mixed = self.conv(h, index, edge_attr=features)
        elif attr is not None:
            mixed = self.conv(h, index, edge_weight=attr.to(h.dtype).view(-1))
        else:
            mixed = self.conv(h, index)
        if mixed.shape != h.shape:
            raise ValueError(
                f"A cell's convolution must keep the layer's {h.size(1)} out_channels, but "
                f"{self.conv} returns {mixed.size(1)}."
            )
        return mixed


def make_mix(mix: str | nn.Module, channels: int, sibling_dim: int | None) -> Mix:
    """The mix of that name, or one around a PyG convolution."""
    if sibling_dim is not None and sibling_dim < 1:
        raise ValueError(f"sibling_dim must be at least 1, not {sibling_dim}.")
    if isinstance(mix, nn.Module):
        return ConvMix(mix, sibling_dim)
    if mix not in ("gcn", "gat", "egnn_c", "egnn_a"):
        raise ValueError(
            f"Unknown mix {mix!r}. Choose gcn, gat, egnn_c or egnn_a, or pass a PyG convolution."
        )
    each = GATMix(channels) if mix in ("gat", "egnn_a") else GCNMix()
    if mix.startswith("egnn"):
        return EdgeFeatureMix(each, channels, sibling_dim or 1)
    if sibling_dim not in (None, 1):
        raise ValueError(
            f"The {mix} mix cannot use E_c with sibling_dim={sibling_dim}. Choose the cell "
            "'egnn_c' or 'egnn_a', or a Cell around a convolution that takes edge_attr."
        )
    return each


def _weights(h: Tensor, index: Tensor, attr: Tensor | None) -> Tensor:
    """``[S, channels of E_c]``."""
    if attr is None:
        return h.new_ones(index.size(1), 1)
    return attr.to(h.dtype).reshape(index.size(1), -1)


def _combine(h: Tensor, index: Tensor, own: Tensor, weight: Tensor) -> Tensor:
    """For each channel of the weights, a weighted sum of oneself and one's siblings."""
    arriving = weighted(weight, h.index_select(0, index[0]))
    return weighted(own, h).index_add_(0, index[1], arriving)


def weighted(weight: Tensor, rows: Tensor) -> Tensor:
    """The rows times each channel of their weights, side by side."""
    return weight * rows if weight.size(1) == 1 else (weight[:, :, None] * rows[:, None]).flatten(1)
