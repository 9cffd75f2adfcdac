"""The kinds of expert in "Trie-Augmented Neural Networks". Each maps [B, F] to [B, C]."""

from functools import partial

import torch
from torch import nn


def feed_forward(in_channels, hidden_channels, out_channels, dropout=0.0):
    return nn.Sequential(
        nn.Linear(in_channels, hidden_channels),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(hidden_channels, out_channels),
    )


def convolutional(in_channels, hidden_channels, out_channels):
    return nn.Sequential(
        nn.Unflatten(1, (1, in_channels)),
        nn.Conv1d(1, hidden_channels, kernel_size=2),
        nn.Sigmoid(),
        nn.Flatten(),
        nn.Linear(hidden_channels * (in_channels - 1), out_channels),
    )


class Recurrent(nn.Module):
    """Reads a sample as a sequence of one step."""

    def __init__(self, in_channels, hidden_channels, out_channels, dropout=0.0):
        super().__init__()
        self.rnn = nn.RNN(in_channels, hidden_channels, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden_channels, out_channels))

    def forward(self, x):
        return self.head(self.rnn(x[:, None])[1][0])


class ComplexValued(nn.Module):
    """Two complex layers, with ReLU on both parts between them. The output is a magnitude."""

    def __init__(self, in_channels, hidden_channels, out_channels):
        super().__init__()
        self.first = nn.Linear(in_channels, hidden_channels, dtype=torch.cfloat)
        self.second = nn.Linear(hidden_channels, out_channels, dtype=torch.cfloat)

    def forward(self, x):
        h = self.first(x.cfloat())
        return self.second(torch.complex(h.real.relu(), h.imag.relu())).abs()


EXPERTS = {
    "feed-forward": feed_forward,
    "feed-forward, dropout": partial(feed_forward, dropout=0.5),
    "recurrent": Recurrent,
    "recurrent, dropout": partial(Recurrent, dropout=0.5),
    "convolutional": convolutional,
    "complex": ComplexValued,
}
