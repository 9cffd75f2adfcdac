"""Train in several processes with DistributedDataParallel, on one memory-mapped data set.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/distributed.py

The task: does a program hold a loop?
"""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

from tann_pyg import NeuroTreeDataset, NeuroTreeLoader, from_python
from tann_pyg.nn import AAN


def program(number):
    body = "; ".join(f"x{line} = f({number})" for line in range(1 + number % 5))
    tree = from_python(f"{('if', 'while')[number % 2]} a: {body}")
    tree.y = number % 2
    return tree


def train(path, epochs):
    """Every rank calls this. Returns the accuracy on unseen trees."""
    if dist.get_rank() == 0:
        NeuroTreeDataset.build(path, range(200), transform=program)
    dist.barrier()
    trees = NeuroTreeDataset.load(path, mmap=True)  # The ranks of a machine share its pages.
    known, unseen = trees[:160], trees[160:].batch()

    model = DistributedDataParallel(AAN.from_trees(known, 16, 2, pool="max"))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    loader = NeuroTreeLoader(known, max_nodes=300, sampler=DistributedSampler(known))
    for epoch in range(epochs):
        loader.sampler.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(batch), batch.y).backward()
            optimizer.step()
    return (model.module.eval()(unseen).argmax(dim=1) == unseen.y).float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path", default="loops.pt", help="where the data set is written")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    dist.init_process_group("gloo")
    print(f"rank {dist.get_rank()}: {train(args.path, args.epochs):.1%} of unseen trees")
    dist.destroy_process_group()
