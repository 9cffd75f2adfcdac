"""The samples as plain graphs: for GIN, and to find those that are the same."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.convert.graphs.from_networkx import plain_networkx
from tann_pyg.convert.graphs.graph import Graph, Payloads
from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, SIBLING

_MOST_EDGE_LABELS = 64  # of one attribute; GINE takes them one-hot


def plain_graph(tree: NeuroTree, original: Any, options: Mapping[str, Any]) -> Graph:
    """The graph that ``tree`` was made from, with the inputs that ``options`` allow, or else the
    tree's own edges and labels."""
    if isinstance(original, Data):
        size, x = original.num_nodes, original.x
        payloads = {} if x is None else {"x": (x, torch.arange(size))}
        return Graph(size, original.edge_index.numpy(), payloads, original.edge_attr)
    if original is not None:
        named = (options.get(name) for name in ("node_attrs", "edge_attrs", "target"))
        return plain_networkx(original, *named)[0]
    edges = tree[CHILD_OF].edge_index
    edges = torch.cat([edges, edges[0][tree[SIBLING].edge_index]], dim=1)
    payloads = {name: tree.payload(name) for name in tree.domain_names}
    on_links = {name: tree.payload(name) for name in tree.link_domain_names}
    if (x := tree[LINK].get("x")) is not None:
        on_links[LINK] = x, torch.arange(len(x))
    return Graph(tree[NODE].num_nodes, edges.numpy(), payloads, None, on_links)


def for_gin(graphs: Sequence[Graph]) -> list[Data]:
    """Undirected graphs with the same columns: ``x``, ``tokens`` and ``edge_attr``."""
    on_nodes = _Columns([graph.payloads for graph in graphs])
    on_edges = _Columns([graph.edge_payloads for graph in graphs])
    labels = on_edges.commonest(_MOST_EDGE_LABELS)
    found = []
    for graph in graphs:
        size, (start, end) = graph.num_vertices, graph.edges
        x, tokens = on_nodes.fill(graph.payloads, size)
        numbers, codes = on_edges.fill(graph.edge_payloads, len(start))
        parts = [numbers, *(codes[:, at, None] == known for at, known in enumerate(labels))]
        parts += [] if graph.edge_attr is None else [graph.edge_attr]
        one_way = (~np.isin(end * size + start, start * size + end)).nonzero()[0]
        edge_index = torch.from_numpy(np.hstack([graph.edges, graph.edges[::-1, one_way]]))
        edge_attr = torch.cat(parts, dim=1)
        edge_attr = torch.cat([edge_attr, edge_attr[torch.from_numpy(one_way)]])
        found.append(Data(x, edge_index, edge_attr, tokens=tokens))
    return found


class _Columns:
    """Where each domain's payloads go in a matrix of numbers and one of tokens."""

    _ABSENT = torch.iinfo(torch.long).min
    _LARGEST_AMOUNT = 2**40  # the ids of texts are larger

    def __init__(self, payloads: Sequence[Payloads]) -> None:
        self._values: dict[str, list[Tensor]] = defaultdict(list)
        for each in payloads:
            for name, (x, _) in each.items():
                self._values[name] += [x] if len(x) else []
        self._numbers, self._tokens, self._width = dict[str, slice](), dict[str, int](), 0
        for name, parts in sorted(self._values.items()):
            is_token = [x.dim() == 1 and not x.is_floating_point() for x in parts]
            if parts and all(is_token):
                self._tokens[name] = len(self._tokens)
            if parts and (not all(is_token) or self._are_amounts(parts)):
                width = max(x[0].numel() for x in parts)
                self._numbers[name] = slice(self._width, self._width + width)
                self._width += width

    def _are_amounts(self, parts: list[Tensor]) -> bool:
        return all(int(x.abs().max()) < self._LARGEST_AMOUNT for x in parts)

    def commonest(self, most: int) -> list[Tensor]:
        counted = [
            torch.cat(self._values[name]).unique(return_counts=True) for name in self._tokens
        ]
        return [values[(-times).argsort(stable=True)[:most]] for values, times in counted]

    def fill(self, payloads: Payloads, size: int) -> tuple[Tensor, Tensor]:
        numbers = torch.zeros(size, self._width)
        tokens = torch.full((size, len(self._tokens)), self._ABSENT)
        for name, (x, owners) in payloads.items():
            if len(x) and name in self._tokens:
                tokens[owners, self._tokens[name]] = x
            if len(x) and name in self._numbers:
                start = self._numbers[name].start
                numbers[owners, start : start + x[0].numel()] = x.reshape(len(x), -1).float()
        return numbers, tokens
