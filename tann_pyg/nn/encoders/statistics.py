"""What encoders and tasks need to know of the training values, gathered batch by batch."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree, NeuroTreeDataset, StringTable
from tann_pyg.utils.arrays import commonest, scramble, to_array

_MOST_COUNTED = 2**19  # tokens; beyond this the rarer half is forgotten
_SAMPLED_ROWS = 256, 4096  # the fewest, of wide rows, and the most
_SAMPLED_NUMBERS = 2**18
_MOST_OUTLIERS = 8  # distinct values of a column, and at most one in twenty
_OUTLIER = 10  # times as far from the centre as any other value

Trees = NeuroTreeDataset | Iterable[NeuroTree]


def as_dataset(trees: Trees) -> NeuroTreeDataset:
    """A data set as it is, so that its ``transform`` is not applied to all trees at once."""
    return trees if isinstance(trees, NeuroTreeDataset) else NeuroTreeDataset(trees)


def batches_of(trees: NeuroTreeDataset | NeuroTree) -> Iterable[NeuroTree]:
    """One pass over a data set, or over a batch."""
    return [trees] if isinstance(trees, NeuroTree) else trees.scan()


def outlier_bounds(rows: Tensor, extremes: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's centre, and the distance from it beyond which a value is an outlier.

    Outliers are few among the rows. They are also few among the distinct values, so that the
    entries of a sparse column are none.
    """
    x = torch.cat([rows, extremes]).t().contiguous().sort().values
    x = x.masked_fill(x.diff(prepend=x[:, :1] * torch.nan) == 0, torch.nan)
    centre = x.nanmedian(dim=1).values
    others = x.isfinite().sum(dim=1) - 1
    few = (others / 20).ceil().long().clamp(max=_MOST_OUTLIERS) * (others > 1)
    distances = (x - centre[:, None]).abs().sort().values
    by_values = distances.gather(1, (others - few).clamp(min=0)[:, None])[:, 0]
    few_rows = min(-(-len(rows) // 20), _MOST_OUTLIERS + len(rows) // 100, len(rows) - 1)
    by_rows = (rows - centre).abs().topk(few_rows + 1, dim=0).values[-1]
    return centre, _OUTLIER * torch.maximum(by_values, by_rows)


class Survey:
    """The type, the moments and the commonest tokens of some rows, in bounded memory.

    Attributes:
        like: No rows, but their type and shape.
        size: How many rows there were.
        mean: Of each number in a row, as are ``variance`` and ``is_flag``.
        is_flag: Whether it was always 0 or 1.
        tokens: Ascending.
        counts: In how many trees each token stood, or else how often.
        has_text: Whether some token stands for a text.
    """

    def __init__(self) -> None:
        self.like, self.size, self.has_text = torch.empty(0, device="cpu"), 0, False
        self.mean = self.variance = torch.zeros(1, dtype=torch.double, device="cpu")
        self.is_flag = torch.ones(1, dtype=torch.bool, device="cpu")
        self.tokens = self.counts = np.arange(0)
        self._tables: list[StringTable] = []
        self._sample, self._priorities = torch.empty(0, device="cpu"), np.arange(0)
        self._extremes = torch.empty(0, device="cpu")

    def add(
        self, x: Tensor, strings: StringTable | None = None, tree: Tensor | None = None
    ) -> "Survey":
        """Take in more rows. With ``strings``, single integers are counted as tokens.

        ``tree`` gives each row's tree. No tree may have rows in two calls.
        """
        if not self.size:
            self.like = x.new_empty(0, *x.shape[1:])
        if not x.numel():
            return self
        self.like = torch.cat([self.like, x[:0].detach()])
        columns = x.detach().reshape(len(x), -1).double().cpu()
        variance, mean = torch.var_mean(columns, dim=0, correction=0)
        self._draw(columns)
        self.size += len(x)
        share, shift = len(x) / self.size, mean - self.mean
        self.mean = self.mean + share * shift
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * variance
        self.is_flag = self.is_flag & ((columns == 0) | (columns == 1)).all(dim=0)
        if strings is not None and columns.size(1) == 1 and not x.is_floating_point():
            self._count(x.long().reshape(-1), strings, tree)
        return self

    def moments(self, pooled: bool) -> tuple[Tensor, Tensor]:
        """Each column's mean and variance or, if ``pooled``, those of all numbers together."""
        if pooled:
            return self.mean.mean(), self.variance.mean() + self.mean.var(correction=0)
        return self.mean, self.variance

    def robust_moments(self, pooled: bool) -> tuple[Tensor, Tensor, Tensor]:
        """``moments`` without outliers, and the distance at which those begin, or infinity."""
        sample, extremes = (
            each.reshape(-1, 1) if pooled else each for each in (self._sample, self._extremes)
        )
        centre, reach = outlier_bounds(sample, extremes)
        has_outliers = ((extremes - centre).abs() > reach).any(dim=0)
        usual = sample.masked_fill((sample - centre).abs() > reach, torch.nan)
        mean, (whole_mean, whole_variance) = usual.nanmean(dim=0), self.moments(pooled)
        variance = (usual - mean).square().nanmean(dim=0)
        return (
            mean.where(has_outliers, whole_mean),
            variance.where(has_outliers, whole_variance),
            reach.where(has_outliers | (reach == 0), torch.inf),
        )

    def _draw(self, columns: Tensor) -> None:
        """Keep each column's extremes, and a random sample: the rows of lowest priority."""
        extremes = torch.cat([self._extremes, columns.amin(0, True), columns.amax(0, True)])
        self._extremes = torch.stack([extremes.amin(0), extremes.amax(0)])
        most = np.clip(_SAMPLED_NUMBERS // columns.size(1), *_SAMPLED_ROWS)
        priorities = np.concatenate(
            [self._priorities, scramble(self.size + np.arange(len(columns)))]
        )
        kept = np.sort(priorities.argpartition(min(most, len(priorities)) - 1)[:most])
        old, new = np.split(kept, [kept.searchsorted(len(self._priorities))])
        self._sample = torch.cat([self._sample[old], columns[new - len(self._priorities)]])
        self._priorities = priorities[kept]

    def texts(self, tokens: np.ndarray) -> list[str | int]:
        """These tokens, with each id as its text."""
        return StringTable.union(self._tables).decode(torch.from_numpy(tokens))

    def _count(self, x: Tensor, strings: StringTable, tree: Tensor | None) -> None:
        tokens, which = np.unique(to_array(x), return_inverse=True)
        if tree is not None:
            pairs = np.sort(to_array(tree) * len(tokens) + which)
            which = pairs[np.diff(pairs, prepend=-1) > 0] % len(tokens)
        counts = np.bincount(which)
        self.has_text |= strings.has_text(x)
        if not self._tables or strings is not self._tables[0]:
            self._tables.append(strings.only(tokens.tolist()) if self._tables else strings)
        place = self.tokens.searchsorted(tokens)
        is_new = place == self.tokens.searchsorted(tokens, "right")
        self.counts[place[~is_new]] += counts[~is_new]
        self.tokens = np.insert(self.tokens, place[is_new], tokens[is_new])
        self.counts = np.insert(self.counts, place[is_new], counts[is_new])
        if len(self.tokens) > _MOST_COUNTED:
            kept = commonest(self.counts, _MOST_COUNTED // 2)
            self.tokens, self.counts = self.tokens[kept], self.counts[kept]
