"""The classifier and the regressor for rows of numbers, categories and free text."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from tann_pyg.estimators.base.saving import Savable
from tann_pyg.estimators.table_vectorizer import Rows, TableVectorizer
from tann_pyg.estimators.tann_estimators import TANNClassifier, TANNRegressor
from tann_pyg.estimators.tries.explanation import Evidence, Explanation
from tann_pyg.io.tables.read import Layout
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.devices import Device, checked_device


@dataclass(eq=False, repr=False)
class TableEstimator(Savable):
    """A ``TableVectorizer`` and a trie estimator, saved as one file of data.

    ``X`` is a list of rows, each a mapping from column names to values. The arguments are those of
    ``TANNEstimator``.

    Attributes:
        vectorizer_: The fitted ``TableVectorizer``.
        estimator_: The fitted ``TANNClassifier`` or ``TANNRegressor``.
        layout_: The training file's layout, if ``fit`` was given it.
    """

    _kind: ClassVar[type[TANNClassifier | TANNRegressor]]

    depth: int | str = "auto"
    hidden_channels: int = 256
    combine: str = "leaf"
    _: KW_ONLY
    keep: Sequence[str] | None = None
    epochs: int | None = None
    device: Device = "cpu"
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    @property
    def columns_(self) -> dict[str, type]:
        """The type of each input column, ``float`` or ``str``."""
        return self.vectorizer_.columns_

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that would give the label away, each with the cause."""
        return self.vectorizer_.left_out_

    def fit(self, X: Rows, y: Any, layout: Layout | None = None) -> Self:
        """Train a new model. ``layout``, from ``read_table``, tells the command about its files."""
        checked_device(self.device)
        keep = [self.keep] if isinstance(self.keep, str) else list(self.keep or ())
        vectorizer = TableVectorizer([*keep, *(layout.keep if layout else ())])
        vectorizer.set_output(transform="default")
        estimator = self._kind(**self.get_params()).fit(vectorizer.fit_transform(X, y), y)
        self.vectorizer_, self.estimator_, self.layout_ = vectorizer, estimator, layout
        return self

    def predict(self, X: Rows) -> Array:
        """A label or a value for each row."""
        x = self._matrix(X)
        return self.estimator_.predict(x)

    def explain(self, X: Rows, top: int = 5) -> list[Explanation]:
        """Each row's route, and the columns, categories and words behind its prediction."""
        x, names = self._matrix(X), self.vectorizer_.get_feature_names_out().tolist()
        # A category or a gap also counts where a row lacks it.
        columns = self.columns_
        flags = {name: at for at, name in enumerate(names) if name not in columns}

        def worded(row: int, features: Evidence) -> Evidence:
            return [
                (f"not ({name})" if name in flags and not x[row, flags[name]] else name, part)
                for name, part in features
            ]

        return [
            each._replace(
                steps=[step._replace(features=worded(row, step.features)) for step in each.steps],
                features=worded(row, each.features),
            )
            for row, each in enumerate(self.estimator_.explain(x, names, top))
        ]

    def _matrix(self, X: Rows) -> Any:
        check_is_fitted(self)
        self.estimator_.device = self.device
        return self.vectorizer_.transform(X)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "vectorizer": self.vectorizer_.describe(),
            "model": self.estimator_.describe(),
            "layout": self.layout_ and self.layout_._asdict(),
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        self = super().rebuild(saved)
        self.vectorizer_ = TableVectorizer.rebuild(saved["vectorizer"])
        self.vectorizer_.set_output(transform="default")
        self.estimator_ = cls._kind.rebuild(saved["model"])
        self.layout_ = saved["layout"] and Layout(**saved["layout"])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.dict = False, True
        return tags


class TableClassifier(ClassifierMixin, TableEstimator):
    """Predicts a label for each row of a table. See ``TableEstimator``."""

    _kind = TANNClassifier

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    def predict_proba(self, X: Rows) -> Array:
        """``[rows, classes]``, in the order of ``classes_``."""
        x = self._matrix(X)
        return self.estimator_.predict_proba(x)


class TableRegressor(RegressorMixin, TableEstimator):
    """Predicts a number for each row of a table. See ``TableEstimator``."""

    _kind = TANNRegressor
