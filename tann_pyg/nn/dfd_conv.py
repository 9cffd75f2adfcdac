"""Depth-first deconvolution: from the root to the leaves."""

from typing import Any

from torch import Tensor

from tann_pyg.nn.cells import Cell
from tann_pyg.nn.cells.readout import PositionGain
from tann_pyg.nn.links import Links
from tann_pyg.nn.sweep import Sweep


class DFDConv(Sweep):
    r"""The depth-first deconvolution of "Artificial Association Networks" (arXiv 2111.00424).

    Every node is computed once, after all its parents. A parent :math:`p` sends
    :math:`g_k \odot h_p` down its :math:`k`-th link, with a learned gain for each position, so
    that equal siblings can be told apart. A_c mixes what it sends, giving :math:`s_{p \to i}`:

    .. math::
        h_i = \mathrm{update}\big(x_i, \mathrm{mean}_p \, s_{p \to i}\big)

    It takes the same arguments and the same ``edge_index`` as ``DFCConv``.
    """

    downward = True

    def __init__(
        self, in_channels: int, out_channels: int, cell: str | Cell = "gau", **kwargs: Any
    ) -> None:
        super().__init__(in_channels, out_channels, cell, **kwargs)
        self.gain = PositionGain(self.cell.state_width)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.gain.reset_parameters()

    def send(self, state: Tensor, links: Links) -> Tensor:
        return super().send(self.gain(state, links.position), links)
