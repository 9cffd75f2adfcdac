"""The member for graphs: kernel ridge regression, on shared subtrees and feature statistics."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.trees.column_kinds import Layout, find_layouts
from tann_pyg.estimators.trees.feature_statistics import feature_statistics, statistics_scores
from tann_pyg.estimators.trees.member import Member, TrainingSet
from tann_pyg.estimators.trees.subtree_counts import count_subtrees, subtree_scores
from tann_pyg.utils.arrays import Array, commonest, offsets, stable_order, to_array

_MOST_REFERENCES = 5000  # the solution takes cubic time in these
_MOST_MARKS = 1_000_000
_RIDGES = (0.01, 0.05, 0.25, 1.0, 4.0)
_SHARPNESS = 1.5
_COMMON = 40  # a mark in more than one of so many trees is cheaper in a dense product
_DENSE_COLUMNS = 2048


@dataclass
class KernelRidge(Member):
    r"""The similarity of two trees is :math:`e^{-d} (1 + s) / 2`.

    :math:`s` is the normalised Weisfeiler-Lehman optimal assignment kernel, the share of subtrees
    that they have in common. :math:`d` is the distance between their feature statistics, each
    number taken as its rank among the reference trees'.
    """

    key, names = "wl_kernel", ("wl_kernel",)
    stops_early = False  # the loss barely moves until the network catches up

    layouts: dict[str, Layout]
    statistics: Tensor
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
    def for_trees(cls, data: TrainingSet) -> tuple[Self, Tensor]:
        """Only the trees that choose the members' weights get outputs."""
        trees, objective, held = data.trees, data.objective, data.held
        others = np.setdiff1d(np.arange(len(trees)), held)
        order = np.concatenate([held, others[torch.randperm(len(others)).numpy()]])
        chosen, rest = np.sort(order[:_MOST_REFERENCES]), order[_MOST_REFERENCES:]
        kernel, left_out = cls.fit(trees, objective, chosen, data.groups[chosen])
        outputs = left_out.new_zeros(len(trees), left_out.size(1))
        outputs[chosen] = left_out
        if len(rest) and not len(held):
            outputs[rest] = torch.cat(
                [kernel.encode(batch) for batch in trees[rest.tolist()].scan()]
            )
        return kernel, outputs

    @classmethod
    def fit(
        cls, trees: NeuroTreeDataset, objective: Objective, chosen: Array, groups: Array
    ) -> tuple[Self, Tensor]:
        """A kernel with the ``chosen`` trees as references, and their leave-one-out outputs."""
        trees = trees[chosen.tolist()]
        layouts = find_layouts(trees.batch(hints=False))
        statistics, found, tree = list[Tensor](), [], []
        for batch in trees.scan():
            marks, owner = count_subtrees(batch, layouts)
            found.append(marks)
            tree.append(owner + sum(len(earlier) for earlier in statistics))
            statistics.append(feature_statistics(batch, layouts))
        marks, row, counts = np.unique(
            np.concatenate(found), return_inverse=True, return_counts=True
        )
        kept = commonest(counts, _MOST_MARKS)
        holders = _unit_rows(np.concatenate(tree), row, (len(chosen), len(marks))).T.tocsr()[kept]
        kernel = cls(layouts, torch.cat(statistics), marks[kept], holders)

        distances = torch.cdist(kernel._ranks, kernel._ranks, p=1)
        kernel.reach = float(distances.mean()) / _SHARPNESS or 1.0
        similarity = kernel._similarity(distances, holders.T.tocsr()).fill_diagonal_(1)
        coefficients, left_out = _ridge(
            similarity, objective.residuals(chosen), objective.weights[chosen], groups
        )
        scale = objective.best_blend(left_out[None], chosen)
        kernel.coefficients = scale * coefficients
        return kernel, scale * left_out

    def encode(self, batch: NeuroTree) -> Tensor:
        distances = self._distances(feature_statistics(batch, self.layouts))
        similarity = self._similarity(distances, self._rows(*self._marks_of(batch)))
        return similarity.to(self.coefficients.dtype) @ self.coefficients

    def scores(self, batch: NeuroTree, directions: Tensor) -> Array:
        """Shared subtrees add up. A statistic acts by its slope over the references' spread."""
        statistics, (column, tree) = feature_statistics(batch, self.layouts), self._marks_of(batch)
        distances, rows = self._distances(statistics), self._rows(column, tree)
        worth = directions[0] @ self.coefficients.t()
        by_shared = to_array(worth * (distances / -self.reach).exp() / 2)
        by_distance = worth * self._similarity(distances, rows) / -self.reach

        step = self.statistics.std(dim=0, correction=0)
        above, below = self._rank(statistics + step), self._rank(statistics - step)
        slopes, parts = torch.zeros_like(statistics), np.zeros(len(column))
        order, starts = stable_order(tree), offsets(np.bincount(tree))
        for number, (start, stop) in enumerate(pairwise(starts)):
            rise = (above[number] - self._ranks).abs() - (below[number] - self._ranks).abs()
            slopes[number] = by_distance[number] @ rise.to(by_distance.dtype)
            own = order[start:stop]
            own = own[column[own] < len(self.marks)]
            parts[own] = self.holders[column[own]] @ by_shared[number] / (stop - start) ** 0.5
        slopes /= 2 * step.where(step > 0, 1)
        by_marks = subtree_scores(batch, self.layouts, parts)
        return by_marks + statistics_scores(batch, self.layouts, slopes)

    def _marks_of(self, batch: NeuroTree) -> tuple[Array, Array]:
        """Each mark's column, and its tree. One further column takes the unknown marks."""
        marks, tree = count_subtrees(batch, self.layouts)
        column = self.marks.searchsorted(marks)
        column[self.marks.take(column, mode="clip") != marks] = len(self.marks)
        return column, tree

    def _rows(self, column: Array, tree: Array) -> scipy.sparse.csr_array:
        """Unknown marks count towards a tree's size."""
        return _unit_rows(tree, column, (tree.max() + 1, len(self.marks) + 1))[:, :-1]

    def _distances(self, statistics: Tensor) -> Tensor:
        return torch.cdist(self._rank(statistics), self._ranks, p=1)

    def _rank(self, statistics: Tensor) -> Tensor:
        """Each number as its rank among the references'."""
        values = statistics.t().contiguous()
        sides = (torch.searchsorted(self._ascending, values, right=side) for side in (False, True))
        return torch.add(*sides).t().float().contiguous() / len(self.statistics)

    @cached_property
    def _ascending(self) -> Tensor:
        return self.statistics.t().contiguous().sort().values

    @cached_property
    def _ranks(self) -> Tensor:
        return self._rank(self.statistics)

    def _similarity(self, distances: Tensor, rows: scipy.sparse.csr_array) -> Tensor:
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
        holders = self.holders.data, self.holders.indices, self.holders.indptr
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "layouts": {domain: list(layout) for domain, layout in self.layouts.items()},
            "marks": torch.from_numpy(self.marks),
            "holders": [torch.from_numpy(part) for part in holders],
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        shape = len(saved["marks"]), len(saved["statistics"])
        holders = scipy.sparse.csr_array(tuple(part.numpy() for part in saved["holders"]), shape)
        holders.check_format(full_check=True)
        layouts = {domain: Layout(*layout) for domain, layout in saved["layouts"].items()}
        saved = saved | {"layouts": layouts, "marks": saved["marks"].numpy(), "holders": holders}
        return cls(**saved)


