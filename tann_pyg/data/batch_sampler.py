"""Batches that are capped by their nodes."""

import copy
import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler, SequentialSampler

from tann_pyg.utils.arrays import Array, offsets


class Budget(NamedTuple):
    """What one batch may hold, and each tree's number of nodes."""

    nodes: int
    trees: int
    sizes: Array

    def fill(self, order: Array) -> list[Array]:
        """Each batch takes trees in this order while they fit, and at least one."""
        ptr, starts = offsets(self.sizes[order]), [0]
        while (start := starts[-1]) < len(order):
            fitting = int(ptr.searchsorted(ptr[start] + self.nodes, "right")) - 1
            starts.append(max(start + 1, min(fitting, start + self.trees)))
        return np.split(order, starts[1:-1]) if len(order) else []

    def most_batches(self, order: Array) -> int:
        """A number of batches that ``fill`` exceeds in no order of these trees."""
        # A batch that ends for lack of room overflows with the next one's first tree. So k such
        # batches use up at least as many trees as the largest would need, beside the k largest.
        largest = offsets(np.sort(self.sizes[order].clip(max=self.nodes + 1))[::-1])
        k = np.arange(len(order) if largest[-1] > self.nodes else 1)
        left = len(order) - np.maximum(k, largest.searchsorted(k * (self.nodes + 1) - largest[k]))
        return int((k - -left // self.trees)[left > 0].max(initial=0))


class NodeBatchSampler:
    """Cuts a sampler's order into batches within a ``Budget``.

    Every pass has the same number of batches, since schedulers and Lightning count them once.
    Under a ``DistributedSampler`` each rank cuts the order of all trees and takes its share of the
    batches, so all have equally many. The arguments are named as those of ``BatchSampler``, which
    lets Lightning make a copy around a sampler of its own.
    """

    def __init__(self, sampler: Iterable[int], batch_size: Budget, drop_last: bool = False) -> None:
        if drop_last:
            raise ValueError("Batches under max_nodes differ in size, so drop_last has no use.")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last
        self._rank, self._ranks = 0, 1
        is_fixed = isinstance(sampler, SequentialSampler)
        if isinstance(sampler, DistributedSampler):
            self._rank, self._ranks = sampler.rank, sampler.num_replicas
            is_fixed = type(sampler) is DistributedSampler and not sampler.shuffle
        order = self._order()
        needed = len(batch_size.fill(order)) if is_fixed else batch_size.most_batches(order)
        self._length = -(-needed // self._ranks)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[list[int]]:
        batches = self.batch_size.fill(self._order())
        if self._length and not batches:
            raise ValueError(
                "The sampler has no trees left. With max_nodes it is read once to count the "
                "batches, and again on each pass. For an iterator, pass list(sampler)."
            )
        # Only a sampler that draws other trees on each pass can need more.
        length = max(self._length, -(-len(batches) // self._ranks))
        batches = _split(batches, length * self._ranks)
        # With too few trees, some come twice, as in a DistributedSampler.
        for number in range(self._rank, length * self._ranks, self._ranks):
            yield batches[number % len(batches)].tolist()

    def _order(self) -> Array:
        sampler = self.sampler
        if isinstance(sampler, DistributedSampler):
            sampler = copy.copy(sampler)
            sampler.rank, sampler.num_replicas = 0, 1
            sampler.num_samples = sampler.total_size = len(sampler.dataset)  # type: ignore[arg-type]
        return np.fromiter(sampler, np.int64)


def _split(batches: list[Array], count: int) -> list[Array]:
    """Halve the batches with most trees until there are ``count``, or each has one tree."""
    starts = offsets(np.array([len(batch) for batch in batches], dtype=np.int64)).tolist()
    heap = [(-len(batch), start, batch) for batch, start in zip(batches, starts, strict=False)]
    heapq.heapify(heap)
    while len(heap) < min(count, starts[-1]):
        _, start, batch = heapq.heappop(heap)
        for half in np.array_split(batch, 2):
            heapq.heappush(heap, (-len(half), start, half))
            start += len(half)
    return [batch for _, _, batch in sorted(heap, key=lambda entry: entry[1])]
