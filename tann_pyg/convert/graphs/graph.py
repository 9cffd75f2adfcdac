"""A plain graph, as the converters hand it to the rule that makes it a neurotree."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor

from tann_pyg.data import StringTable
from tann_pyg.data.targets import no_targets
from tann_pyg.utils.arrays import Array

Payloads = Mapping[str, tuple[Tensor, Tensor]]


class Graph(NamedTuple):
    """``V`` vertices and ``E`` edges, already checked."""

    num_vertices: int
    edges: Array
    """``[2, E]``, from row 0 to row 1. An undirected edge stands in both directions."""
    payloads: Payloads = MappingProxyType({})
    """Each domain's rows, and the vertex of each row."""
    edge_attr: Tensor | None = None
    """``[E]`` weights or ``[E, D]`` features."""
    edge_payloads: Payloads = MappingProxyType({})
    """Each link domain's rows, and the edge of each row."""
    targets: Mapping[str, Tensor] = MappingProxyType({})
    """What ``node_targets`` gives for the vertices."""
    strings: StringTable | None = None
    masks: Mapping[str, Tensor] = MappingProxyType({})

    def node_attrs(self, vertex: Array) -> dict[str, Tensor]:
        """For nodes that copy these vertices. Only the first ``V`` have targets or lie in masks."""
        rest = len(vertex) - self.num_vertices
        found = {"vertex": torch.from_numpy(vertex)}
        for name, rows in self.targets.items():
            found[name] = torch.cat([rows, no_targets(rows, rest)]) if rest else rows
        for name, rows in self.masks.items():
            found[name] = torch.cat([rows, rows.new_zeros(rest, *rows.shape[1:])])
        return found
