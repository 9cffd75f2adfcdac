"""One learned step from an item to its parents, and its training."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.utils.user_warnings import warn

FLOOR = 1e-3  # a link or a path that is less likely counts as absent
BLOCK = 2**22  # entries of the largest table of scores that is held at once

_SHARPNESS = 64.0
_ROUNDS = 40
_STEPS = 30  # of a round
_RIVALS = 32  # wrong parents that a child gains in a round, beyond the number of its true ones


class ParentStep(nn.Module):
    r"""The chance that item ``j`` is a parent of item ``i``: :math:`\sigma(c (u_i \cdot v_j - 1))`.

    Each pair is judged apart, so an item may have several parents, or none. Only the first
    ``num_parents`` items can be parents.
    """

    def __init__(self, num_items: int, num_parents: int, hidden_channels: int) -> None:
        super().__init__()
        self.child = nn.Parameter(torch.empty(num_items, hidden_channels))
        self.parent = nn.Parameter(torch.empty(num_parents, hidden_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        # Adam's first steps follow the gradient's signs, and so lead straight to a vector of signs.
        with torch.no_grad():
            self.child.zero_()
            self.parent.normal_().sign_().mul_(self.parent.size(1) ** -0.5)

    def forward(self, edge_index: Tensor) -> Tensor:
        """The logit of each column ``(child, parent)``."""
        u = self.child.index_select(0, edge_index[0])
        v = self.parent.index_select(0, edge_index[1])
        return _SHARPNESS * ((u * v).sum(1) - 1)

    def links(self, items: Tensor, limit: int | None = None) -> Tensor:
        """The pairs ``[2, E]`` above the floor, for each of ``items`` its ``limit`` best."""
        return torch.cat([items.new_empty(2, 0), *self._scan(items, limit)], dim=1)

    @torch.no_grad()
    def _scan(self, items: Tensor, limit: int | None) -> Iterator[Tensor]:
        least = 1 + _logit(FLOOR) / _SHARPNESS
        count = len(self.parent)
        # Few pairs pass, and the maximum of a stretch is far cheaper than a test of each entry.
        stretch = 128
        parent = F.pad(self.parent, (0, 0, 0, -count % stretch))
        size = max(1, BLOCK // max(1, len(parent)))
        # Writing to one buffer also keeps autocast away, whose rounding would lose links.
        buffer = parent.new_empty(min(size, len(items)), len(parent))
        for block in items.split(size) if count else ():
            table = torch.mm(self.child[block], parent.T, out=buffer[: len(block)])
            table = table.unflatten(1, (-1, stretch))
            best = table.amax(2)
            if not best.isfinite().all():
                raise ValueError("The embeddings hold NaN or infinity. Lower the learning rate.")
            row, part = (best > least).nonzero().T
            hit, place = (table[row, part] > least).nonzero().T
            row, column = row[hit], part[hit] * stretch + place
            if limit is not None and len(row) and row.bincount().max() > limit:
                table = table.flatten(1)
                keep = table[row, column] >= table.topk(limit).values[row, -1]
                row, column = row[keep], column[keep]
            yield torch.stack([block[row], column])

    def fit(self, edge_index: Tensor, depth: int) -> Tensor:
        """Descend on the edges and their rivals until a search of all pairs finds no mistake.

        Rivals are the wrong pairs that a search has found above the floor. An edge must be so
        sure that a path of ``depth`` edges keeps a score of 0.99. Returns the learned edges.
        """
        width, num_edges = len(self.parent), edge_index.size(1)
        if not num_edges:
            return edge_index
        sure = _logit(0.99 ** (1 / depth))
        limit = int(edge_index[0].bincount().max()) + _RIVALS
        rate = 0.06 * self.child.size(1) ** -0.5
        groups = [{"params": [self.child]}, {"params": [self.parent], "lr": rate / 8}]
        # Momentum would carry an edge far past its aim, to where the sigmoid has no slope.
        optimizer = torch.optim.Adam(groups, lr=rate, betas=(0.0, 0.8), fused=True)
        items = torch.arange(len(self.child), device=edge_index.device)
        pairs = edge_index
        for _ in range(_ROUNDS):
            for _ in range(_STEPS):
                optimizer.zero_grad()
                # Aiming past the bounds leaves room for the moves that other pairs cause.
                self._backward(pairs[:, :num_edges], 1, sure + 2)
                self._backward(pairs[:, num_edges:], -1, _logit(FLOOR) - 2)
                optimizer.step()
            found = self.links(items, limit)
            keys, known = found[0] * width + found[1], pairs[0] * width + pairs[1]
            with torch.no_grad():
                weak = int((self(edge_index) < sure).sum())
            mistakes = weak + int((~torch.isin(keys, known[:num_edges])).sum())
            if not mistakes:
                break
            pairs = torch.cat([pairs, found[:, ~torch.isin(keys, known)]], dim=1)
        else:
            warn(
                f"{mistakes} pairs are still wrong or unsure: hidden_channels="
                f"{self.child.size(1)} is too few for this hierarchy. Raise it."
            )
        optimizer.zero_grad()
        with torch.no_grad():
            return found[:, self(found) > 0]

    def _backward(self, pairs: Tensor, sign: int, aim: float) -> None:
        """Add the gradient of a hinge that pushes logits up (``sign=1``) or down to ``aim``."""
        with torch.no_grad():
            blocks = pairs.split(max(1, BLOCK // 16 // self.child.size(1)), dim=1)
            short = torch.cat([sign * (aim - self(block)) > 0 for block in blocks])
        for block in pairs[:, short].split(max(1, BLOCK // self.child.size(1)), dim=1):
            logit = self(block)
            F.huber_loss(logit, torch.full_like(logit, aim), "sum").backward()


def _logit(chance: float) -> float:
    return math.log(chance / (1 - chance))
