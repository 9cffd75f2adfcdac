"""The first step for an item that is given by its features, and its training."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.nn.ancestors.feature_encoders import DenseEncoder, Features, SparseEncoder
from tann_pyg.nn.experts import SparseRows
from tann_pyg.utils.arrays import to_array

_CHANNELS = 128
_EPOCHS = 6
_MIN_STEPS = 150
_BATCH = 1024
_SAMPLED = 3072  # parents that a batch is compared with, beside its own
_DROPOUT = 0.4


class FeatureStep(nn.Module):
    r"""The chance of each parent: :math:`n(x)\,\mathrm{softmax}_j(t \cos(f(x), k_j) + b_j)`.

    The softmax says which parent, and :math:`n(x) \ge 1` how many there are.

    Args:
        num_used: For sparse features, how many of the columns occur in training.
    """

    sharpness: Tensor

    def __init__(self, in_channels: int, num_parents: int, num_used: int | None) -> None:
        super().__init__()
        self.encoder = (
            DenseEncoder(in_channels, _CHANNELS)
            if num_used is None
            else SparseEncoder(num_used, _CHANNELS)
        )
        self.key = nn.Parameter(torch.zeros(num_parents, _CHANNELS))
        self.bias = nn.Parameter(torch.zeros(num_parents))
        self.more = nn.Linear(_CHANNELS, 1)
        nn.init.constant_(self.more.bias, -4.0)
        self.register_buffer("sharpness", torch.tensor(1.0))

    def forward(self, x: Features) -> Tensor:
        """``[B, num_parents]``."""
        h = F.normalize(self.encoder(x))
        if not h.isfinite().all():
            raise ValueError("The features overflow: they are far larger than those in training.")
        chance = (self.sharpness * self._logits(h, self.key, self.bias)).softmax(1)
        return (chance * (1 + F.softplus(self.more(h)))).clamp(max=1)

    def _logits(self, h: Tensor, key: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, h, F.normalize(key).T, alpha=5 + math.log(len(self.key)))

    def fit(self, x: Features, item: Tensor, edge_index: Tensor, above: sp.csr_array) -> None:
        """Learn the edges of the items that have features.

        Args:
            x: The features.
            item: Whose they are, row by row. An item may have several rows.
            edge_index: The direct edges.
            above: The parents' learned ancestors, ``[num_parents, num_parents]``.
        """
        num_parents = len(self.key)
        size = max(int(item.max()), int(edge_index.max())) + 1
        owner = _incidence(torch.stack([torch.arange(len(item)), item]), (len(item), size))
        pairs = (owner @ _incidence(edge_index, (size, num_parents))).nonzero()
        row, parent = torch.from_numpy(np.stack(pairs)).long()
        described = owner.T.tocsr()[:num_parents]
        self.encoder.fit(x)

        def encode(rows: Tensor, parents: Tensor, dropout: float) -> tuple[Tensor, Tensor]:
            """The rows' directions, and the parents' keys.

            A key adds up a vector for each ancestor and the parent's own features, which lets a
            parent with few children learn from its kin and from its description.
            """
            own = described[to_array(parents)].tocoo()
            h = self.encoder(x[np.concatenate([to_array(rows), own.col])], dropout)
            key = 0.4 * (SparseRows.from_matrix(above[to_array(parents)]) @ self.key)
            key = key.index_add(0, torch.from_numpy(own.row), h[len(rows) :])
            return F.normalize(h[: len(rows)]), key

        def logits(edges: Tensor, parents: Tensor, dropout: float) -> tuple[Tensor, Tensor]:
            h, key = encode(row[edges], parents, dropout)
            table = self._logits(h, key, self.bias[parents])
            # An item resembles nothing more than itself, but is not its own parent.
            itself = (item[row[edges], None] == parents).nonzero(as_tuple=True)
            return h, table.index_put_(itself, torch.tensor(-1e4))

        nn.init.normal_(self.key, std=0.01)
        groups: list[dict[str, Any]] = [
            {"params": [*self.encoder.parameters()], "lr": self.encoder.learning_rate},
            {"params": [self.key, self.bias, *self.more.parameters()]},
        ]
        optimizer = torch.optim.Adam(groups, lr=0.06, fused=True)
        batch = min(_BATCH, max(32, len(row) // 20))
        steps = max(_MIN_STEPS, _EPOCHS * len(row) // batch)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
        everyone = torch.arange(num_parents)
        extra = row.bincount()[row] - 1.0
        share = min(1.0, _SAMPLED / num_parents)
        # The chance that a parent is among a batch's candidates, which the softmax corrects for.
        missed = (1 - parent.bincount(minlength=num_parents) / len(row)) ** batch * (1 - share)

        def train(edges: Tensor, steps: int) -> None:
            epochs = math.ceil(steps * batch / len(edges))
            order = torch.cat([edges[torch.randperm(len(edges))] for _ in range(epochs)])
            for chosen in order.split(batch)[:steps]:
                drawn = everyone[torch.rand(num_parents) < share]
                parents, target = torch.cat([parent[chosen], drawn]).unique(return_inverse=True)
                h, table = logits(chosen, parents, _DROPOUT)
                loss = F.cross_entropy(table - (-missed[parents]).log1p(), target[: len(chosen)])
                more = F.softplus(self.more(h.detach())[:, 0])
                # A row stands here once for each of its parents, and must count once in all.
                miscount = F.poisson_nll_loss(more, extra[chosen], False, reduction="none")
                (loss + (miscount / (1 + extra[chosen])).mean()).backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()

        # Some items sit out most of the training, to show how far the scores can be trusted.
        children = item[row].unique()
        held = children[torch.randperm(len(children))[: min(1000, len(children) // 10)]]
        is_held = torch.isin(item[row], held) & (len(held) >= 10)
        train((~is_held).nonzero()[:, 0], steps - steps // 4)
        if is_held.any():
            with torch.no_grad():
                edges = is_held.nonzero()[:, 0]
                edges = edges[torch.randperm(len(edges))[:_BATCH]]
                table = logits(edges, everyone, 0.0)[1]
                trials = 2 ** torch.linspace(-2, 1, 25)
                losses = torch.stack([F.cross_entropy(t * table, parent[edges]) for t in trials])
                self.sharpness.copy_(trials[losses.argmin()])
        train(torch.arange(len(row)), steps // 4)
        with torch.no_grad():
            self.key.copy_(encode(row[:0], everyone, 0.0)[1])


def _incidence(index: Tensor, shape: tuple[int, int]) -> sp.csr_array:
    return sp.csr_array((np.ones(index.size(1), np.float32), tuple(to_array(index))), shape=shape)
