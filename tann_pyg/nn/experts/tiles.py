"""Samples arranged by expert, so that one batched product serves all experts."""

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array, inverse, offsets, ranges, stable_order


class Tiles:
    """Equal blocks of samples, each for one expert.

    A busy expert gets several, so that padding never exceeds a few times the batch.
    """

    def __init__(self, expert: Array, device: torch.device) -> None:
        order, counts = stable_order(expert), np.bincount(expert)
        active = counts.nonzero()[0]
        counts = counts[active]
        height = counts.max()
        if height * len(active) > 4 * len(expert):
            height = -(-2 * len(expert) // len(active))
        num_tiles = -(-counts // height)
        starts = offsets(num_tiles)[:-1] * height
        slots = ranges(starts, counts)
        # Padding repeats a sample of the same expert, so that no other can spoil its gradient.
        sample = order[offsets(counts)[:-1]].repeat(num_tiles * height)
        sample[slots] = order

        self.device = device
        self.active = active
        """The experts that have samples, ascending."""
        self._sample = sample
        self._height = int(height)
        self._slot = torch.as_tensor(slots[inverse(order)], device=device)
        self._owner = None
        if num_tiles.max() > 1:
            self._owner = torch.as_tensor(np.arange(len(active)).repeat(num_tiles), device=device)

    def gather(self, x: Tensor, rows: Array | None) -> Tensor:
        """``[tiles, height, F]``."""
        index = torch.as_tensor(self._sample if rows is None else rows[self._sample])
        return x.index_select(0, index.to(self.device)).view(-1, self._height, x.size(1))

    def each(self, values: Tensor) -> Tensor:
        """From a row for each active expert to a row for each tile."""
        return values if self._owner is None else values.index_select(0, self._owner)

    def linear(self, h: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Apply ``[active, out, in]`` weights and ``[active, out]`` biases."""
        # With the weights on the left, their gradient comes out in their own layout.
        weight, h = self.each(weight), h.mT
        return (weight.bmm(h) if bias is None else self.each(bias)[..., None].baddbmm(weight, h)).mT

    def scatter(self, h: Tensor) -> Tensor:
        """Back to a row per sample, in their order."""
        return h.flatten(0, 1).index_select(0, self._slot)
