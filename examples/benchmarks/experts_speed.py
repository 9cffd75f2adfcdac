"""TANN beside loops over samples and over experts, and beside fastfeedforward.

Experts are 784 -> 16 -> 10, and the samples are random. `make benchmark` installs the peer.
"""

import argparse

import torch
import torch.nn.functional as F
from fastfeedforward import FFF
from timing import print_header, print_row, race
from torch import nn

from tann_pyg.nn import TANN, MLPBank, RowAdam
from tann_pyg.transforms import TrieRouter

CHANNELS = [784, 16, 10]


def make_expert():
    return nn.Sequential(nn.Linear(*CHANNELS[:2]), nn.ReLU(), nn.Linear(*CHANNELS[1:]))


def make_models(trie):
    return {"modules": TANN(trie, make_expert), "bank": TANN(trie, MLPBank(CHANNELS))}


def epoch(x, y, depth, batch_size):
    """Forward, backward and Adam. Our routes are stored; the paper walks each sample down."""
    router = TrieRouter(depth, "threshold").fit(x)
    models, own = make_models(router.trie), TANN(router.trie, make_expert)
    features, split_of = (
        router.rules.weights.argmax(axis=1).tolist(),
        router.rules.split_of.tolist(),
    )
    experts = {leaf: own.expert(leaf) for leaf in router.trie.leaves.tolist()}

    def sample_by_sample(batch, _):
        out = torch.zeros(len(batch), CHANNELS[-1])
        for number, sample in enumerate(batch):
            node = 0
            while (split := split_of[node]) >= 0:
                node = 2 * split + (1 if sample[features[split]] < 0.5 else 2)
            out[number] = experts[node](sample)
        return out

    batches = list(zip(*(each.split(batch_size) for each in (x, router(x), y)), strict=True))

    def trainer(forward, optimizer):
        def run():
            for batch, leaf, target in batches:
                optimizer.zero_grad()
                F.cross_entropy(forward(batch, leaf), target).backward()
                optimizer.step()

        return run

    modules, bank = models.values()
    return {
        "modules": trainer(modules, torch.optim.Adam(modules.parameters(), fused=True)),
        "bank": trainer(bank, RowAdam(bank.parameters())),
        "peer": trainer(sample_by_sample, torch.optim.Adam(own.parameters(), fused=True)),
    }


def forward_and_backward(x, y, router):
    models, leaf = make_models(router.trie), router(x)
    experts = {node: models["modules"].expert(node) for node in router.trie.leaves.tolist()}

    def masked_loop(x, leaf):
        out = x.new_zeros(len(x), CHANNELS[-1])
        for node, expert in experts.items():
            if (mask := leaf == node).any():
                out[mask] = expert(x[mask])
        return out

    torch.testing.assert_close(models["modules"](x, leaf), masked_loop(x, leaf))

    def stepper(forward, owner):
        parameters = list(owner.parameters())

        def step():
            for parameter in parameters:
                parameter.grad = None
            F.cross_entropy(forward(x, leaf), y).backward()

        return step

    steps = {name: stepper(model, model) for name, model in models.items()}
    return steps | {"peer": stepper(masked_loop, models["modules"])}


def inference(x, router):
    """Routing included."""
    runs = {name: lambda m=m: m(x, router(x)) for name, m in make_models(router.trie).items()}
    peer = FFF(*CHANNELS, depth=router.depth).eval()
    return {name: torch.no_grad()(run) for name, run in (runs | {"peer": lambda: peer(x)}).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="per contender and row")
    args = parser.parse_args()
    torch.set_num_threads(2)
    torch.manual_seed(0)
    x, y = torch.rand(8192, CHANNELS[0]), torch.randint(CHANNELS[-1], (8192,))
    router = TrieRouter(8).fit(x)
    rows = {}
    for size in (64, 256):
        rows[f"epoch of 8,192, 8 experts, batches of {size}", "loop over samples"] = epoch(
            x, y, 3, size
        )
    for size in (256, 4096):
        steps = forward_and_backward(x[:size], y[:size], router)
        rows[f"forward and backward, 256 experts, {size:,} samples", "masked loop"] = steps
    for size in (1, 256, 4096):
        rows[f"inference, 256 experts, {size:,} samples", "fastfeedforward"] = inference(
            x[:size], router
        )
    print_header("ms", "peer", "its time", "TANN of modules", "TANN of an MLPBank")
    for (name, peer), contenders in rows.items():
        *ours, theirs = race(contenders, args.seconds).values()
        print_row(name, peer, f"{theirs:.2f}", *(f"{t:.2f} ({theirs / t:.1f}x)" for t in ours))


if __name__ == "__main__":
    main()
