"""How much of a training step goes into batching and the sweep, beside the paper's encoders.

Run it as `python -m examples.benchmarks.step_shares FOLDER`. The second time is that of the same
step with encoders that do nothing and no optimizer, so it includes padding, the heads and the loss.
"""

import argparse
from functools import partial
from itertools import cycle

import torch
from torch import nn

from examples.benchmarks.timing import print_header, print_row, race
from examples.papers.senses import CLASSES, WIDTH, read, tree
from tann_pyg import NeuroTreeDataset
from tann_pyg.nn import MultiTask


class Idle(nn.Module):
    row_wise = True

    def forward(self, x):
        return torch.zeros(len(x), WIDTH)


def step(model, trees, batches, optimizer=None):
    model.zero_grad()
    model.loss(trees.batch(next(batches))).backward()
    if optimizer:
        optimizer.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", help="see examples/benchmarks/corpora.py")
    data = read(parser.parse_args().folder, False, False)
    size = min(map(len, data.values()))
    rows = [{name: data[name][n] for name in CLASSES} for n in range(size)]
    forms = {
        "32 trees of each domain": ([tree(**{k: row[k]}) for row in rows for k in row], 96),
        "32 trees of all three": ([tree(**row) for row in rows], 32),
        **{f"64 trees of {k}": ([tree(**{k: row[k]}) for row in rows], 64) for k in CLASSES},
    }
    print_header("ms", "whole step", "batching and sweep", "share")
    for title, (items, batch_size) in forms.items():
        trees = NeuroTreeDataset(items)
        batches = torch.arange(len(trees)).split(batch_size)[:-1]
        named = {"image": "lenet5"} if "image" in trees.domain_names else {}
        whole = MultiTask.from_trees(trees, WIDTH, cell="ran", encoders=named)
        idle = MultiTask.from_trees(
            trees, WIDTH, cell="ran", encoders={name: Idle() for name in trees.domain_names}
        )
        optimizer = torch.optim.AdamW(whole.parameters(), fused=True)
        steps = {
            "whole": partial(step, whole, trees, cycle(batches), optimizer),
            "idle": partial(step, idle, trees, cycle(batches)),
        }
        total, rest = race(steps, 2).values()
        print_row(title, f"{total:.1f}", f"{rest:.1f}", f"{rest / total:.0%}")


if __name__ == "__main__":
    main()
