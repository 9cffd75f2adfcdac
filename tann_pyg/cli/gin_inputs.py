"""The samples as the plain graphs that GIN takes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.convert.graphs.from_networkx import plain_networkx
from tann_pyg.convert.graphs.graph import Graph, Payloads
from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, SIBLING
from tann_pyg.estimators.checks.tree_leaks import without
from tann_pyg.utils.arrays import offsets

_MOST_EDGE_LABELS = 64  # of one attribute; GINE takes them one-hot
_LARGEST_AMOUNT = 2**40  # the ids of texts are larger
_ABSENT = torch.iinfo(torch.long).min


def gin_inputs(
    trees: NeuroTreeDataset,
    originals: Sequence[Any],
    options: Mapping[str, Any],
    left_out: Mapping[str, Any],
) -> list[Data]:
    """Undirected graphs with the same columns: ``x``, ``tokens`` and ``edge_attr``.

    Args:
        trees: The samples.
        originals: The graph that each tree was made from, or ``None``.
        options: The converter's, which may choose among a graph's attributes.
        left_out: The inputs that give the label away, as the estimator found them.
    """
    trees = without(trees, left_out) if any(each is None for each in originals) else trees
    graphs = [
        _tree_graph(trees[at]) if original is None else _original_graph(original, options, left_out)
        for at, original in enumerate(originals)
    ]
    nodes, edges = [each.num_vertices for each in graphs], [each.edges.shape[1] for each in graphs]
    x, tokens = _columns([graph.payloads for graph in graphs], nodes)
    numbers, labels = _columns([graph.edge_payloads for graph in graphs], edges)
    edge_attr = torch.cat([numbers, *map(_one_hot, labels.T)], dim=1)
    return list(
        map(_undirected, graphs, x.split(nodes), tokens.split(nodes), edge_attr.split(edges))
    )


def _original_graph(
    original: Any, options: Mapping[str, Any], left_out: Mapping[str, Any]
) -> Graph:
    if isinstance(original, Data):
        edges = original.edge_index.numpy()
        graph = Graph(
            original.num_nodes,
            edges,
            _whole("x", original.x),
            None,
            _whole(LINK, original.edge_attr),
        )
    else:
        named = (options.get(name) for name in ("node_attrs", "edge_attrs", "target"))
        graph = plain_networkx(original, *named)[0]
    on_nodes, on_edges = dict(graph.payloads), dict(graph.edge_payloads)
    for domain, column, _ in left_out.values():
        payloads = on_nodes if domain in on_nodes else on_edges
        if (found := payloads.pop(domain, None)) and column is not None:
            payloads[domain] = found[0].index_fill(1, torch.tensor(column), 0), found[1]
    return graph._replace(payloads=on_nodes, edge_payloads=on_edges)


def _tree_graph(tree: NeuroTree) -> Graph:
    """The tree's own edges and labels."""
    edges = tree[CHILD_OF].edge_index
    edges = torch.cat([edges, edges[0][tree[SIBLING].edge_index]], dim=1)
    payloads = {name: tree.payload(name) for name in tree.domain_names}
    on_links = {name: tree.payload(name) for name in tree.link_domain_names}
    on_links |= _whole(LINK, tree[LINK].get("x"))
    return Graph(tree[NODE].num_nodes, edges.numpy(), payloads, None, on_links)


def _whole(name: str, x: Tensor | None) -> Payloads:
    return {} if x is None else {name: (x, torch.arange(len(x)))}


def _columns(payloads: Sequence[Payloads], sizes: list[int]) -> tuple[Tensor, Tensor]:
    """The payloads of all graphs, as one matrix of numbers and one of tokens."""
    domains, total = defaultdict(list), sum(sizes)
    for each, start in zip(payloads, offsets(np.array(sizes)).tolist(), strict=False):
        for name, (x, owners) in each.items():
            if len(x):
                domains[name].append((x, owners + start))
    numbers, tokens = [torch.empty(total, 0)], [torch.empty(total, 0, dtype=torch.long)]
    for name in sorted(domains):
        x, owners = map(torch.cat, zip(*domains[name], strict=True))
        rows, is_token = x.reshape(len(x), -1), x.dim() == 1 and not x.is_floating_point()
        if is_token:
            tokens.append(torch.full((total, 1), _ABSENT).index_put_((owners,), rows.long()))
        if not is_token or x.abs().max() < _LARGEST_AMOUNT:
            numbers.append(torch.zeros(total, rows.size(1)).index_put_((owners,), rows.float()))
    return torch.cat(numbers, dim=1), torch.cat(tokens, dim=1)


def _one_hot(labels: Tensor) -> Tensor:
    values, times = labels[labels != _ABSENT].unique(return_counts=True)
    return labels[:, None] == values[(-times).argsort(stable=True)[:_MOST_EDGE_LABELS]]


def _undirected(graph: Graph, x: Tensor, tokens: Tensor, edge_attr: Tensor) -> Data:
    size, (start, end) = graph.num_vertices, graph.edges
    one_way = (~np.isin(end * size + start, start * size + end)).nonzero()[0]
    edge_index = torch.from_numpy(np.hstack([graph.edges, graph.edges[::-1, one_way]]))
    edge_attr = torch.cat([edge_attr, edge_attr[torch.from_numpy(one_way)]])
    # Copies, since a worker process would be sent the whole matrix with each view of it.
    return Data(x.clone(), edge_index, edge_attr, tokens=tokens.clone())
