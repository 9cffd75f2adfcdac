"""Level association networks, which have weights for each depth."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from tann_pyg.nn.cells.cell import Cell, Dimensions
from tann_pyg.nn.cells.updates import RecurrentUpdate

_MAX_DEPTH = 8


class LevelCell(Cell):
    """LAN and LAAN: the recurrent update, with weights for each depth below the root.

    Args:
        mix: As for ``Cell``; all depths share it.
        max_depth: The last depth with weights of its own; deeper nodes share those. 8 by default.
        widths: A width for each depth from the root's on, in place of ``max_depth``. The
            largest is ``out_channels``, and narrower states are padded with zeros.
    """

    aggr = "max"
    by_depth = True

    def __init__(
        self, mix: str, max_depth: int | None = None, widths: Sequence[int] | None = None
    ) -> None:
        super().__init__(mix)
        if max_depth is not None and (max_depth < 0 or widths is not None):
            raise ValueError(f"Pass either widths or a max_depth of at least 0, not {max_depth}.")
        self.max_depth = _MAX_DEPTH if max_depth is None else max_depth
        self.widths = None if widths is None else list(widths)
        self.levels = nn.ModuleList()

    def build(self, dimensions: Dimensions, aggr: Any, aggr_kwargs: dict[str, Any] | None) -> None:
        super().build(dimensions, aggr, aggr_kwargs)
        in_channels, channels = dimensions[:2]
        widths = [channels] * (self.max_depth + 1) if self.widths is None else self.widths
        if not widths or min(widths) < 1 or max(widths) != channels:
            raise ValueError(
                f"widths must be positive, and the largest must be out_channels={channels}, "
                f"but they are {widths}."
            )
        self.depths = len(widths)
        for width in widths[len(self.levels) :]:
            level = Cell(update=RecurrentUpdate(in_channels, channels, width))
            level.build(Dimensions(in_channels, channels), None, None)
            self.levels.append(level)

    def initialize(self, x: Tensor) -> None:
        for depth in range(len(self.levels)):
            self.at_depth(depth).project(x[:0])

    def at_depth(self, depth: int) -> Cell:
        level = self.levels[min(depth, len(self.levels) - 1)]
        assert isinstance(level, Cell)
        return level
