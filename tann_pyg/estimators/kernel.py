"""The kernel path: ridge regression on how alike a tree is to each training tree."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.arrays import Array, commonest, offsets
from tann_pyg.estimators.census import take_census
from tann_pyg.estimators.layouts import Layout, find_layouts
from tann_pyg.estimators.objective import Objective
from tann_pyg.estimators.profiles import take_profiles

_MOST_REFERENCES = 5000  # the solution takes cubic time in these
_MOST_MARKS = 1_000_000
_RIDGES = (0.01, 0.05, 0.25, 1.0, 4.0)
_SHARPNESS = 1.5
_NODES_AT_ONCE = 100_000
_COMMON = 40  # a mark in more than one of so many trees is cheaper in a dense product
_DENSE_COLUMNS = 2048


class Description(NamedTuple):
    """What the kernel compares of some trees."""

    profiles: Tensor
    marks: Array
    tree: Array
    """The tree of each mark."""


class Kernel(NamedTuple):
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
    coefficients: Tensor = torch.empty(0)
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
            outputs[rest] = kernel(trees[rest.tolist()])
        return kernel, outputs

    @classmethod
    def fit(
        cls, trees: NeuroTreeDataset, objective: Objective, chosen: Array
    ) -> tuple["Kernel", Tensor]:
        """A kernel with the ``chosen`` trees as references, and their leave-one-out outputs."""
        trees = trees[chosen.tolist()]
        layouts = find_layouts(trees.batch(hints=False))
        parts = list(_describe(trees, layouts))
        starts = offsets(np.array([len(part.profiles) for part in parts]))
        tree = np.concatenate([part.tree + starts[k] for k, part in enumerate(parts)])
        marks, row, counts = np.unique(
            np.concatenate([part.marks for part in parts]), return_inverse=True, return_counts=True
        )
        kept = commonest(counts, _MOST_MARKS)
        holders = _unit_rows(tree, row, (len(chosen), len(marks))).T.tocsr()[kept]
        kernel = cls(layouts, torch.cat([part.profiles for part in parts]), marks[kept], holders)

        ranks = _ranking(kernel.profiles)(kernel.profiles)
        distances = torch.cdist(ranks, ranks, p=1)
        kernel = kernel._replace(reach=float(distances.mean()) / _SHARPNESS or 1.0)
        likeness = kernel._likeness(distances, holders.T.tocsr()).fill_diagonal_(1)
        coefficients, left_out = _ridge(
            likeness, objective.residuals(chosen), objective.weights[chosen]
        )
        scale = objective.best_blend(left_out[None], chosen)
        return kernel._replace(coefficients=scale * coefficients), scale * left_out

    def __call__(self, trees: NeuroTreeDataset) -> Tensor:
        """``[B, out_channels]``, what to add to the prior for new trees."""
        outputs, rank = [], _ranking(self.profiles)
        references = rank(self.profiles)
        for profiles, marks, tree in _describe(trees, self.layouts):
            # One further column takes the unknown marks, which count towards a tree's size.
            column = self.marks.searchsorted(marks)
            column[self.marks.take(column, mode="clip") != marks] = len(self.marks)
            rows = _unit_rows(tree, column, (len(profiles), len(self.marks) + 1))[:, :-1]
            likeness = self._likeness(torch.cdist(rank(profiles), references, p=1), rows)
            outputs.append(likeness.to(self.coefficients.dtype) @ self.coefficients)
        return torch.cat(outputs)

    def _likeness(self, distances: Tensor, rows: scipy.sparse.csr_array) -> Tensor:
        used = np.bincount(rows.indices, minlength=len(self.marks))
        is_common = used * np.diff(self.holders.indptr) * _COMMON**2 > distances.numel()
        rare, common = ((used > 0) & ~is_common).nonzero()[0], is_common.nonzero()[0]
        by_mark = rows.T.tocsr()
        shared = (by_mark[rare].T @ self.holders[rare]).toarray()
        for block in np.split(common, range(_DENSE_COLUMNS, len(common), _DENSE_COLUMNS)):
            shared += by_mark[block].toarray().T @ self.holders[block].toarray()
        return (distances / -self.reach).exp_().mul_(torch.from_numpy(shared).add_(1)).div_(2)

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this kernel again."""
        holders = self.holders.data, self.holders.indices, self.holders.indptr
        return self._asdict() | {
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


def _describe(trees: NeuroTreeDataset, layouts: dict[str, Layout]) -> Iterator[Description]:
    for run in trees.runs(_NODES_AT_ONCE, _MOST_REFERENCES):
        batch = trees.batch(run, hints=False)
        yield Description(take_profiles(batch, layouts), *take_census(batch, layouts))


def _ranking(references: Tensor) -> Callable[[Tensor], Tensor]:
    """A function that gives each number of some profiles as its rank among the references'."""
    ascending = references.t().contiguous().sort().values

    def rank(rows: Tensor) -> Tensor:
        values = rows.t().contiguous()
        sides = (torch.searchsorted(ascending, values, right=right) for right in (False, True))
        return torch.add(*sides).t().float().contiguous() / len(references)

    return rank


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