def _unit_rows(tree: Array, column: Array, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    values = (np.bincount(tree) ** -0.5).astype(np.float32)[tree]
    return scipy.sparse.csr_array((values, (tree.astype(np.int32), column.astype(np.int32))), shape)


def _ridge(
    similarity: Tensor, targets: Tensor, weights: Tensor, groups: Array
) -> tuple[Tensor, Tensor]:
    """Coefficients and leave-one-out outputs, under the ridge whose outputs are best.

    A sample is left out together with the copies in its group, which would give its target away.
    """
    order = stable_order(groups)
    sizes = np.bincount(groups)[groups[order]]
    blocks = [torch.from_numpy(order[sizes == n].reshape(-1, n)) for n in set(sizes) - {1}]
    solutions: list[tuple[float, Tensor, Tensor]] = []
    for ridge in reversed(_RIDGES):
        system = similarity.clone()
        system.diagonal().add_(ridge / weights.clamp(min=1e-9))
        factor, failed = torch.linalg.cholesky_ex(system)
        if failed:
            break
        inverse = torch.cholesky_inverse(factor)
        coefficients = inverse @ targets.to(inverse.dtype)
        errors = coefficients / inverse.diagonal()[:, None]
        for rows in blocks:
            among = inverse[rows[:, :, None], rows[:, None]]
            errors[rows] = torch.linalg.solve(among, coefficients[rows])
        loss = float((weights * errors.square().sum(dim=1)).sum())
        if solutions and loss > solutions[-1][0]:
            break
        solutions.append((loss, coefficients.to(targets.dtype), targets - errors.to(targets.dtype)))
    return solutions[-1][1:]
