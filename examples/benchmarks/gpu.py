"""The layers and the experts on a CUDA device, forward and backward, beside their peers.

Run it as `python -m examples.benchmarks.gpu`, after `pip install --no-deps pytorch-tree-lstm`.
"""

import argparse
import statistics
from copy import deepcopy
from functools import partial

import torch
from torch import nn

from examples.benchmarks.suite import workloads as made
from examples.benchmarks.suite.case import agreeing
from examples.benchmarks.suite.routing import forward_and_backward
from examples.benchmarks.suite.sweeping import NARROW, WIDTH, dense_input, with_backward
from examples.benchmarks.timing import print_header, print_row, race
from tann_pyg.nn import DFCConv, DFDConv
from tann_pyg.nn.cells import CELLS

PEER = "pytorch-tree-lstm"


def sweeps(conv, maker, size, device, siblings=False):
    """The input, and both sweeps of the layer. They start from edges that lie on the device."""
    x, edge_index = dense_input(maker, size)
    x = x.detach().to(device).requires_grad_()
    given = (
        edge_index.to(device),
        None,
        made.neighbours(edge_index).to(device) if siblings else None,
    )
    eager = deepcopy(conv.to(device))
    eager.native = False
    return x, edge_index, {"native": partial(conv, x, *given), "eager": partial(eager, x, *given)}


def tree_lstm(maker, size, device):
    """The peer is spared its scheduling, and we are not."""
    from examples.benchmarks.suite.treelstm_peer import peer_orders, peer_weights

    conv = DFCConv(WIDTH, WIDTH, "treelstm")
    x, edge_index, forwards = sweeps(conv, maker, size, device)
    peer = peer_weights(conv).to(device)
    orders = {name: each.to(device) for name, each in peer_orders(edge_index, len(x)).items()}

    def theirs():
        return peer(x, **orders)[0]

    forwards[PEER] = agreeing(forwards["native"], theirs, theirs)
    if maker is made.chains:
        lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True, device=device)
        forwards["nn.LSTM"] = lambda: lstm(x.view(size, -1, WIDTH))[0].reshape_as(x)
    return with_backward(x, forwards)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seed", type=int, default=0, help="draws the workloads")
    parser.add_argument("--seconds", type=float, default=0.3, help="per contender and input")
    args = parser.parse_args(arguments)
    torch.manual_seed(args.seed)
    wait = torch.get_device_module(args.device).synchronize

    def timed(name, steps):
        """Print each contender's time, and how many times the first one's that is."""
        waiting = {key: lambda step=step: (step(), wait()) for key, step in steps.items()}
        ours, *_ = (ms := race(waiting, args.seconds)).values()
        ratios = {key: ms[key] / ours for key in list(ms)[1:]}
        beside = (f"{key} {ms[key]:.1f} ({ratio:.1f}x)" for key, ratio in ratios.items())
        print_row(name, f"{ours:.2f}", "; ".join(beside))
        return ratios

    print_header("Tree-LSTM", "ms", "beside, ms")
    found = [
        timed(name, tree_lstm(maker, size, args.device))
        for name, (size, maker) in made.FIVE.items()
    ]
    means = (
        f"{key} {statistics.geometric_mean(each[key] for each in found):.1f}x"
        for key in ("eager", PEER)
    )
    print_row("geometric mean", "", "; ".join(means))
    for name, (size, maker) in NARROW.items():
        timed(name, tree_lstm(maker, size, args.device))

    print_header("256 binary trees", "ms", "beside, ms")
    for layer, siblings, cells in ((DFCConv, False, CELLS), (DFDConv, True, ("gaau", "treelstm"))):
        for cell in cells:
            x, _, forwards = sweeps(
                layer(WIDTH, WIDTH, cell), made.binary_trees, 256, args.device, siblings
            )
            timed(f"{layer.__name__}, {cell}" + ", A_c" * siblings, with_backward(x, forwards))

    print_header("256 experts", "ms", "beside, ms")
    for kind in ("bank", "modules"):
        for size in (256, 4096):
            timed(f"{kind}, batch of {size:,}", forward_and_backward(kind, size, args.device))


if __name__ == "__main__":
    main()
