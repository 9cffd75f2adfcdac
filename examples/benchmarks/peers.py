"""The Child-Sum Tree-LSTM here, in DGL and in pytorch-tree-lstm: `make benchmark`.

All three get the same weights, and must agree on the result before they are timed.
"""

import argparse
import os
import statistics
import warnings

import torch
import torch.nn.functional as F
import treelstm
from timing import print_header, print_row, race
from torch import nn
from workloads import five_workloads, joined

from tann_pyg import NeuroTree, NeuroTreeLoader
from tann_pyg.nn import AAN, DFCConv

os.environ.setdefault("DGLBACKEND", "pytorch")
import dgl

CLASSES = 5


def peer_weights(conv):
    """pytorch-tree-lstm's module, holding the weights of ``conv``."""
    peer, rule = treelstm.TreeLSTM(conv.in_channels, conv.out_channels), conv.cell.rule
    peer.W_iou.load_state_dict(rule.from_input.state_dict())
    peer.U_iou.load_state_dict(rule.from_children.state_dict())
    peer.W_f.load_state_dict(rule.forget_from_input.state_dict())
    peer.U_f.load_state_dict(rule.forget_from_child.state_dict())
    return peer


def dgl_sweep(weights, graph, x):
    """``prop_nodes_topo`` with the input projection hoisted, as DGL's tutorial has it."""

    def message(edges):
        return {"h": edges.src["h"], "c": edges.src["c"]}

    def reduce(nodes):
        h, c = nodes.mailbox["h"], nodes.mailbox["c"]
        forget = torch.sigmoid(nodes.data["f"][:, None] + weights.U_f(h))
        return {"iou": nodes.data["iou"] + weights.U_iou(h.sum(1)), "c": (forget * c).sum(1)}

    def apply(nodes):
        i, o, u = nodes.data["iou"].chunk(3, dim=1)
        c = i.sigmoid() * u.tanh() + nodes.data["c"]
        return {"h": o.sigmoid() * c.tanh(), "c": c}

    with graph.local_scope():
        zeros = x.new_zeros(len(x), weights.out_features)
        graph.ndata.update({"iou": weights.W_iou(x), "f": weights.W_f(x), "h": zeros, "c": zeros})
        dgl.prop_nodes_topo(graph, message, reduce, apply_node_func=apply)
        return graph.ndata["h"]


def peer_orders(edge_index, num_nodes):
    adjacency = edge_index.flip(0).t().contiguous()
    node_order, edge_order = treelstm.calculate_evaluation_orders(adjacency.numpy(), num_nodes)
    return {
        "node_order": torch.from_numpy(node_order),
        "adjacency_list": adjacency,
        "edge_order": torch.from_numpy(edge_order),
    }


def check_agreement(forwards):
    ours, *others = (forward() for forward in forwards.values())
    for other in others:
        torch.testing.assert_close(other, ours, atol=1e-4, rtol=1e-4)


def dense_layer(trees, width):
    """Forward and backward through the layer alone, from ``edge_index``, scheduling included."""
    edge_index, num_nodes = joined(trees)
    x = torch.randn(num_nodes, width, requires_grad=True)
    conv = DFCConv(width, width, cell="treelstm")
    peer = peer_weights(conv)
    forwards = {
        "tann-pyg": lambda: conv(x, edge_index),
        "DGL": lambda: dgl_sweep(peer, dgl.graph(tuple(edge_index), num_nodes=num_nodes), x),
        "pytorch-tree-lstm": lambda: peer(x, **peer_orders(edge_index, num_nodes))[0],
    }
    check_agreement(forwards)
    grad = torch.randn(num_nodes, width)

    def step(forward):
        x.grad = None
        forward().backward(grad)

    return {name: lambda forward=forward: step(forward) for name, forward in forwards.items()}


def token_step(trees, width):
    """Batching, embedding, sweep, a head on the root, the loss, backward, and Adam.

    Each library prepares its single trees beforehand, the peer's evaluation orders included.
    The embedding has a row for each token of the workload.
    """
    vocabulary = torch.cat([tree.tokens for tree in trees]).unique()
    trees = [tree._replace(tokens=torch.searchsorted(vocabulary, tree.tokens)) for tree in trees]
    y = torch.randint(CLASSES, (len(trees),))
    embedding = nn.Embedding(len(vocabulary), width)
    model = AAN({"token": embedding}, width, CLASSES, cell="treelstm")
    peer = peer_weights(model.convs[0])

    neurotrees = [NeuroTree.from_edge_index(edges, {"token": tokens}) for edges, tokens in trees]
    loader = NeuroTreeLoader(neurotrees, batch_size=len(trees))
    graphs = [dgl.graph(tuple(tree.edge_index)) for tree in trees]
    for graph, tree in zip(graphs, trees, strict=True):
        graph.ndata["token"] = tree.tokens
    items = [{"features": tokens, **peer_orders(edges, len(tokens))} for edges, tokens in trees]

    def at_roots(h, sizes):
        return model.head(h[sizes.cumsum(0) - sizes])

    def with_dgl():
        graph = dgl.batch(graphs)
        h = dgl_sweep(peer, graph, embedding(graph.ndata["token"]))
        return at_roots(h, graph.batch_num_nodes())

    def with_treelstm():
        batch = treelstm.batch_tree_input(items)
        sizes, x = torch.tensor(batch.pop("tree_sizes")), embedding(batch.pop("features"))
        return at_roots(peer(x, **batch)[0], sizes)

    forwards = {
        "tann-pyg": lambda: model(next(iter(loader))),
        "DGL": with_dgl,
        "pytorch-tree-lstm": with_treelstm,
    }
    check_agreement(forwards)
    # Adam passes over weights without a gradient. The tiny rate keeps all rounds alike.
    optimizer = torch.optim.Adam([*model.parameters(), *peer.parameters()], lr=1e-6, fused=True)

    def step(forward):
        optimizer.zero_grad()
        F.cross_entropy(forward(), y).backward()
        optimizer.step()

    return {name: lambda forward=forward: step(forward) for name, forward in forwards.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0, help="draws the workloads")
    parser.add_argument("--seconds", type=float, default=1.5, help="per library and workload")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="dgl")
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)
    workloads = five_workloads(args.seed)
    for title, prepare in (("dense layer, ms", dense_layer), ("token step, ms", token_step)):
        print_header(title, "nodes", "tann-pyg", "DGL", "pytorch-tree-lstm", "ratio")
        ratios = []
        for name, trees in workloads.items():
            times = list(race(prepare(trees, args.width), args.seconds).values())
            ratios.append(min(times[1:]) / times[0])
            cells = [f"{taken:,.1f}" for taken in times]
            print_row(name, f"{joined(trees)[1]:,}", *cells, f"{ratios[-1]:.1f}x")
        print_row("geometric mean", "", "", "", "", f"{statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
