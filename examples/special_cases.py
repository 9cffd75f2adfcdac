"""Five classic networks, each as a neurotree.

Each recipe takes a torch or PyG module, and returns a function that computes the same result
with one sweep, on the same weights.
"""

import torch
from torch import nn
from torch_geometric.nn import GCNConv

from tann_pyg import NeuroNode
from tann_pyg.nn import AAN, Cell, DFCConv


def chain(length):
    """Node 0 is the leaf, and the last node the root."""
    return torch.stack([torch.arange(length - 1), torch.arange(1, length)])


def level_network(mlp, encoder):
    """A LAN with a level for each block of Linear, LayerNorm and LeakyReLU(0.02) in ``mlp``."""
    linears, norms = mlp[0::3], mlp[1::3]
    widths = [linear.out_features for linear in reversed(linears)]  # from the root down
    model = AAN({"input": encoder}, max(widths), cell="lan", widths=widths)
    for depth, (linear, norm) in enumerate(zip(reversed(linears), reversed(norms), strict=True)):
        level = model.convs[0].cell.at_depth(depth).rule
        # The leaf reads the input, and every other level the state below it.
        reads = level.from_input if linear is linears[0] else level.from_children
        with torch.no_grad():
            reads.weight[:, : linear.in_features] = linear.weight
            level.from_input.bias.copy_(linear.bias)
        level.norm.load_state_dict(norm.state_dict())

    def run(x):
        node = NeuroNode(x, domain="input")
        for _ in widths[1:]:
            node = NeuroNode(children=[node])
        return model(node.to_tree())[0, : widths[0]]

    return run


def mlp_as_neurotree(mlp):
    """A chain with the input at its leaf, and weights for each level."""
    width = max(linear.out_features for linear in mlp[0::3])
    return level_network(mlp, nn.ZeroPad1d((0, width - mlp[0].in_features)))


def cnn_as_neurotree(cnn, mlp):
    """The same chain, with the CNN as the encoder of the leaf's image."""
    return level_network(mlp, cnn)


def rnn_as_neurotree(rnn_cell):
    """A chain with an input at every node."""
    conv = DFCConv(rnn_cell.input_size, rnn_cell.hidden_size, Cell(update=rnn_cell))
    return lambda sequence: conv(sequence, chain(len(sequence)))


class Compose(Cell):
    """A parent's state is ``compose([left, right])``, and a leaf's is its input."""

    def __init__(self, compose, channels):
        super().__init__()
        self.compose = compose
        self.message_channels = 2 * channels

    def message(self, state, projected, links):
        is_right = links.position[:, None]
        return torch.cat([state * (1 - is_right), state * is_right], dim=1)

    def update(self, projected, summary):
        return self.compose(summary)

    def leaf(self, projected):
        return projected


def recursive_as_neurotree(compose, channels):
    """A binary tree with inputs at its leaves."""
    return DFCConv(channels, channels, Compose(compose, channels))


class Collect(Cell):
    """Leaves hold their input, and an empty parent the summary of its children."""

    def update(self, projected, summary):
        return projected + summary


def gcn_as_neurotree(gcn, readout="max"):
    """The vertices are the children of an empty root, and the graph is its A_c."""
    conv = DFCConv(gcn.in_channels, gcn.out_channels, Collect(gcn), aggr=readout)

    def run(x, edge_index):
        vertices = torch.arange(len(x))
        star = torch.stack([vertices, torch.full_like(vertices, len(x))])
        return conv(torch.cat([x, x.new_zeros(1, x.size(1))]), star, sibling_index=edge_index)[-1]

    return run


if __name__ == "__main__":
    x, triangle = torch.randn(3, 4), torch.tensor([[0, 1, 2], [1, 2, 0]])
    gcn = GCNConv(4, 4)
    print("GCNConv, then max:", gcn(x, triangle).amax(dim=0).detach())
    print("as a neurotree:   ", gcn_as_neurotree(gcn)(x, triangle).detach())
