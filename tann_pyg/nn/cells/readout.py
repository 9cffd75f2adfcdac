"""The aggregation of the messages into a node. ``nn/pooling.py`` reads out whole trees."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import aggr as pyg
from torch_geometric.nn.resolver import aggregation_resolver

from tann_pyg.nn.links import Links
from tann_pyg.nn.ops import Runs

POSITIONS = 16  # with gains of their own; later positions take them in turn

# PyG's aggregations that are known to give a set the same result in any batch.
_INDEPENDENT = (
    pyg.AttentionalAggregation,
    pyg.DeepSetsAggregation,
    pyg.MulAggregation,
    pyg.PowerMeanAggregation,
    pyg.SoftmaxAggregation,
    pyg.StdAggregation,
    pyg.VarAggregation,
    pyg.VariancePreservingAggregation,
)
_PLAIN = {
    pyg.SumAggregation: "sum",
    pyg.MeanAggregation: "mean",
    pyg.MaxAggregation: "max",
    pyg.MinAggregation: "min",
}


class PositionGain(nn.Module):
    """Scales each channel by a learned gain for the child's position.

    Gains lie between 0 and 1, so that no state can blow up along a deep path.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.empty(POSITIONS, channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.logit, mean=1.0)

    def forward(self, rows: Tensor, position: Tensor) -> Tensor:
        return rows * self.logit.sigmoid().index_select(0, position % POSITIONS)


class PlainReadout(nn.Module):
    """Sum, mean, max or min. Ties share the gradient equally."""

    def __init__(self, how: str) -> None:
        super().__init__()
        self.how = how

    def forward(self, message: Tensor, links: Links) -> Tensor:
        return links.runs.reduce(message, self.how)


class PositionReadout(nn.Module):
    """A sum or mean weighted by position, which sees the children's order."""

    def __init__(self, channels: int, how: str) -> None:
        super().__init__()
        self.how = how
        self.gain = PositionGain(channels)

    def forward(self, message: Tensor, links: Links) -> Tensor:
        return links.runs.reduce(self.gain(message, links.position), self.how)


class PyGReadout(nn.Module):
    """A PyG aggregation, projected back to the message's width if it gives another."""

    def __init__(self, aggregation: pyg.Aggregation, channels: int) -> None:
        super().__init__()
        if any(isinstance(part, pyg.EquilibriumAggregation) for part in aggregation.modules()):
            raise ValueError(
                "EquilibriumAggregation solves one problem for a whole batch, so a tree's result "
                "would depend on the other trees. Choose another aggr."
            )
        for part in list(aggregation.modules()):
            if isinstance(part, pyg.MultiAggregation):
                part.fused_aggr = None  # it would compute max and min by itself
            for name, child in part.named_children():
                if type(child) in (pyg.MaxAggregation, pyg.MinAggregation):
                    part.add_module(name, _Extreme(_PLAIN[type(child)]))
        self.aggregation = aggregation
        self.may_pad = type(aggregation) not in _INDEPENDENT
        self.back = _projection(self._width(channels), channels)

    def _width(self, channels: int) -> int:
        like = next(self.aggregation.parameters(), torch.empty(0))
        probe = torch.ones(1, channels, dtype=like.dtype, device=like.device)
        was_training = self.aggregation.training
        try:
            with torch.no_grad():
                index = probe.new_zeros(1, dtype=torch.long)
                return self.aggregation.eval()(probe, index, dim_size=1, dim=-2).size(1)
        except (RuntimeError, ValueError) as error:
            raise ValueError(
                f"{self.aggregation} cannot aggregate messages of {channels} channels: {error}"
            ) from error
        finally:
            self.aggregation.train(was_training)

    def forward(self, message: Tensor, links: Links) -> Tensor:
        if not self.may_pad:
            return self.back(self.aggregation(message, links.target, dim_size=links.size, dim=-2))
        # LSTMAggregation and its like pad to the largest set, so each size is run by itself.
        degree = links.target.bincount()
        degrees, counts = (part.tolist() for part in degree.unique(return_counts=True))
        by_degree = message.index_select(0, degree[links.target].argsort(stable=True))
        parts = by_degree.split([each * count for each, count in zip(degrees, counts, strict=True)])
        summaries = []
        for part, each, count in zip(parts, degrees, counts, strict=True):
            index = torch.arange(each * count, device=message.device) // each
            summaries.append(self.aggregation(part, index, dim_size=count, dim=-2))
        place = degree.argsort(stable=True).argsort()
        return self.back(torch.cat(summaries).index_select(0, place))


class SeveralReadouts(nn.Module):
    """Several readouts, concatenated and projected back to the message's width."""

    def __init__(self, readouts: list[nn.Module], channels: int) -> None:
        super().__init__()
        self.readouts = nn.ModuleList(readouts)
        self.back = _projection(len(readouts) * channels, channels)

    def forward(self, message: Tensor, links: Links) -> Tensor:
        return self.back(torch.cat([readout(message, links) for readout in self.readouts], dim=1))


class _Extreme(pyg.Aggregation):
    """Stands in for a max or min inside a PyG aggregation, to get the gradient at 0 right."""

    def __init__(self, how: str) -> None:
        super().__init__()
        self.how = how

    def forward(self, x: Tensor, index: Tensor, ptr: None, dim_size: int, dim: int) -> Tensor:
        return Runs.of(index, dim_size).reduce(x, self.how)


def make_readout(aggr: Any, channels: int, options: dict[str, Any] | None = None) -> nn.Module:
    """The module that applies ``aggr`` to messages of that width, and keeps the width."""
    if isinstance(aggr, list | tuple) and not options:
        return SeveralReadouts([make_readout(each, channels) for each in aggr], channels)
    if aggr in ("position", "position_mean"):
        return PositionReadout(channels, "sum" if aggr == "position" else "mean")
    try:
        aggregation = aggregation_resolver(aggr, **(options or {}))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot make aggr={aggr!r} ({str(error).partition(' among')[0]}). Choose 'position', "
            "'position_mean', 'sum', 'mean', 'max' or another PyG aggregation, with its arguments "
            "in aggr_kwargs."
        ) from error
    if type(aggregation) in _PLAIN:
        return PlainReadout(_PLAIN[type(aggregation)])
    return PyGReadout(aggregation, channels)


def _projection(width: int, channels: int) -> nn.Module:
    return nn.Identity() if width == channels else nn.Linear(width, channels, bias=False)
