"""The classifier and the regressor for whole neurotrees."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.arrays import Array
from tann_pyg.data.schema import SIBLING
from tann_pyg.estimators.estimator import NetworkEstimator
from tann_pyg.estimators.objective import Objective
from tann_pyg.estimators.saving import plain
from tann_pyg.estimators.stopping import hold_out
from tann_pyg.estimators.tasks import Classification, Regression
from tann_pyg.estimators.training import Trainer
from tann_pyg.estimators.tree_network import Samples, TreeNetwork
from tann_pyg.nn.cells import Cell, make_cell

Trees = NeuroTreeDataset | Iterable[NeuroTree]
_EPOCHS = 14


class NeuroTreeEstimator(TransformerMixin, NetworkEstimator):
    """An ``AAN`` and a linear model on the trees' small patterns, blended on validation data.

    Args:
        hidden_channels: The width of the sweep.
        cell: A built-in cell's name, or a ``Cell``. ``"auto"`` is ``"gau"``, or ``"egnn_c"`` for
            trees with E_c.
        aggr: How children are summarised. ``"position"`` sees their order.
        pool: How a tree's states are read, as for ``AAN``.
        detectors: As for ``AAN``; by default four times ``hidden_channels``.
        num_layers: How many times to sweep.
        direction: ``"up"`` or ``"both"``, as for ``AAN``.
        encoders: Your own modules for some domains. They are copied, and rule out ``save``.
        bag: Whether to use the linear model on patterns.
        trie_depth: Above 0, a ``TrieRouter`` of this depth sends each tree to a leaf expert, which
            reads the shared sweep and corrects the shared head.
        epochs: The most epochs. By default 14, or more for small data sets.
        batch_size: By default 16 to 64, growing with the data set.
        learning_rate: AdamW's peak rate.
        validation_fraction: The share of samples that decides when to stop; 0 never stops early.
        random_state: A seed, which makes ``fit`` repeat on one machine.
        verbose: Whether to show a progress bar.

    Attributes:
        network_: The torch module; ``network_.aan`` is the ``AAN``.
        history_: Each epoch's ``loss`` and, while samples are held out, its ``validation_loss``.
        converter_: The name and options of the converter that made the training trees, if one did.
    """

    _counts: ClassVar = {
        "hidden_channels": 2,
        "detectors": 0,
        "trie_depth": 0,
        "epochs": 1,
        "batch_size": 2,
    }
    converter_: dict[str, Any] | None

    def __init__(
        self,
        hidden_channels: int = 128,
        cell: str | Cell = "auto",
        *,
        aggr: Any = "position",
        pool: str | Sequence[str] = ("root", "max", "mean"),
        detectors: int | None = None,
        num_layers: int = 1,
        direction: str = "up",
        encoders: Mapping[str, nn.Module] | None = None,
        bag: bool = True,
        trie_depth: int = 0,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 4e-3,
        validation_fraction: float = 0.1,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = True,
    ) -> None:
        self.hidden_channels = hidden_channels
        self.cell = cell
        self.aggr = aggr
        self.pool = pool
        self.detectors = detectors
        self.num_layers = num_layers
        self.direction = direction
        self.encoders = encoders
        self.bag = bag
        self.trie_depth = trie_depth
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Trees, y: Any = None, sample_weight: Any = None) -> Self:
        """Train a new model on the trees ``X``. Without ``y``, each tree's own ``y`` is used."""
        self._check_parameters()
        trees = NeuroTreeDataset(X)
        if len(trees) < 2:
            raise ValueError("fit needs at least two trees, but got 1 sample.")
        everything = trees.batch(hints=False)
        if y is None:
            if (y := everything._global_store.get("y")) is None:
                raise ValueError("fit needs targets: pass y, or give each tree a y.")
            if isinstance(y, Tensor) and len(y) > len(trees) and not len(y) % len(trees):
                y = y.reshape(len(trees), -1)  # batching joins the trees' vectors end to end
        y = y.numpy(force=True) if isinstance(y, Tensor) else y
        weights = np.ones(len(trees))
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        for name, values in (("y", y), ("sample_weight", weights)):
            if len(values) != len(trees):
                raise ValueError(
                    f"There are {len(trees)} trees, but {name} has {len(values)} rows."
                )
        converters = _converters(everything)
        for first, second in pairwise(filter(None, converters)):
            if first["name"] == second["name"]:
                raise ValueError(
                    f"Some trees come from {_call(first)} and some from {_call(second)}. "
                    "Convert them in the same way."
                )
        options = self._sweep_options(everything)
        del everything

        def train(objective: Objective, rng: np.random.Generator) -> dict[str, Any]:
            network, samples = TreeNetwork.for_trees(
                trees, objective, self.bag, self.trie_depth, options
            )
            batch_size = self.batch_size or min(max(len(trees) // 16, 16), 64)
            trainer = Trainer(samples, objective, batch_size, self.learning_rate, self.verbose, rng)
            rest, held = hold_out(objective.strata, self.validation_fraction, rng)
            trainer.run(network, rest, held, self.epochs or trainer.enough_epochs(rest, _EPOCHS))
            converter = converters[0] if len(converters) == 1 else None
            return {"network_": network, "history_": trainer.history, "converter_": converter}

        return self._fit(y, weights, train)

    def transform(self, X: Trees) -> Array:
        """An embedding of each tree: the sweep's pooled states."""
        trees = self._new_trees(X)
        return self.network_.embed(trees).numpy()

    def _describe(self) -> dict[str, Any]:
        plain(self.network_.options)  # set_params may have replaced a module since fit
        return super()._describe() | {"converter": self.converter_}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self.network_, self.converter_ = TreeNetwork.rebuild(saved["network"]), saved["converter"]

    def _read(self, X: Trees) -> Samples:
        trees = self._new_trees(X)
        return self.network_.samples(trees)

    def _new_trees(self, X: Trees) -> NeuroTreeDataset:
        check_is_fitted(self)
        trees = NeuroTreeDataset(X)
        if self.converter_ is not None:
            for found in filter(None, _converters(trees.batch(hints=False))):
                if found != self.converter_:
                    raise ValueError(
                        f"The model was fitted on trees from {_call(self.converter_)}, but these "
                        f"come from {_call(found)}. Convert them in the same way."
                    )
        return trees

    def _sweep_options(self, batch: NeuroTree) -> dict[str, Any]:
        names = ("hidden_channels", "cell", "aggr", "pool", "num_layers", "direction", "encoders")
        options = copy.deepcopy({name: getattr(self, name) for name in names})
        options["detectors"] = (
            4 * self.hidden_channels if self.detectors is None else self.detectors
        )
        if self.cell == "auto":
            sibling_attr = batch[SIBLING].get("edge_attr")
            has_features = sibling_attr is not None and sibling_attr.dim() > 1
            options["cell"] = "egnn_c" if has_features else "gau"
        if self.cell == "nary_treelstm" and self.aggr == "position":
            options["aggr"] = None  # the cell sees positions by itself
        return options

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.cell != "auto":
            make_cell(self.cell)
        if not self.pool:
            raise ValueError("An estimator predicts for whole trees, so it needs a pool.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


class NeuroTreeClassifier(Classification, NeuroTreeEstimator):
    """Predicts a label for each neurotree.

    Args:
        class_weight: ``"balanced"``, or a weight for each label. The other arguments are those
            of ``NeuroTreeEstimator``.
    """

    # scikit-learn reads the parameters off this signature, so it names them all.
    def __init__(
        self,
        hidden_channels: int = 128,
        cell: str | Cell = "auto",
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        aggr: Any = "position",
        pool: str | Sequence[str] = ("root", "max", "mean"),
        detectors: int | None = None,
        num_layers: int = 1,
        direction: str = "up",
        encoders: Mapping[str, nn.Module] | None = None,
        bag: bool = True,
        trie_depth: int = 0,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 4e-3,
        validation_fraction: float = 0.1,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = True,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in NeuroTreeEstimator._get_param_names()})
        self.class_weight = class_weight


class NeuroTreeRegressor(Regression, NeuroTreeEstimator):
    """Predicts a number, or a vector, for each neurotree. See ``NeuroTreeEstimator``."""


def _converters(batch: NeuroTree) -> list[Any]:
    records = sorted({record or "" for record in batch._global_store.get("converter", [])})
    return [json.loads(record) if record else None for record in records]


def _call(converter: dict[str, Any]) -> str:
    options = ", ".join(f"{name}={value!r}" for name, value in converter["options"].items())
    return f"{converter['name']}({options})"
