"""The interface of all cells, and its default steps."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.nn import Linear
from torch_geometric.nn.inits import reset

from tann_pyg.nn.cells.mixes import make_mix
from tann_pyg.nn.cells.readout import make_readout
from tann_pyg.nn.cells.updates import Projection, Update, make_update
from tann_pyg.nn.links import Edges, Links


class Dimensions(NamedTuple):
    """The layer's widths, and its direction."""

    in_channels: int
    out_channels: int
    edge_dim: int | None = None
    sibling_dim: int | None = None
    downward: bool = False


class Cell(nn.Module):
    """What a node computes from its input and its children's states. It knows nothing of levels.

    Compose one from a mix and an update, as in ``Cell(GATConv(64, 64), update="gru")``, or
    subclass it and override any of ``project``, ``mix``, ``message``, ``aggregate`` and ``update``.
    The steps see some of the nodes at a time, so they must treat each node by itself.

    Args:
        mix: How siblings see each other: ``"gcn"``, ``"gat"``, ``"egnn_c"``, ``"egnn_a"``, or a
            PyG convolution from ``out_channels`` to ``out_channels``, which runs on A_c.
        update: ``"gru"``, ``"rnn"``, ``"mlp"``, ``"treelstm"``, ``"dagnn"``, or a module that is
            called with the input and the summary. It is ``"gru"`` unless a subclass has its own.

    Attributes:
        state_channels: A state's width, if it is more than ``out_channels``. The layer returns a
            state's first ``out_channels``; the rest is memory.
        message_channels: A message's width, if it is not a state's.
        aggr: The aggregation to use where the layer is given none.
        row_wise: Set it in a subclass that draws no random numbers and keeps no statistics of a
            batch, other than through torch's modules. ``AAN`` then merges subtrees in training too.
    """

    state_channels: int | None = None
    message_channels: int | None = None
    aggr: Any = None
    by_depth = False
    depths = 1

    def __init__(self, mix: str | nn.Module = "gcn", update: str | nn.Module | None = None) -> None:
        super().__init__()
        self._recipe = (mix, update)
        self._built_for: tuple[Any, ...] | None = None

    def build(self, dimensions: Dimensions, aggr: Any, aggr_kwargs: dict[str, Any] | None) -> None:
        """Make the weights that depend on the layer's widths. The layer calls this."""
        if self._built_for is not None:
            if self._built_for != (dimensions, aggr, aggr_kwargs):
                raise ValueError(
                    "This Cell already belongs to a layer of another size, direction or "
                    "aggregation. Give each layer a Cell of its own."
                )
            return
        mix, update = self._recipe
        self._has_own_update = type(self).update is not Cell.update
        if update is None:
            update = Update() if self._has_own_update or self.by_depth else "gru"
        self.dimensions = dimensions
        self.mixer = make_mix(mix, dimensions.out_channels, dimensions.sibling_dim)
        self.rule = make_update(update, dimensions.in_channels, dimensions.out_channels)
        self.state_width = self.state_channels or self.rule.parts * dimensions.out_channels
        if not 0 < dimensions.out_channels <= self.state_width:
            raise ValueError(
                f"out_channels must be at least 1 and at most the cell's state_channels, "
                f"but they are {dimensions.out_channels} and {self.state_width}."
            )
        self.from_edge = None
        if dimensions.edge_dim is not None:
            self.from_edge = Linear(dimensions.edge_dim, 2 * dimensions.out_channels)
        default = self.rule.aggr_down if dimensions.downward else self.aggr or self.rule.aggr
        self.readout = make_readout(
            default if aggr is None else aggr,
            self.message_channels or self.state_width,
            aggr_kwargs,
        )
        self._built_for, self._recipe = (dimensions, aggr, aggr_kwargs), ("", None)

    def reset_parameters(self) -> None:
        """Reset every module in the cell. A subclass with bare parameters extends this."""
        for module in self.children():
            reset(module)

    def project(self, x: Tensor) -> Projection:
        """The work on the input alone, which is done for many levels at once.

        It returns a tensor, or a tuple of them, with a row for each row of ``x``.
        """
        return self.rule.project(x)

    def mix(self, state: Tensor, links: Links) -> Tensor:
        """Apply each edge's attributes, then A_c, to the ``[E, state]`` states on the edges."""
        if links.attr is None and links.sibling_index is None and self.mixer.idle_without_siblings:
            return state
        if links.attr is not None and self.from_edge is None:
            state = state * links.attr.to(state.dtype).view(-1, 1)
        width = self.dimensions.out_channels
        h, *memory = state.tensor_split([width], dim=1) if state.size(1) > width else [state]
        if links.attr is not None and self.from_edge is not None:
            features = links.attr.to(state.dtype).reshape(h.size(0), -1)
            gate, shift = self.from_edge(features).chunk(2, dim=1)
            h = h * gate.sigmoid() + shift
        h = self.mixer(h, links.sibling_index, links.sibling_attr)
        return torch.cat([h, *memory], dim=1) if memory else h

    def message(self, state: Tensor, projected: Any, links: Links) -> Tensor:
        """Each edge's message. Its parent's projection is ``links.lift(projected)``."""
        return self.rule.message(state, projected, links)

    def aggregate(self, message: Tensor, links: Links) -> Tensor:
        """Reduce ``[E, message]`` to a summary for each of the ``links.size`` nodes."""
        return self.readout(message, links)

    def update(self, projected: Any, summary: Tensor) -> Tensor:
        """The nodes' ``[n, state]`` states. A leaf's summary is zero."""
        return self.rule(projected, summary)

    def leaf(self, projected: Any) -> Tensor:
        """``update`` for nodes that receive nothing. Built-in updates skip the hidden product."""
        if self.rule.skips_leaves and not self._has_own_update:
            return self.rule(projected, None)
        like = projected if isinstance(projected, Tensor) else projected[0]
        width = self.message_channels or self.state_width
        return self.update(projected, like.new_zeros(like.size(0), width))

    def at_depth(self, depth: int) -> "Cell":
        """The cell that projects and updates the nodes of one depth."""
        return self

    def initialize(self, x: Tensor) -> None:
        """Shape the lazy weights that the first sweep, over ``x``, did not reach."""

    def check(self, edges: Edges) -> None:
        """Raise if the graph has structure that this cell cannot use."""
        if type(self).mix is not Cell.mix:
            return
        _, _, edge_dim, sibling_dim, _ = self.dimensions
        if edge_dim is not None and edges.attr is None and len(edges.position):
            raise ValueError(f"The layer was made with edge_dim={edge_dim}, but got no edge_attr.")
        if self.from_edge is not None and edges.attr is not None:
            if self.from_edge.in_channels == -1:  # lazy, and the graph may have no edges
                self.from_edge(self.from_edge.bias.new_empty(0, edges.attr.shape[1:].numel()))
            edge_dim = self.from_edge.in_channels
        _check_width("edge_attr", edges.attr, "edge_dim", edge_dim)
        _check_width("sibling_attr", edges.sibling_attr, "sibling_dim", sibling_dim)


def _check_width(name: str, value: Tensor | None, option: str, width: int | None) -> None:
    if value is None:
        return
    found = value.size(1) if value.dim() > 1 else 1
    if value.dim() > 2 or found != (width or 1):
        raise ValueError(
            f"{name} has shape {list(value.shape)}, but the layer was made with {option}={width}. "
            f"Pass {option}={found} for features, or one weight per edge."
        )
