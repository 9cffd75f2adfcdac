"""The classifier and the regressor that route the rows of a matrix to small experts."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
import torch
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from tann_pyg.data import Trie
from tann_pyg.data.leaks import find_leaking_columns, warn_of
from tann_pyg.estimators.base.estimator import NetworkEstimator
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.targets import Classification, Regression, check_targets
from tann_pyg.estimators.base.training import Trainer
from tann_pyg.estimators.tries.defaults import choose_design
from tann_pyg.estimators.tries.explanation import Explanation, explain, trie_text
from tann_pyg.estimators.tries.feature_weighting import relevance
from tann_pyg.estimators.tries.growth import grow
from tann_pyg.estimators.tries.network import TANNNetwork, TrieSamples
from tann_pyg.transforms.routing.hyperplanes import Split
from tann_pyg.utils.arrays import Array, offsets
from tann_pyg.utils.devices import Device, host_by_default
from tann_pyg.utils.matrices import Matrix, as_matrix, refuse_times
from tann_pyg.utils.splits import hold_out

_DENSE_EPOCHS, _SPARSE_EPOCHS = 20, 12
_CHECKS = {"accept_sparse": "csr", "dtype": "numeric"}


@dataclass(eq=False, repr=False)
class TANNEstimator(NetworkEstimator):
    """A trie that sends each sample to a small network (arXiv 2406.10270).

    ``X`` may be dense or sparse, and needs no scaling.

    Args:
        depth: The most splits on a route, or ``"auto"`` to split only where held-out loss falls.
        hidden_channels: The width of each expert's hidden layer.
        combine: ``"leaf"``, ``"sum"`` or ``"chain"``, as for ``TANN``.
        trunk: Whether all experts share a first layer, before their own. A chain always does.
        split: ``"learned"``, ``"balanced"``, ``"threshold"`` or a function, as for ``TrieRouter``.
        min_samples_leaf: The fewest training samples that a leaf may have.
        dropout: After hidden layers. By default it grows with their width.
        input_dropout: By default it grows with the number of features that a sample has.
        keep: Named columns to use even though they repeat the label or only number the rows.
        epochs: The most epochs for the root; each level then gets a third of what the root used.
        batch_size: By default 16 to 256, growing with the data set.
        learning_rate: Adam's peak rate.
        validation_fraction: The share of samples that decides when to stop and where to split.
        device: Where the network trains and predicts, such as ``"cuda"`` or ``"mps"``.
        random_state: A seed, which makes ``fit`` repeat on one machine.
        verbose: Whether to show a progress bar for each level.

    Attributes:
        trie_: The trie's shape.
        network_: The torch module; ``network_.tann`` is the ``TANN``.
        leaf_samples_: How many training samples end in each trie node.
        left_out_: A data frame's columns that would give the label away, each with the cause.
        history_: Each epoch's ``loss`` and, for the root, its ``validation_loss``.
    """

    _network_type: ClassVar = TANNNetwork
    _counts: ClassVar = {
        "depth": 0,
        "hidden_channels": 1,
        "min_samples_leaf": 1,
        "epochs": 1,
        "batch_size": 2,
    }

    depth: int | str = "auto"
    hidden_channels: int = 256
    combine: str = "leaf"
    _: KW_ONLY
    trunk: bool = False
    split: Split = "learned"
    min_samples_leaf: int = 10
    dropout: float | None = None
    input_dropout: float | None = None
    keep: Sequence[str] | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float = 3e-3
    validation_fraction: float = 0.1
    device: Device = "cpu"
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    @property
    def trie_(self) -> Trie:
        check_is_fitted(self)
        return self.network_.rules.trie

    @host_by_default()
    def fit(self, X: Any, y: Any) -> Self:
        """Train a new model."""
        self._check_parameters()
        # A stand-in takes the features' count and names, which are not ours until the fit is done.
        seen = copy.copy(self)
        many = not is_classifier(self)
        refuse_times(X)
        check_targets(y)
        X, y = validate_data(seen, X, y, multi_output=many, y_numeric=many, **_CHECKS)
        x, names = as_matrix(X), getattr(seen, "feature_names_in_", None)
        leaks = {}
        if names is not None and not scipy.sparse.issparse(x):
            warn_of(leaks := find_leaking_columns(dict(zip(names, x.T, strict=True)), y, self.keep))
            if leaks:  # a constant column has no effect
                x = x * [name not in leaks for name in names]

        with self._seeded() as rng:
            objective, fitted = self._objective(y, np.ones(len(y)))
            fitted |= self._train(x, objective, rng)
        self._adopt(**fitted, left_out_=leaks)
        self._adopt_features(seen.n_features_in_, names)
        return self

    def apply(self, X: Any) -> Array:
        """The number of the trie node in which each sample ends."""
        x = self._matrix(X)
        return self.network_.rules.route(x)

    def decision_path(self, X: Any) -> scipy.sparse.csr_matrix:
        """``[samples, nodes]``, with a 1 for each node on a sample's route."""
        leaf = self.apply(X)
        paths = self.trie_.paths[leaf]
        nodes, starts = paths[paths >= 0], offsets(self.trie_.depths[leaf] + 1)
        return scipy.sparse.csr_matrix(
            (np.ones_like(nodes), nodes, starts), (len(leaf), len(self.trie_))
        )

    def export_text(
        self, feature_names: Sequence[str] | None = None, max_depth: int = 10, decimals: int = 2
    ) -> str:
        """The splits in words, and each leaf's training samples."""
        names, outputs = self.name_features(feature_names), self.leaf_outputs_
        predictions = self._predictions(torch.from_numpy(outputs))

        def leaf_text(leaf: int) -> str:
            if is_classifier(self):
                text = f"class: {predictions[leaf]} ({outputs[leaf].max():.0%})"
            else:
                means = (f"{mean:.{decimals}f}" for mean in predictions[leaf].ravel())
                text = f"value: [{', '.join(means)}]"
            return f"{text}, samples: {self.leaf_samples_[leaf]}"

        return trie_text(self.network_.rules, leaf_text, names, max_depth, decimals)

    @host_by_default()
    def explain(
        self, X: Any, feature_names: Sequence[str] | None = None, top: int = 5
    ) -> list[Explanation]:
        """Each sample's route, and the ``top`` signed features behind each split and the result."""
        if top < 0:
            raise ValueError(f"top must be a count of features, not {top!r}.")
        found = explain(
            rows=self._read(X),
            network=self.network_.on_cpu(),
            predict=lambda outputs: self._predictions(self._finite(outputs)),
            slopes=lambda outputs: self._slopes(outputs, None)[0],
            names=self.name_features(feature_names),
            top=top,
        )
        return list(found)

    def name_features(self, names: Sequence[str] | None = None) -> list[str]:
        """What explanations call the features: ``names``, a data frame's columns, or numbers."""
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", None)
        return self.network_.rules.name_features(known if names is None else names)

    def _train(self, x: Matrix, objective: Objective, rng: np.random.Generator) -> dict[str, Any]:
        depth = None if self.depth == "auto" else int(self.depth)
        design = choose_design(self, x, objective, depth)
        # Smoothing too would spend a narrow expert's capacity.
        objective = objective._replace(smoothing=max(0.02, design.dropout / 5))
        network = TANNNetwork.for_matrix(x, design, self.split)
        rest, held = hold_out(objective.strata, self.validation_fraction, rng, 20_000, _keys(x))
        if design.weighted:  # it reads the labels, so it must not see the held-out ones
            found = relevance(x[rest], objective.strata[rest], design.out_channels)
            network.relevance.copy_(torch.from_numpy(found))
        rows = network.rows(x, training=True)
        network.to(self.device)
        batch_size = self.batch_size or min(max(rows.size // 16, 16), 256)
        trainer = Trainer(rows, objective, batch_size, self.learning_rate, self.verbose, rng)
        usual = _SPARSE_EPOCHS if design.sparse else _DENSE_EPOCHS
        epochs = self.epochs or trainer.enough_epochs(rest, usual)
        network = grow(network, trainer, rest, held, epochs, depth, self.min_samples_leaf)
        return {"network_": network, "history_": trainer.history, **_leaves(network, x, objective)}

    def _matrix(self, X: Any) -> Matrix:
        """New samples, sparse if those of ``fit`` were."""
        check_is_fitted(self)
        refuse_times(X)
        x = as_matrix(validate_data(self, X, reset=False, **_CHECKS))
        return scipy.sparse.csr_array(x) if self.network_.design.sparse else x

    def _read(self, X: Any) -> TrieSamples:
        x = self._matrix(X)
        return self.network_.rows(x)

    def _adopt_features(self, count: int, names: Sequence[str] | None) -> None:
        self.n_features_in_ = count
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

    def describe(self) -> dict[str, Any]:
        names = getattr(self, "feature_names_in_", None)
        return super().describe() | {
            "feature_names": None if names is None else names.tolist(),
            "left_out": self.left_out_,
            "leaves": [torch.tensor(self.leaf_samples_), torch.tensor(self.leaf_outputs_)],
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        self = super().rebuild(saved)
        self.leaf_samples_, self.leaf_outputs_ = (values.numpy() for values in saved["leaves"])
        self.left_out_ = saved["left_out"]
        self._adopt_features(self.network_.design.in_channels, saved["feature_names"])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class TANNClassifier(Classification, TANNEstimator):
    """Predicts a label for each row. The arguments are those of ``TANNEstimator``.

    Args:
        class_weight: ``"balanced"``, or a weight for each label.
    """

    class_weight: str | Mapping[Any, float] | None = None


class TANNRegressor(Regression, TANNEstimator):
    """Predicts a number, or a vector, for each row. See ``TANNEstimator``."""


def _keys(x: Matrix) -> list[int]:
    """A number for each row, which its copies share."""
    if not scipy.sparse.issparse(x):
        return [hash(row.tobytes()) for row in x]
    rows = (slice(*ends) for ends in pairwise(x.indptr.tolist()))
    return [hash((x.indices[row].tobytes(), x.data[row].tobytes())) for row in rows]


def _leaves(network: TANNNetwork, x: Matrix, objective: Objective) -> dict[str, Array]:
    """Each node's count of samples, and their classes' shares or their mean standardised target."""
    leaf, targets = network.rules.route(x), objective.targets.numpy()
    counts = np.bincount(leaf, minlength=len(network.rules.trie))
    totals = np.zeros((len(counts), len(objective.prior)))
    if targets.ndim == 1:
        np.add.at(totals, (leaf, targets), 1)
    else:
        np.add.at(totals, leaf, targets)
    return {"leaf_samples_": counts, "leaf_outputs_": totals / np.maximum(counts, 1)[:, None]}
