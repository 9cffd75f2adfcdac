"""What DFDConv costs beside DFCConv: forward and backward on one batch, scheduling included."""

import argparse
import statistics

import torch
from timing import print_header, print_row, race
from workloads import five_workloads, joined

from tann_pyg.nn import DFCConv, DFDConv
from tann_pyg.nn.cells import CELLS


def neighbours(edge_index):
    """An A_c that joins each child to the next, both ways."""
    left = (edge_index[1, 1:] == edge_index[1, :-1]).nonzero().view(-1)
    return torch.stack([torch.cat([left, left + 1]), torch.cat([left + 1, left])])


def relative_cost(cell, trees, args):
    edge_index, num_nodes = joined(trees)
    sibling_index = neighbours(edge_index) if args.siblings else None
    x = torch.randn(num_nodes, args.width, requires_grad=True)
    grad = torch.randn(num_nodes, args.width)

    def stepper(conv):
        def step():
            x.grad = None
            conv(x, edge_index, sibling_index=sibling_index).backward(grad)

        return step

    layers = {layer: stepper(layer(args.width, args.width, cell)) for layer in (DFCConv, DFDConv)}
    times = race(layers, args.seconds)
    return times[DFDConv] / times[DFCConv]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", default=[c for c in CELLS if c != "nary_treelstm"])
    parser.add_argument("--siblings", action="store_true", help="with an A_c")
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=0.5, help="per layer and workload")
    args = parser.parse_args()
    torch.set_num_threads(2)
    workloads = five_workloads(seed=0)
    print_header("DFD / DFC", *workloads, "geometric mean")
    for cell in args.cells:
        ratios = [relative_cost(cell, trees, args) for trees in workloads.values()]
        print_row(cell, *(f"{ratio:.2f}" for ratio in [*ratios, statistics.geometric_mean(ratios)]))


if __name__ == "__main__":
    main()
