"""Equal MLPs with stacked weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.nn.experts.sparse_rows import SparseRows
from tann_pyg.nn.experts.tiles import Tiles, linear
from tann_pyg.nn.ops.dropout import dropout
from tann_pyg.utils.arrays import Array, distinct, to_tensor
from tann_pyg.utils.transfers import beside


class MLPBank(nn.Module):
    """Many ReLU networks of one shape, run as one grouped product for each layer.

    Gradients are sparse, as an ``nn.Embedding(sparse=True)``'s are, so an idle expert cannot move.
    Train the bank with ``RowAdam``, ``torch.optim.SparseAdam`` or plain ``SGD``.

    Args:
        channels: The widths, from the input's to the output's.
        dropout: After each hidden layer.
        sparse_input: Whether samples are sparse. Only the weights of features that occur in a
            batch are then read and updated.
        residual: Whether to add the input to the output, as for a chain of experts.
        num_experts: ``TANN`` sets it.
    """

    def __init__(
        self,
        channels: Sequence[int],
        dropout: float = 0.0,
        sparse_input: bool = False,
        residual: bool = False,
        num_experts: int = 1,
    ) -> None:
        super().__init__()
        if len(channels) < 2 or min(channels) < 1:
            raise ValueError(f"channels must be two or more positive widths, not {channels}.")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout!r}.")
        if residual and (sparse_input or channels[0] != channels[-1]):
            raise ValueError("A residual bank needs dense input that is as wide as its output.")
        self.channels = list(channels)
        self.dropout = dropout
        self.sparse_input = sparse_input
        self.residual = residual
        self.resize(num_experts)

    def resize(self, num_experts: int) -> None:
        """Hold that many new experts."""
        self.num_experts = num_experts
        shapes = [(num_experts, before * after) for before, after in pairwise(self.channels)]
        if self.sparse_input:
            shapes[0] = (num_experts * self.channels[0], self.channels[1])
        empty = next(self.parameters(), torch.empty(0)).new_empty  # keeps the type and device
        # DistributedDataParallel expects sparse gradients from embeddings alone.
        self.weights = nn.ModuleList(_table(empty(shape)) for shape in shapes)
        self.biases = nn.ModuleList(_table(empty(num_experts, n)) for n in self.channels[1:])
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for width, weight, bias in zip(self.channels, self.weights, self.biases, strict=False):
            for parameter in (*weight.parameters(), *bias.parameters()):
                nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)

    @torch.no_grad()
    def select(self, experts: Array, silent: Array | None = None) -> "MLPBank":
        """A bank of copies of these experts. Those marked ``silent`` get a last layer of zeros."""
        with torch.device("meta"):
            bank = MLPBank(
                self.channels, self.dropout, self.sparse_input, self.residual, len(experts)
            )
        state = {}
        for name, value in self.state_dict().items():
            copies = value.view(self.num_experts, -1)[experts]
            if silent is not None and name.endswith(f".{len(self.weights) - 1}.weight"):
                copies[silent] = 0
            state[name] = copies.view(-1, value.size(1))
        bank.load_state_dict(state, assign=True)
        return bank.train(self.training)

    @torch.no_grad()
    def adopt(self, experts: Array, other: "MLPBank", theirs: Array) -> None:
        """Overwrite some experts with those of another bank."""
        for own, given in zip(self.parameters(), other.parameters(), strict=True):
            own.view(self.num_experts, -1)[experts] = given.view(other.num_experts, -1)[theirs]

    def forward(self, x: Tensor | SparseRows, expert: Array, rows: Array | None = None) -> Tensor:
        if isinstance(x, SparseRows) != self.sparse_input or x.shape[1:] != (self.channels[0],):
            kinds = ("dense", "sparse")
            raise ValueError(
                f"The bank takes {kinds[self.sparse_input]} samples of {self.channels[0]} "
                f"features, not {kinds[isinstance(x, SparseRows)]} ones of shape {list(x.shape)}."
            )
        if isinstance(x, SparseRows):
            x, rows = self._read_sparse(x if rows is None else x.select(rows), expert), None
        else:
            like = next(self.parameters())
            x = beside(x if x.is_floating_point() else x.to(like.dtype), like)
        widths = self.channels[self.sparse_input :]
        tiles = Tiles(expert, sum(before * after for before, after in pairwise(widths)), x.device)
        active, dtype = to_tensor(tiles.active, x.device), x.dtype

        def shares(table: Any) -> Sequence[Tensor]:
            # The weights follow the input's type, so that prediction can run in double precision.
            return tiles.split(torch.embedding(table.weight, active, sparse=True).to(dtype))

        biases = [shares(table) for table in self.biases]
        weights = [shares(table) for table in [*self.weights][self.sparse_input :]]
        blocks = []
        for block, first in enumerate(tiles.gather(x, rows)):
            h = first + biases[0][block].unsqueeze(1) if self.sparse_input else first
            for layer, weight in enumerate(weights, self.sparse_input):
                if layer:
                    h = dropout(h.relu(), self.dropout, self.training)
                h = linear(h, weight[block].view(h.size(0), -1, h.size(2)), biases[layer][block])
            blocks.append(h + first if self.residual else h)
        return tiles.scatter(blocks)

    def _read_sparse(self, x: SparseRows, expert: Array) -> Tensor:
        table: Any = self.weights[0].weight
        wanted = (expert * x.width).repeat(np.diff(x.ptr)) + x.columns
        if table.requires_grad and torch.is_grad_enabled():
            # The gradient then has a row for each feature, and not for each of its occurrences.
            first, place = distinct(wanted)
            table = self.weights[0](to_tensor(wanted[first], table.device))
            wanted = place
        x = x._replace(columns=wanted, values=beside(x.values, table), width=len(table))
        return (x @ table).to(x.values.dtype)

    def __repr__(self) -> str:
        return f"MLPBank({self.channels}, num_experts={self.num_experts})"


def _table(weight: Tensor) -> nn.Embedding:
    return nn.Embedding.from_pretrained(weight, freeze=False, sparse=True)
