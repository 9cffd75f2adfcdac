"""The layers, a whole training step and the loader, beside DGL, pytorch-tree-lstm and DyNet.

Where those are not installed, they are left out.
"""

from copy import deepcopy
from functools import cache, partial
from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.loader import DataLoader

from examples.benchmarks.suite import workloads as made
from examples.benchmarks.suite.case import Case
from examples.benchmarks.suite.floor import floor
from tann_pyg import NeuroTree, NeuroTreeLoader
from tann_pyg.nn import AAN, DFCConv, DFDConv
from tann_pyg.nn.cells import CELLS

if HAS_PEERS := find_spec("dgl") and find_spec("treelstm"):
    from examples.benchmarks.suite import peers
if HAS_DYNET := find_spec("dynet"):
    from examples.benchmarks.suite import dynet_peer

WIDTH = 128
CLASSES = 5
RATE = 1e-9  # so tiny that all rounds are alike


def draw(maker, size):
    return maker(size, torch.initial_seed())


def dense_input(maker, size, width=WIDTH):
    edge_index, num_nodes = made.joined(draw(maker, size))
    return torch.randn(num_nodes, width, requires_grad=True), edge_index


def with_backward(x, forwards, grad=None):
    grad = torch.randn_like(x) if grad is None else grad

    def step(forward):
        x.grad = None
        forward().backward(grad)

    return {name: partial(step, forward) for name, forward in forwards.items()}


def layer(maker, size, width=WIDTH, **options):
    x, edge_index = dense_input(maker, size, width)
    conv = DFCConv(width, width, "treelstm", **options)
    forwards = {"DFCConv": lambda: conv(x, edge_index)}
    if HAS_PEERS and len(x) < 50_000:  # their time is quadratic
        forwards |= peers.layers(conv, x, edge_index)
    if maker is made.chains:
        lstm = nn.LSTM(width, width, batch_first=True)
        forwards["(nn.LSTM)"] = lambda: lstm(x.view(size, -1, width))[0].reshape_as(x)
    grad = torch.randn_like(x)
    steps = with_backward(x, forwards, grad)
    steps |= dynet_peer.layers(conv, x, edge_index, grad) if HAS_DYNET else {}
    return steps | floor(conv, forwards["DFCConv"])


def inference(maker, size):
    x, edge_index = dense_input(maker, size)
    conv = DFCConv(WIDTH, WIDTH, "treelstm")
    forwards = {"DFCConv": lambda: conv(x, edge_index)}
    forwards |= peers.layers(conv, x, edge_index) if HAS_PEERS else {}
    forwards |= dynet_peer.layers(conv, x, edge_index) if HAS_DYNET else {}
    return {name: torch.no_grad()(forward) for name, forward in forwards.items()}


def one_cell(kind, cell, siblings, size):
    """The layer beside its eager sweep, and beside its products or, going down, the way up."""
    x, edge_index = dense_input(made.binary_trees, size)
    inputs = (x, edge_index, None, made.neighbours(edge_index) if siblings else None)
    conv = kind(WIDTH, WIDTH, cell)
    eager = deepcopy(conv)
    eager.native = False
    forwards = {kind.__name__: partial(conv, *inputs), "(eager)": partial(eager, *inputs)}
    if kind is DFCConv:
        return with_backward(x, forwards) | floor(eager, forwards["(eager)"])
    upwards = partial(DFCConv(WIDTH, WIDTH, cell), *inputs)
    return with_backward(x, forwards | {"(DFCConv)": upwards})


def autocast(maker, size, width):
    x, edge_index = dense_input(maker, size, width)
    forward = partial(DFCConv(width, width, "treelstm"), x, edge_index)
    halved = torch.autocast("cpu", torch.bfloat16)(forward)
    return with_backward(x, {"bfloat16": halved, "(float32)": forward})


def token_model(maker, size):
    """The trees, their loader, and a model whose embedding has a row for each of their tokens."""
    trees = draw(maker, size)
    vocabulary = torch.cat([tree.tokens for tree in trees]).unique()
    trees = [tree._replace(tokens=torch.searchsorted(vocabulary, tree.tokens)) for tree in trees]
    neurotrees = [NeuroTree.from_edge_index(edges, {"token": tokens}) for edges, tokens in trees]
    model = AAN({"token": nn.Embedding(len(vocabulary), WIDTH)}, WIDTH, CLASSES, cell="treelstm")
    return trees, NeuroTreeLoader(neurotrees, batch_size=size), model


