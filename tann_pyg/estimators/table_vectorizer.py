"""Rows of numbers, categories and free text as a matrix."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from tann_pyg.data.leaks import find_leaking_columns, warn_of
from tann_pyg.data.targets import is_missing
from tann_pyg.io.labels import label_text
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.text import fold
from tann_pyg.utils.user_warnings import warn

Rows = Sequence[Mapping[str, Any]]

_MOST_TERMS = 50_000  # in each bag
_LONG_TEXT = 100  # words; beyond this, letters cost much and add little
_TELLING = 5  # unknown words; fewer may be a name
_STRAY = 30  # times the distance from the median that 95% of a column keep within
_DENSE = 0.3  # the share of filled entries from which a matrix with no text is dense


def _whole(text: str) -> list[str]:
    return [text]


_BAGS: dict[str, dict[str, Any]] = {
    "category": {"analyzer": _whole},  # one term at unit length: a one-hot row
    "word": {"token_pattern": r"\w+"},
    "letters": {"analyzer": "char_wb", "ngram_range": (2, 4)},
}


class TableVectorizer(TransformerMixin, BaseEstimator):
    """Turns rows, each a mapping from column names to values, into a matrix.

    A column of numbers is standardised; a gap (``None``, NaN or no key) becomes the mean, and is
    flagged if training saw gaps there. Any other column is text. Short values that repeat are
    categories, and one-hot. Free text is the TF-IDF of its words and, unless it is long, of its
    letter 2- to 4-grams. With free text or many categories the matrix is sparse.

    Args:
        keep: Columns to use even though they repeat ``y`` or only number the rows.

    Attributes:
        columns_: The type of each input column, ``float`` or ``str``.
        left_out_: The columns that would give the label away, each with the cause.
    """

    def __init__(self, keep: Sequence[str] | None = None) -> None:
        self.keep = keep

    @property
    def columns_(self) -> dict[str, type]:
        return dict.fromkeys(self._numbers, float) | {name: str for name, _ in self._bags}

    def fit(self, X: Rows, y: Any = None) -> Self:
        self._fit(X, y)
        return self

    def fit_transform(self, X: Rows, y: Any = None) -> Any:
        return self._join(*self._fit(X, y))

    def _fit(self, X: Rows, y: Any) -> tuple[Array, list[Any]]:
        """The numbers, and each bag's part of the matrix."""
        numbers, texts, bags, blocks = [], {}, {}, []
        for name in _names(X):
            if not isinstance(name, str):
                raise ValueError(f"A column's name must be a string, not {name!r}.")
            filled = [value for row in X if not _is_gap(value := row.get(name))]
            if filled and all(isinstance(each, Real) and type(each) is not bool for each in filled):
                numbers.append(name)
            elif len(set(cells := _texts(X, name))) > 1:
                texts[name] = cells
        if y is not None and len(y) != len(X):
            raise ValueError(f"There are {len(X)} rows, but y has {len(y)}.")
        values = _numbers(X, numbers)
        columns = dict(zip(numbers, values.T.tolist(), strict=True)) | texts
        warn_of(leaks := find_leaking_columns(columns, y, self.keep))
        values = values[:, [name not in leaks for name in numbers]]
        numbers = [name for name in numbers if name not in leaks]
        for name in (name for name in texts if name not in leaks):
            for kind in _kinds(texts[name]):
                # A term that one row holds teaches little, unless there are few rows.
                least = 2 if kind != "category" and len(X) >= 200 else 1
                bag = _bag(kind, min_df=least, max_features=_MOST_TERMS)
                with suppress(ValueError):  # it has no terms
                    blocks.append(bag.fit_transform(texts[name]))
                    bags[name, kind] = bag
        if not numbers and not bags:
            raise ValueError(
                "There is nothing to learn from: every column is empty or constant, or would give "
                f"the label away ({list(leaks) or 'none'}; keep= overrules that)."
            )

        self._numbers, self._bags, self.left_out_ = numbers, bags, leaks
        measures = np.reshape([_measure(column) for column in values.T], (-1, 3))
        self._mean, self._scale, self._reach = measures.T
        self._flagged = np.isnan(values).any(axis=0)
        width = len(numbers) + sum(block.shape[1] for block in blocks)
        has_text = any(kind != "category" for _, kind in bags)
        self._is_sparse = has_text or len(numbers) + len(bags) < _DENSE * width
        return values, blocks

    def transform(self, X: Rows) -> Any:
        check_is_fitted(self)
        names = _names(X)
        if missing := [name for name in self.columns_ if name not in names]:
            raise ValueError(
                f"No row has the column {missing[0]!r}, only {list(names)[:40]}. "
                "Give it the value None where it is unknown."
            )
        blocks = []
        for (name, kind), bag in self._bags.items():
            blocks.append(bag.transform(texts := _texts(X, name)))
            _warn_of_unknown(name, kind, texts, blocks[-1])
        return self._join(_numbers(X, self._numbers), blocks)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Such as ``size``, ``size is missing``, ``colour: category 'red'``."""
        check_is_fitted(self)
        gaps = [f"{self._numbers[at]} is missing" for at in np.flatnonzero(self._flagged)]
        terms = [
            f"{name}: {kind} {term!r}"
            for (name, kind), bag in self._bags.items()
            for term in bag.get_feature_names_out().tolist()
        ]
        return np.array([*self._numbers, *gaps, *terms], dtype=object)

    def standardisation(self) -> tuple[Array, Array]:
        """What each feature was lessened and then divided by: 0 and 1 unless it is a number."""
        others = (0, len(self.get_feature_names_out()) - len(self._numbers))
        return np.pad(self._mean, others), np.pad(self._scale, others, constant_values=1)

    def describe(self) -> dict[str, Any]:
        """The fitted state as tensors and plain values, for ``rebuild``."""
        return {
            "numbers": self._numbers,
            "mean": torch.tensor(self._mean),
            "scale": torch.tensor(self._scale),
            "reach": torch.tensor(self._reach),
            "left_out": self.left_out_,
            "flagged": torch.tensor(self._flagged),
            "sparse": self._is_sparse,
            "bags": [
                (name, kind, bag.get_feature_names_out().tolist(), torch.tensor(bag.idf_))
                for (name, kind), bag in self._bags.items()
            ],
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        self = cls()
        self._numbers, self._is_sparse = saved["numbers"], saved["sparse"]
        self._mean, self._scale, self._flagged = (
            saved[key].reshape(len(self._numbers)).numpy() for key in ("mean", "scale", "flagged")
        )
        self._reach = np.asarray(saved["reach"])
        self._bags, self.left_out_ = {}, saved["left_out"]
        for name, kind, terms, idf in saved["bags"]:
            self._bags[name, kind] = _bag(kind, vocabulary=terms)
            self._bags[name, kind].idf_ = idf.numpy()
        return self

    def _join(self, values: Array, blocks: list[Any]) -> Any:
        gaps = np.isnan(values)
        scaled = np.where(gaps, 0, (values - self._mean).clip(-self._reach, self._reach))
        scaled /= self._scale
        dense = np.hstack([scaled, gaps[:, self._flagged]], dtype=np.float32)
        # A data frame, which set_output may ask for, cannot hold a sparse matrix.
        if self._is_sparse and _get_output_config("transform", self)["dense"] == "default":
            return sparse.hstack([sparse.csr_matrix(dense), *blocks], format="csr")
        return np.hstack([dense, *(block.toarray() for block in blocks)])


def _bag(kind: str, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(
        lowercase=False, sublinear_tf=True, dtype=np.float32, **_BAGS[kind], **options
    )


def _warn_of_unknown(name: str, kind: str, texts: list[str], block: Any) -> None:
    """Of the rows with an unknown category, or with several words of which none is known."""
    least, noun = (1, "a category") if kind == "category" else (_TELLING, "only words")
    empty = np.flatnonzero(np.diff(block.indptr) == 0)
    if kind != "letters" and (rows := [at for at in empty if len(texts[at].split()) >= least]):
        warn(
            f"{len(rows):,} of {len(texts):,} rows are unlike the training data, so their "
            f"predictions are unreliable: column {name!r} has {noun} that the model does not "
            f"know, such as {texts[rows[0]]!r:.40}."
        )


def _measure(column: Array) -> tuple[float, float, float]:
    """The mean and the scale without stray values, and the distance to which those are pulled in.

    A constant column's scale is infinite, so that no later value has an effect.
    """
    values = column[~np.isnan(column)]
    distance = np.abs(values - np.median(values))
    if not distance.any():
        return values[0], np.inf, np.inf
    is_usual = distance <= _STRAY * np.quantile(distance[distance > 0], 0.95, method="lower")
    reach = np.inf if is_usual.all() else 2 * distance[is_usual].max()
    return values[is_usual].mean(), values[is_usual].std() or np.inf, reach


def _kinds(texts: list[str]) -> tuple[str, ...]:
    filled = [text for text in texts if text]
    distinct = set(filled)
    words = np.mean([text.count(" ") + 1 for text in distinct])
    letters = np.mean([len(text) for text in distinct])
    if words <= 3 and letters <= 30 and 2 * len(distinct) <= max(len(filled), 20):
        return ("category",)
    return ("word",) if words > _LONG_TEXT else ("word", "letters")


def _names(rows: Rows) -> Iterable[str]:
    if isinstance(rows, Mapping) or not len(rows) or not all(isinstance(r, Mapping) for r in rows):
        raise ValueError(
            "X must be a list of rows, each a mapping such as {'size': 2, 'note': 'ripe'}, and "
            "not be empty. From a DataFrame, pass frame.to_dict('records')."
        )
    return dict.fromkeys(name for row in rows for name in row)


def _is_gap(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _texts(rows: Rows, name: str) -> list[str]:
    return ["" if _is_gap(value := row.get(name)) else fold(label_text(value)) for row in rows]


def _numbers(rows: Rows, names: list[str]) -> Array:
    values = np.full((len(rows), len(names)), np.nan)
    for number, row in enumerate(rows):
        for at, name in enumerate(names):
            value = row.get(name)
            if isinstance(value, float | Real) and abs(float(value)) < 1e38:
                values[number, at] = value
            elif not _is_gap(value):
                raise ValueError(
                    f"Column {name!r} takes numbers below 1e38, but X[{number}] has {value!r:.40}."
                )
    return values
