"""Time and memory of a forward and backward sweep, at one size and at ten times that size.

Each measurement has a process of its own, so that its peak memory is its own. It needs Linux.
"""

import argparse
import multiprocessing
import resource
from timeit import timeit

import torch
from timing import print_header, print_row
from workloads import binary_trees, joined

from tann_pyg.nn import DFCConv

SHAPES = {
    "binary trees": lambda size: joined(binary_trees(size // 39, seed=0)),
    "100 chains": lambda size: (torch.arange(size - 100) + torch.tensor([[0], [100]]), size),
    "one chain": lambda size: (torch.arange(size - 1) + torch.tensor([[0], [1]]), size),
    "one parent": lambda size: (torch.arange(1, size) * torch.tensor([[1], [0]]), size),
}


def measure(shape, size, width):
    """The best of up to four passes in seconds, and the megabytes that the first one added."""
    torch.set_num_threads(2)
    conv = DFCConv(width, width, cell="treelstm")

    def prepare(size):
        edge_index, num_nodes = SHAPES[shape](size)
        x = torch.randn(num_nodes, width, requires_grad=True)
        return lambda: conv(x, edge_index).sum().backward()

    prepare(200)()
    step = prepare(size)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = [timeit(step, number=1)]
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    while sum(seconds) < 5 and len(seconds) < 4:
        seconds.append(timeit(step, number=1))
    return min(seconds), megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--width", type=int, default=128)
    args = parser.parse_args()
    sizes = (args.nodes, 10 * args.nodes)
    print_header("shape", *(f"{size:,} nodes" for size in sizes), "time", "memory")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for shape in SHAPES:
            small, large = (pool.apply(measure, (shape, size, args.width)) for size in sizes)
            figures = [f"{seconds:.2f} s, {memory:,.0f} MB" for seconds, memory in (small, large)]
            growth = [f"{b / max(a, 1e-9):.1f}x" for a, b in zip(small, large, strict=True)]
            print_row(shape, *figures, *growth)


if __name__ == "__main__":
    main()