def training_steps(trees, loader, model):
    """Batching, embedding, sweep, a head on the root, the loss, backward, and Adam."""
    forwards, weights = {"AAN": lambda: model(next(iter(loader)))}, list(model.parameters())
    if HAS_PEERS:
        theirs, peer = peers.models(model, forwards["AAN"], trees)
        forwards, weights = forwards | theirs, [*weights, *peer.parameters()]
    # Adam passes over weights without a gradient.
    optimizer = torch.optim.Adam(weights, lr=RATE, fused=True)
    y = torch.randint(CLASSES, (len(trees),))

    def step(forward):
        optimizer.zero_grad()
        F.cross_entropy(forward(), y).backward()
        optimizer.step()

    steps = {name: partial(step, forward) for name, forward in forwards.items()}
    return steps | (dynet_peer.models(model, forwards["AAN"], trees, y, RATE) if HAS_DYNET else {})


def token_step(maker, size):
    return training_steps(*token_model(maker, size))


def batching(maker, size):
    trees, loader, model = token_model(maker, size)
    pygs = cache(lambda: DataLoader(list(loader.trees), batch_size=size))
    return {
        "NeuroTreeLoader": lambda: next(iter(loader)),
        "PyG's DataLoader": lambda: next(iter(pygs())),
        **(peers.batchers(trees) if HAS_PEERS else {}),
        "(a training step)": training_steps(trees, loader, model)["AAN"],
    }


def cases(group, prepare, workloads):
    return [
        Case(group, name, size, partial(prepare, maker))
        for name, (size, maker) in workloads.items()
    ]


NARROW = {
    "one tree of 37": (37, made.one_tree),
    "one DAG 300 deep": (300, made.one_deep_dag),
    "one chain of 300": (300, made.one_chain),
}
SHAPES = {
    "one syntax tree": (1, made.syntax_trees),
    **NARROW,
    "one parent of 10,000": (10_000, made.one_parent),
    "25 lattices": (25, made.lattices),
}
NAMED = {
    f"{size} syntax trees with names": (size, partial(made.syntax_trees, names=True))
    for size in (32, 256)
}
SINGLE = {
    "one syntax tree": (1, made.syntax_trees),
    "one binary tree": (1, made.binary_trees),
    "one chain of 81": (1, made.chains),
}
LARGE = {name: made.FIVE[name] for name in ("256 syntax trees", "256 binary trees")}
# Growth is measured at ten times the size, which makes these a million nodes.
HUGE = {"100,000 nodes": (2560, made.binary_trees)}

CASES = [
    *cases("layer", layer, made.FIVE),
    *cases("layer, other shapes", layer, SHAPES | HUGE),
    *(
        Case("layer, other widths", f"{name}, {width}", size, partial(layer, maker, width=width))
        for width in (32, 100, 512)
        for name in ("32 syntax trees", "25 binary trees")
        for size, maker in [made.FIVE[name]]
    ),
    *cases("layer, recompute", partial(layer, recompute=True), LARGE | HUGE),
    *cases("layer, bfloat16", partial(autocast, width=WIDTH), LARGE),
    *cases("training step", token_step, made.FIVE),
    *cases(
        "training step, other inputs", token_step, NAMED | {"25 lattices": SHAPES["25 lattices"]}
    ),
    *cases("inference", inference, SINGLE | NARROW | LARGE),
    *cases("batching", batching, made.FIVE),
    *(
        Case(group, cell + ", A_c" * siblings, 256, partial(one_cell, kind, cell, siblings))
        for group, kind, siblings, cells in [
            ("cells", DFCConv, False, CELLS),
            ("cells", DFCConv, True, CELLS),
            ("DFDConv", DFDConv, False, CELLS),
            ("DFDConv", DFDConv, True, ("ran", "gaau", "egnn_a", "treelstm")),
        ]
        for cell in cells
    ),
]
