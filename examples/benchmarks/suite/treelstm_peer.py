"""Our weights and graphs, as pytorch-tree-lstm takes them."""

import torch
import treelstm


def peer_weights(conv):
    """pytorch-tree-lstm's module, holding the weights of ``conv``."""
    peer, rule = treelstm.TreeLSTM(conv.in_channels, conv.out_channels), conv.cell.rule
    peer.W_iou.load_state_dict(rule.from_input.state_dict())
    peer.U_iou.load_state_dict(rule.from_children.state_dict())
    peer.W_f.load_state_dict(rule.forget_from_input.state_dict())
    peer.U_f.load_state_dict(rule.forget_from_child.state_dict())
    return peer


def peer_orders(edge_index, num_nodes):
    adjacency = edge_index.flip(0).t().contiguous()
    node_order, edge_order = treelstm.calculate_evaluation_orders(adjacency.numpy(), num_nodes)
    return {
        "node_order": torch.from_numpy(node_order),
        "adjacency_list": adjacency,
        "edge_order": torch.from_numpy(edge_order),
    }
