"""Samples arranged by expert, so that one batched product serves many experts."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from tann_pyg.nn.ops import products
from tann_pyg.utils.arrays import Array, offsets, ranges, stable_order, to_tensor

# Multiplications that a block may waste on padding: about the cost of starting another block.
_WASTE_ON_CPU, _WASTE_ELSEWHERE = 2**21, 2**26


class Tiles:
    """A tile of samples for each expert that has any, in blocks of tiles of one height.

    Args:
        expert: Each sample's.
        size: The multiplications that an expert spends on a sample.
    """

    def __init__(self, expert: Array, size: int, device: torch.device) -> None:
        counts = np.bincount(expert)
        self.active = counts.nonzero()[0]
        """The experts that have samples, in the order of their tiles."""
        self.sizes = [1]
        """Each block's number of tiles."""
        self._heights, self._device = [len(expert)], device
        self._sample: Array | None = None
        self._slot: Array | None = None
        if len(self.active) == 1:
            return
        waste = _WASTE_ON_CPU if device.type == "cpu" else _WASTE_ELSEWHERE
        self.active, self.sizes, self._heights = _blocks(
            self.active, counts, waste // max(size, 256)
        )
        order, first, counts = (
            stable_order(expert),
            offsets(counts)[self.active],
            counts[self.active],
        )
        heights = np.array(self._heights).repeat(self.sizes)
        samples, slots = order[ranges(first, counts)], ranges(heights.cumsum() - heights, counts)
        # Padding repeats a sample of the same expert, so that no other can spoil its gradient.
        self._sample, self._slot = order[first].repeat(heights), np.empty_like(slots)
        self._sample[slots], self._slot[samples] = samples, slots

    def gather(self, x: Tensor, rows: Array | None) -> Iterable[Tensor]:
        """``[tiles, height, F]`` for each block."""
        if self._sample is not None:
            rows = self._sample if rows is None else rows[self._sample]
        if rows is None:
            return [x[None]]
        index, shapes = self._tensor(rows), list(zip(self.sizes, self._heights, strict=True))
        lengths = [size * height for size, height in shapes]
        parts: Iterable[Tensor]
        if x.requires_grad:  # each gathering would have a gradient as large as x
            parts = _split(x.index_select(0, index), lengths)
        else:  # a block is used while it is in the cache
            parts = (x.index_select(0, part) for part in _split(index, lengths))
        return (part.view(*shape, x.size(1)) for part, shape in zip(parts, shapes, strict=True))

    def split(self, values: Tensor) -> Sequence[Tensor]:
        """Each block's share of a row for each active expert."""
        return _split(values, self.sizes)

    def scatter(self, blocks: list[Tensor]) -> Tensor:
        """Back to a row per sample, in their order."""
        h = torch.cat([h.flatten(0, 1) for h in blocks]) if blocks[1:] else blocks[0].flatten(0, 1)
        return h if self._slot is None else h.index_select(0, self._tensor(self._slot))

    def _tensor(self, index: Array) -> Tensor:
        return to_tensor(index, self._device)


def linear(h: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply ``[tiles, out, in]`` weights and ``[tiles, out]`` biases to a block."""
    if h.size(0) == 1:
        bias = None if bias is None else bias.squeeze(0)
        return products.linear(h.squeeze(0), weight.squeeze(0), bias)[None]
    if bias is not None and not weight.requires_grad:
        return bias.unsqueeze(1).baddbmm(h, weight.mT)
    # With the weights on the left the product is slower, but their gradient has their own layout.
    return (weight.bmm(h.mT) if bias is None else bias.unsqueeze(2).baddbmm(weight, h.mT)).mT


def _blocks(active: Array, counts: Array, spare: int) -> tuple[Array, list[int], list[int]]:
    """The experts in order, and the blocks' sizes and heights. Each pads ``spare`` rows at most."""
    if (height := int(counts.max())) * len(active) - counts.sum() <= spare:
        return active, [len(active)], [height]
    active = active[(-counts[active]).argsort(kind="stable")]
    left, sizes, heights = counts[active], [], []
    while len(left):
        heights.append(int(left[0]))
        sizes.append(int((left[0] - left).cumsum().searchsorted(spare, "right")))
        left = left[sizes[-1] :]
    return active, sizes, heights


def _split(values: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    # Unlike those of split, these parts may be changed in place, as by ReLU(inplace=True).
    return values.unsafe_split_with_sizes(sizes) if len(sizes) > 1 else [values]
