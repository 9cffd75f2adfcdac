"""The DFC-DFD autoencoder on small syntax trees, beside a decoder that is given the shape alone.

Run it as `python -m examples.papers.autoencoder`. The trees are the standard library's statements
of 8 to 40 nodes, without names. Test trees come from other files, and none equals a training tree.
"""

import argparse
import ast
import sysconfig
from pathlib import Path

import numpy as np
import torch

from examples.benchmarks.timing import print_header, print_row
from examples.papers.loop import draws, train
from tann_pyg import NeuroTreeDataset, from_python
from tann_pyg.nn import Autoencoder


def statements(files, seen):
    """The trees whose shape and node types are not yet ``seen``."""
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.stmt) and node.end_lineno - node.lineno < 12:
                tree = from_python(node, names=False)
                key = (
                    *tree["type"].x.tolist(),
                    *tree["node", "child_of", "node"].edge_index[1].tolist(),
                )
                if 8 <= tree["node"].num_nodes <= 40 and key not in seen:
                    seen.add(key)
                    yield tree


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--files", type=int, help="read only so many")
    parser.add_argument("--validate", action="store_true", help="score other files than the tests")
    args = parser.parse_args()
    files, seen = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[: args.files], set()
    known = NeuroTreeDataset(statements([f for n, f in enumerate(files) if n % 8 > 1], seen))
    unseen = NeuroTreeDataset(statements(files[args.validate :: 8], seen)).batch()
    truth = np.array([unseen.string_table[label] for label in unseen["type"].x.tolist()])
    print_header(f"{len(known):,} trees, {unseen.num_graphs:,} unseen", "node types", "whole trees")
    for title, is_blind in (("autoencoder", False), ("the shape alone", True)):
        torch.manual_seed(0)
        model = Autoencoder.from_trees(known, 128, domains=["type"])

        def code(batch, model=model, is_blind=is_blind):
            return torch.zeros(batch.num_graphs, 128) if is_blind else model.encode(batch)

        def loss(rows, model=model, code=code):
            return model.loss(batch := known.batch(rows), code(batch))

        train(model, loss, draws(len(known), args.steps, 0, 64), rate=6e-3)
        wrong = np.array(model.rebuild(unseen, code(unseen))["type"]) != truth
        whole = np.bincount(unseen["node"].batch, wrong) == 0
        print_row(title, f"{1 - wrong.mean():.1%}", f"{whole.mean():.1%}")


if __name__ == "__main__":
    main()
