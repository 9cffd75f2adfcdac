"""The parent step, repeated until it finds nothing new."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tann_pyg.nn.ancestors.parent_step import BLOCK, FLOOR, ParentStep


def best_paths(step: ParentStep, index: Tensor) -> Tensor:
    """For each item of ``index``, the chance of its likeliest path to each item: sparse ``[B, N]``.

    The path to the item itself is empty, and so has the chance 1.
    """
    num_items, num_parents = len(step.child), len(step.parent)
    links = _links_above(step, index)
    chance = F.logsigmoid(step(links)).exp()  # sigmoid's own gradient rounds to 0 at a sure link
    counts = links[0].bincount(minlength=num_items)
    ends = counts.cumsum(0)
    # Starting from the links' scores keeps even a root's result in the autograd graph.
    keys, scores = [index[:0]], [chance[:0]]
    size = max(1, BLOCK // max(1, num_parents))
    # One table for all blocks: new ones, amid the small results, would fragment the heap.
    best = chance.new_empty(min(size, len(index)), num_parents)
    for first in range(0, len(index), size):
        item = index[first : first + size]
        row, score = torch.arange(len(item), device=item.device), chance.new_ones(len(item))
        best.fill_(FLOOR)
        while len(item):
            keys.append((first + row) * num_items + item)
            scores.append(score)
            count = counts[item]
            source = torch.repeat_interleave(count)
            link = (ends[item] - count.cumsum(0))[source] + torch.arange(
                len(source), device=item.device
            )
            key = row[source] * num_items + links[1, link]
            key, score = _maxima(key, score[source] * chance[link])
            row, item = key // num_items, key % num_items
            # Only a better path goes on. None gains by a cycle, so this ends for any weights.
            better = score > best[row, item]
            row, item, score = row[better], item[better], score[better]
            best[row, item] = score.detach()
    key, score = _maxima(torch.cat(keys), torch.cat(scores))
    return torch.sparse_coo_tensor(
        torch.stack([key // num_items, key % num_items]),
        score,
        (len(index), num_items),
        device=score.device,
        is_coalesced=True,
        check_invariants=False,
    )


class ParentPaths:
    """``best_paths`` from all parents, transposed, and kept for as long as the weights stay."""

    def __init__(self) -> None:
        self._weights, self._paths = torch.empty(0), torch.empty(0)

    def __call__(self, step: ParentStep) -> Tensor:
        index = torch.arange(len(step.parent), device=step.parent.device)
        if torch.is_grad_enabled() and (step.child.requires_grad or step.parent.requires_grad):
            return best_paths(step, index).t().coalesce()
        with torch.inference_mode(False), torch.no_grad():
            # A tensor's version would miss an edit through .data.
            now, kept = torch.cat([step.child[index], step.parent]), self._weights
            if (now.device, now.dtype) != (kept.device, kept.dtype) or not now.equal(kept):
                self._paths, self._weights = best_paths(step, index).t().coalesce(), now
        return self._paths


def _links_above(step: ParentStep, index: Tensor) -> Tensor:
    """The links of all that ``index`` leads to, by child. Each item is searched once."""
    seen = torch.zeros(len(step.child), dtype=torch.bool, device=index.device)
    found, frontier = [index.new_empty(2, 0)], index.unique()
    while len(frontier):
        seen[frontier] = True
        found.append(step.links(frontier))
        reached = found[-1][1].unique()
        frontier = reached[~seen[reached]]
    links = torch.cat(found, dim=1)
    return links[:, links[0].argsort(stable=True)]


def _maxima(key: Tensor, score: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct keys, ascending, and the highest score of each."""
    key, group = key.unique(return_inverse=True)
    return key, score.new_zeros(len(key)).scatter_reduce(0, group, score, "amax")
