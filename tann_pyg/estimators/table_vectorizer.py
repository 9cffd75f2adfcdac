"""Rows of numbers, categories and free text as a matrix."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from tann_pyg.data.arrays import Array
from tann_pyg.data.targets import is_missing
from tann_pyg.io.labels import label_text

Rows = Sequence[Mapping[str, Any]]

_MOST_TERMS = 50_000  # in each bag
_LONG_TEXT = 100  # words; beyond this, letters cost much and add little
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

    Attributes:
        columns_: The type of each input column, ``float`` or ``str``.
    """

    def fit(self, X: Rows, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Rows, y: Any = None) -> Any:
        numbers, bags, blocks = [], {}, []
        for name in _names(X):
            if not isinstance(name, str):
                raise ValueError(f"A column's name must be a string, not {name!r}.")
            filled = [value for row in X if not _is_gap(value := row.get(name))]
            if filled and all(isinstance(value, Real) and not _is_bool(value) for value in filled):
                numbers.append(name)
            elif filled:
                texts = _texts(X, name)
                for kind in _kinds(texts):
                    # A term that one row holds teaches little, unless there are few rows.
                    least = 2 if kind != "category" and len(X) >= 200 else 1
                    bag = _bag(kind, min_df=least, max_features=_MOST_TERMS)
                    try:
                        blocks.append(bag.fit_transform(texts))
                    except ValueError:  # it has no terms
                        continue
                    bags[name, kind] = bag
        if not numbers and not bags:
            raise ValueError("There is nothing to learn from: no column has a value or a word.")

        values = _numbers(X, numbers)
        self._numbers, self._bags = numbers, bags
        self._mean, self._scale = np.zeros(0), np.ones(0)
        if numbers:
            scaler = StandardScaler().fit(values)
            self._mean, self._scale = scaler.mean_, scaler.scale_
        self._flagged = np.isnan(values).any(axis=0)
        width = len(numbers) + sum(block.shape[1] for block in blocks)
        has_text = any(kind != "category" for _, kind in bags)
        self._is_sparse = has_text or len(numbers) + len(bags) < _DENSE * width
        self._set_columns()
        return self._join(values, blocks)

    def transform(self, X: Rows) -> Any:
        check_is_fitted(self)
        names = _names(X)
        if missing := [name for name in self.columns_ if name not in names]:
            raise ValueError(
                f"No row has the column {missing[0]!r}, only {list(names)[:40]}. "
                "Give it the value None where it is unknown."
            )
        blocks = [bag.transform(_texts(X, name)) for (name, _), bag in self._bags.items()]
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

    def unknown_categories(self, X: Rows) -> dict[str, list[str]]:
        """For each column that has any, the categories that training did not see."""
        check_is_fitted(self)
        unknown = {
            name: [text for text in _texts(X, name) if text and text not in bag.vocabulary_]
            for (name, kind), bag in self._bags.items()
            if kind == "category"
        }
        return {name: texts for name, texts in unknown.items() if texts}

    def describe(self) -> dict[str, Any]:
        """The fitted state as tensors and plain values, for ``rebuild``."""
        return {
            "numbers": self._numbers,
            "mean": torch.tensor(self._mean),
            "scale": torch.tensor(self._scale),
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
        self._bags = {}
        for name, kind, terms, idf in saved["bags"]:
            self._bags[name, kind] = _bag(kind, vocabulary=terms)
            self._bags[name, kind].idf_ = idf.numpy()
        self._set_columns()
        return self

    def _set_columns(self) -> None:
        self.columns_: dict[str, type] = dict.fromkeys(self._numbers, float)
        self.columns_ |= {name: str for name, _ in self._bags}

    def _join(self, values: Array, blocks: list[Any]) -> Any:
        gaps = np.isnan(values)
        scaled = np.where(gaps, 0, (values - self._mean) / self._scale)
        dense = np.hstack([scaled, gaps[:, self._flagged]], dtype=np.float32)
        if self._is_sparse:
            return sparse.hstack([sparse.csr_matrix(dense), *blocks], format="csr")
        return np.hstack([dense, *(block.toarray() for block in blocks)])


def _bag(kind: str, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(
        lowercase=False, sublinear_tf=True, dtype=np.float32, **_BAGS[kind], **options
    )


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


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return is_missing(value)


def _texts(rows: Rows, name: str) -> list[str]:
    """One spelling for each text, whatever its letter case, spaces and form of Unicode."""
    texts = ("" if _is_gap(value := row.get(name)) else label_text(value) for row in rows)
    return [" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts]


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
