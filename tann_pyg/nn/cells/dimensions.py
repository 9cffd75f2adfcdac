"""What a layer tells its cell."""

from typing import NamedTuple


class Dimensions(NamedTuple):
    """The layer's widths, and its direction."""

    in_channels: int
    out_channels: int
    edge_dim: int | None = None
    sibling_dim: int | None = None
    downward: bool = False
