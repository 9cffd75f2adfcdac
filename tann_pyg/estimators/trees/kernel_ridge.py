"""The kernel path: ridge regression on how alike a tree is to each training tree."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.trees.column_kinds import Layout, find_layouts
from tann_pyg.estimators.trees.feature_statistics import profile_scores, take_profiles
from tann_pyg.estimators.trees.subtree_counts import census_scores, take_census
from tann_pyg.utils.arrays import Array, commonest, offsets, stable_order, to_array

_MOST_REFERENCES = 5000  # the solution takes cubic time in these
_MOST_MARKS = 1_000_000
_RIDGES = (0.01, 0.05, 0.25, 1.0, 4.0)
_SHARPNESS = 1.5
_COMMON = 40  # a mark in more than one of so many trees is cheaper in a dense product
_DENSE_COLUMNS = 2048


@dataclass
class Kernel:
    r"""Two trees are as alike as :math:`e^{-d} (1 + s) / 2`.

    :math:`d` is the distance between their profiles, each number taken as its rank among the
    references. :math:`s` is the share of subtrees that they have in common.
    """

    layouts: dict[str, Layout]
    profiles: Tensor
    """``[R, C]``, of the ``R`` reference trees."""
    marks: Array
    """``[M]``, ascending."""
    holders: scipy.sparse.csr_array
    """``[M, R]``, which references have each mark, over the root of how many marks they have."""
    reach: float = 1.0
    """The distance that counts as 1."""
    coefficients: Tensor = field(default_factory=lambda: torch.empty(0))
    """``[R, out_channels]``."""

    @classmethod
    def for_trees(
        cls, trees: NeuroTreeDataset, objective: Objective, held: Array
    ) -> tuple["Kernel", Tensor]:
        """A kernel for these training trees, and its outputs for those that choose the blend.

        No tree's output rests on its own target.
        """
        others = np.setdiff1d(np.arange(len(trees)), held)
        order = np.concatenate([held, others[torch.randperm(len(others)).numpy()]])
        chosen, rest = np.sort(order[:_MOST_REFERENCES]), order[_MOST_REFERENCES:]
        kernel, left_out = cls.fit(trees, objective, chosen)
        outputs = left_out.new_zeros(len(trees), left_out.size(1))
        outputs[chosen] = left_out
        if len(rest) and not len(held):
            outputs[rest] = torch.cat([kernel(batch) for batch in trees[rest.tolist()].scan()])
        return kernel, outputs

    @classmethod
    def fit(
        cls, trees: NeuroTreeDataset, objective: Objective, chosen: Array
    ) -> tuple["Kernel", Tensor]:
        """A kernel with the ``chosen`` trees as references, and their leave-one-out outputs."""
        trees = trees[chosen.tolist()]
        layouts = find_layouts(trees.batch(hints=False))
        profiles, found, tree = list[Tensor](), [], []
        for batch in trees.scan():
            marks, owner = take_census(batch, layouts)
            found.append(marks)
            tree.append(owner + sum(len(earlier) for earlier in profiles))
            profiles.append(take_profiles(batch, layouts))
        marks, row, counts = np.unique(
            np.concatenate(found), return_inverse=True, return_counts=True
        )
        kept = commonest(counts, _MOST_MARKS)
        holders = _unit_rows(np.concatenate(tree), row, (len(chosen), len(marks))).T.tocsr()[kept]
        kernel = cls(layouts, torch.cat(profiles), marks[kept], holders)

        distances = torch.cdist(kernel._ranks, kernel._ranks, p=1)
        kernel.reach = float(distances.mean()) / _SHARPNESS or 1.0
        likeness = kernel._likeness(distances, holders.T.tocsr()).fill_diagonal_(1)
        coefficients, left_out = _ridge(
            likeness, objective.residuals(chosen), objective.weights[chosen]
        )
        scale = objective.best_blend(left_out[None], chosen)
        kernel.coefficients = scale * coefficients
        return kernel, scale * left_out

    def __call__(self, batch: NeuroTree) -> Tensor:
        """``[B, out_channels]``, what to add to the prior for new trees."""
        distances = self._distances(take_profiles(batch, self.layouts))
        likeness = self._likeness(distances, self._rows(*self._census(batch)))
        return likeness.to(self.coefficients.dtype) @ self.coefficients

    def scores(self, batch: NeuroTree, direction: Tensor) -> Array:
        """``[N]``, what each node does for the outputs times its tree's ``direction``.

        Shared subtrees add up. A profile acts through its slope, taken over the references' spread.
        """
        profiles, (column, tree) = take_profiles(batch, self.layouts), self._census(batch)
        distances, rows = self._distances(profiles), self._rows(column, tree)
        worth = direction @ self.coefficients.t()
        by_shared = to_array(worth * (distances / -self.reach).exp() / 2)
        by_distance = worth * self._likeness(distances, rows) / -self.reach

        step = self.profiles.std(dim=0, correction=0)
        above, below = self._rank(profiles + step), self._rank(profiles - step)
        slopes, parts = torch.zeros_like(profiles), np.zeros(len(column))
        order, starts = stable_order(tree), offsets(np.bincount(tree))
        for number, (start, stop) in enumerate(pairwise(starts)):
            rise = (above[number] - self._ranks).abs() - (below[number] - self._ranks).abs()
            slopes[number] = by_distance[number] @ rise.to(by_distance.dtype)
            own = order[start:stop]
            own = own[column[own] < len(self.marks)]
            parts[own] = self.holders[column[own]] @ by_shared[number] / (stop - start) ** 0.5
        slopes /= 2 * step.where(step > 0, 1)
        by_marks = census_scores(batch, self.layouts, parts)
        return by_marks + profile_scores(batch, self.layouts, slopes)

    def _census(self, batch: NeuroTree) -> tuple[Array, Array]:
        """Each mark's column, and its tree. One further column takes the unknown marks."""
        marks, tree = take_census(batch, self.layouts)
        column = self.marks.searchsorted(marks)
        column[self.marks.take(column, mode="clip") != marks] = len(self.marks)
        return column, tree

    def _rows(self, column: Array, tree: Array) -> scipy.sparse.csr_array:
        """Unknown marks count towards a tree's size."""
        return _unit_rows(tree, column, (tree.max() + 1, len(self.marks) + 1))[:, :-1]

    def _distances(self, profiles: Tensor) -> Tensor:
        return torch.cdist(self._rank(profiles), self._ranks, p=1)

    def _rank(self, profiles: Tensor) -> Tensor:
        """Each number as its rank among the references'."""
        values = profiles.t().contiguous()
        sides = (torch.searchsorted(self._ascending, values, right=side) for side in (False, True))
        return torch.add(*sides).t().float().contiguous() / len(self.profiles)

    @cached_property
    def _ascending(self) -> Tensor:
        return self.profiles.t().contiguous().sort().values

    @cached_property
    def _ranks(self) -> Tensor:
        return self._rank(self.profiles)

    def _likeness(self, distances: Tensor, rows: scipy.sparse.csr_array) -> Tensor:
        used, column, counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
        holders, shape = self.holders[used], (len(used), rows.shape[0])
        by_mark = scipy.sparse.csc_array((rows.data, column, rows.indptr), shape).tocsr()
        is_common = (counts - 1) * np.diff(holders.indptr) * _COMMON**2 > distances.numel()
        shared = torch.from_numpy((by_mark[~is_common].T @ holders[~is_common]).toarray())
        common = is_common.nonzero()[0]
        for start in range(0, len(common), _DENSE_COLUMNS):
            block = common[start : start + _DENSE_COLUMNS]
            own, theirs = (torch.from_numpy(each[block].toarray()) for each in (by_mark, holders))
            shared.addmm_(own.t(), theirs)  # NumPy's threads would spin on, in torch's way
        return (distances / -self.reach).exp_().mul_(shared.add_(1)).div_(2)

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this kernel again."""
        holders = self.holders.data, self.holders.indices, self.holders.indptr
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "layouts": {domain: list(layout) for domain, layout in self.layouts.items()},
            "marks": torch.from_numpy(self.marks),
            "holders": [torch.from_numpy(part) for part in holders],
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "Kernel":
        """The kernel that ``describe`` described."""
        shape = len(saved["marks"]), len(saved["profiles"])
        holders = scipy.sparse.csr_array(tuple(part.numpy() for part in saved["holders"]), shape)
        holders.check_format(full_check=True)
        layouts = {domain: Layout(*layout) for domain, layout in saved["layouts"].items()}
        saved = saved | {"layouts": layouts, "marks": saved["marks"].numpy(), "holders": holders}
        return cls(**saved)


def _unit_rows(tree: Array, column: Array, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    values = (np.bincount(tree) ** -0.5).astype(np.float32)[tree]
    return scipy.sparse.csr_array((values, (tree.astype(np.int32), column.astype(np.int32))), shape)


def _ridge(likeness: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Coefficients and leave-one-out outputs, under the ridge whose outputs are best."""
    solutions: list[tuple[float, Tensor, Tensor]] = []
    for ridge in reversed(_RIDGES):
        system = likeness.clone()
        system.diagonal().add_(ridge / weights.clamp(min=1e-9))
        factor, failed = torch.linalg.cholesky_ex(system)
        if failed:
            break
        inverse = torch.cholesky_inverse(factor)
        coefficients = inverse @ targets.to(inverse.dtype)
        errors = coefficients / inverse.diagonal()[:, None]
        loss = float((weights * errors.square().sum(dim=1)).sum())
        if solutions and loss > solutions[-1][0]:
            break
        solutions.append((loss, coefficients.to(targets.dtype), targets - errors.to(targets.dtype)))
    return solutions[-1][1:]
