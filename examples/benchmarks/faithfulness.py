"""Whether deleting what `explain` ranks first hurts a prediction more than deleting at random.

A classifier is trained on four fifths of the data. Each test sample then loses a tenth of its
nodes, lines or vertices, and the table gives the mean probability that is left for the label that
was predicted. The data are the demo's functions from the standard library, and each FOLDER: a TU
data set (Morris et al. 2020; graphlearning.io) as PyG's TUDataset keeps it, such as tu/NCI1.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from timing import print_header, print_row
from torch_geometric.datasets import TUDataset

from tann_pyg import NeuroTreeClassifier, from_python
from tann_pyg.cli.commands.demo_data import stdlib_functions

SHARE = 0.1
ORDERS = {
    "the top": lambda scores, rng: np.argsort(-scores),
    "random ones": lambda scores, rng: rng.permutation(len(scores)),
    "the bottom": lambda scores, rng: np.argsort(scores),
}


def nodes(tree, explanation):
    """The scores of what can be deleted, and a function that keeps some of it."""
    return explanation.scores, lambda kept: tree.subgraph({"node": kept})


def lines(tree, explanation):
    scores, line = explanation.by_line(), tree["node"].line

    def keep(kept):
        is_kept = torch.isin(line, torch.tensor(list(scores))[kept]) | (line == 0)
        return tree.subgraph({"node": is_kept})

    return np.array(list(scores.values())), keep


def vertices(graph, explanation):
    return np.array(list(explanation.by_vertex().values())), graph.subgraph


def measure(name, samples, labels, kinds, args):
    rng = np.random.default_rng(args.seed)
    chosen = rng.permutation(len(samples))[: args.samples]
    train, test, y_train, y_test = train_test_split(
        [samples[n] for n in chosen], np.array(labels)[chosen], test_size=0.2, shuffle=False
    )
    model = NeuroTreeClassifier(epochs=args.epochs, random_state=args.seed, verbose=False)
    explanations = model.fit(train, y_train).explain(test)
    before = model.predict_proba(test)
    predicted = np.arange(len(test)), before.argmax(axis=1)
    for kind in kinds:
        left = []
        for order in ORDERS.values():
            damaged = []
            for scores, keep in map(kind, test, explanations):
                count = min(math.ceil(SHARE * len(scores)), len(scores) - 1)
                damaged.append(keep(torch.tensor(order(scores, rng)[count:]).sort().values))
            left.append(model.predict_proba(damaged)[predicted].mean())
        figures = model.score(test, y_test), before[predicted].mean(), *left
        print_row(f"{name}, {kind.__name__}", *(f"{figure:.1%}" for figure in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", nargs="*", type=Path)
    parser.add_argument("--samples", type=int, default=1500, help="the most from each data set")
    parser.add_argument("--epochs", type=int, default=14)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print_header("data", "accuracy", "whole", *(f"without {order}" for order in ORDERS))
    sources, labels = stdlib_functions()
    measure("standard library", list(map(from_python, sources)), labels, (nodes, lines), args)
    for folder in args.folders:
        graphs = list(TUDataset(folder.parent, folder.name, use_node_attr=True))
        measure(folder.name, graphs, [int(graph.y) for graph in graphs], (vertices,), args)


if __name__ == "__main__":
    main()
