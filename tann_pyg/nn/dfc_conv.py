"""Depth-first convolution: from the leaves to the root."""

from tann_pyg.nn.sweep import Sweep


class DFCConv(Sweep):
    r"""The depth-first convolution of "Artificial Association Networks" (arXiv 2111.00424).

    Every node is computed once, after all its children:

    .. math::
        h_i = \mathrm{update}\big(x_i, \mathrm{aggr}(\mathrm{mix}(H_{C(i)}, A_c))\big)

    A leaf's summary of its children is zero. The arguments are those of ``Sweep``.

    Example:
        >>> conv = DFCConv(16, 32, cell="treelstm")
        >>> conv(torch.randn(3, 16), torch.tensor([[0, 1], [2, 2]])).shape
        torch.Size([3, 32])
    """
