"""A plain PyG training loop, in which one line swaps GCNConv for DFCConv.

The task: is the token at the far end of a tree's longest path a 0 or a 1? A GCN layer sees one
edge, so it can only guess. One sweep sees the whole tree.
"""

import argparse
import random

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv

from tann_pyg.nn import DFCConv


def random_tree(rng):
    """A path of 4 to 8 nodes below the root, node 0, with leaves hung on its upper nodes."""
    length, extra = rng.randint(4, 8), rng.randint(0, 4)
    parents = [*range(length - 1), *(rng.randrange(length - 2) for _ in range(extra))]
    tokens = torch.tensor([rng.randrange(2) for _ in range(length + extra)])
    edge_index = torch.tensor([range(1, length + extra), parents])  # child -> parent
    return Data(x=F.one_hot(tokens, 2).float(), edge_index=edge_index, y=tokens[length - 1])


class Net(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.conv = layer(2, 32)  # GCNConv or DFCConv
        self.head = torch.nn.Linear(32, 2)

    def forward(self, batch):
        h = self.conv(batch.x, batch.edge_index).relu()
        return self.head(h[batch.ptr[:-1]])


def accuracy_of(layer, epochs):
    torch.manual_seed(0)
    rng = random.Random(0)
    trees = [random_tree(rng) for _ in range(1200)]
    model = Net(layer)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(epochs):
        for batch in DataLoader(trees[:1000], batch_size=32, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model(batch), batch.y).backward()
            optimizer.step()
    test = next(iter(DataLoader(trees[1000:], batch_size=200)))
    return (model(test).argmax(dim=1) == test.y).float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    args = parser.parse_args()
    for layer in (GCNConv, DFCConv):
        print(f"{layer.__name__}: {accuracy_of(layer, args.epochs):.1%} of unseen trees")
