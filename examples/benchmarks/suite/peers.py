"""The Child-Sum Tree-LSTM in DGL and in pytorch-tree-lstm, which `make benchmark` installs.

Both get our weights, and must agree with our result when they are first called.
"""

import os
import warnings
from functools import cache

import torch
import treelstm

from examples.benchmarks.suite.case import agreeing

os.environ.setdefault("DGLBACKEND", "pytorch")
warnings.filterwarnings("ignore", module="dgl")
import dgl  # noqa: E402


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


def checked(ours, forwards):
    return {name: agreeing(ours, forward, forward) for name, forward in forwards.items()}


def layers(conv, x, edge_index):
    """Every node's state, from ``edge_index``, scheduling included."""
    peer = peer_weights(conv)
    forwards = {
        "DGL": lambda: dgl_sweep(peer, dgl.graph(tuple(edge_index), num_nodes=len(x)), x),
        "pytorch-tree-lstm": lambda: peer(x, **peer_orders(edge_index, len(x)))[0],
    }
    return checked(lambda: conv(x, edge_index), forwards)


def batchers(trees):
    """Each library prepares its single trees once, the evaluation orders included."""

    @cache
    def graphs():
        graphs = [dgl.graph(tuple(tree.edge_index)) for tree in trees]
        for graph, tree in zip(graphs, trees, strict=True):
            graph.ndata["token"] = tree.tokens
        return graphs

    @cache
    def items():
        return [{"features": tokens, **peer_orders(edges, len(tokens))} for edges, tokens in trees]

    return {
        "DGL": lambda: dgl.batch(graphs()),
        "pytorch-tree-lstm": lambda: treelstm.batch_tree_input(items()),
    }


def models(model, ours, trees):
    """From single trees to logits, with the model's embedding and head; and the peers' weights."""
    peer, embedding = peer_weights(model.convs[0]), model.encoders["token"]
    for_dgl, for_treelstm = batchers(trees).values()

    def at_roots(h, sizes):
        return model.head(h[sizes.cumsum(0) - sizes])

    def with_dgl():
        graph = for_dgl()
        h = dgl_sweep(peer, graph, embedding(graph.ndata["token"]))
        return at_roots(h, graph.batch_num_nodes())

    def with_treelstm():
        batch = for_treelstm()
        sizes, x = torch.tensor(batch.pop("tree_sizes")), embedding(batch.pop("features"))
        return at_roots(peer(x, **batch)[0], sizes)

    return checked(ours, {"DGL": with_dgl, "pytorch-tree-lstm": with_treelstm}), peer
