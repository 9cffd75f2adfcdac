"""Logic gates, as in sections 4 and 5 of "Trie-Augmented Neural Networks".

Run it as `python -m examples.papers.gates`. Each cell is the mean loss after ten epochs, of one
sample a step. Two inputs allow two splits, so from depth 2 on each sample has a leaf of its own.
"""

import argparse
import statistics

import torch
import torch.nn.functional as F

from examples.benchmarks.timing import print_header, print_row
from examples.papers.experts import EXPERTS
from tann_pyg.nn import TANN
from tann_pyg.transforms import TrieRouter

X = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {"XOR": [0.0, 1, 1, 0], "AND": [0.0, 0, 0, 1], "OR": [0.0, 1, 1, 1]}
SMALL_NETWORKS = {"feed-forward, dropout": 4, "convolutional": 1, "recurrent": 2, "complex": 2}


def final_loss(gate, expert, width, depth, rate, seed):
    torch.manual_seed(seed)
    router = TrieRouter(depth, split="threshold").fit(X)
    model = TANN(router.trie, lambda: EXPERTS[expert](2, width, 1))
    y, leaf = torch.tensor(GATES[gate])[:, None], router(X)
    # The complex network's output is a magnitude, not a logit.
    is_complex = expert == "complex"
    loss = F.mse_loss if is_complex else F.binary_cross_entropy_with_logits
    optimizer = (torch.optim.Adam if is_complex else torch.optim.SGD)(model.parameters(), rate)
    for _ in range(10):
        for sample in torch.arange(4).split(1):
            optimizer.zero_grad()
            loss(model(X[sample], leaf[sample]), y[sample]).backward()
            optimizer.step()
    return loss(model.eval()(X, leaf), y).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)

    def mean_loss(*setting):
        return f"{statistics.mean(final_loss(*setting, seed) for seed in seeds):.3f}"

    print_header("gate", "learning rate", *(f"depth {depth}" for depth in range(4)))
    for gate in GATES:
        for rate in (0.02, 0.2):
            print_row(gate, rate, *(mean_loss(gate, "feed-forward", 20, d, rate) for d in range(4)))
    print_header("XOR", "alone", "in a trie of depth 3")
    for expert, width in SMALL_NETWORKS.items():
        print_row(expert, *(mean_loss("XOR", expert, width, depth, 0.2) for depth in (0, 3)))


if __name__ == "__main__":
    main()
