"""What the classifier and the regressor share."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.archive import FilePath, write_archive
from tann_pyg.data.arrays import Array
from tann_pyg.data.schema import SIBLING
from tann_pyg.estimators.network import Network
from tann_pyg.estimators.objective import Objective
from tann_pyg.estimators.training import Settings, Trainer
from tann_pyg.nn.cells import Cell, make_cell

MODEL_FORMAT = ("model", 1)
Trees = NeuroTreeDataset | Iterable[NeuroTree]


class NeuroTreeEstimator(TransformerMixin, BaseEstimator):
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
        if y is None and (y := everything._global_store.get("y")) is None:
            raise ValueError("fit needs targets: pass y, or give each tree a y.")
        y = y.numpy(force=True) if isinstance(y, Tensor) else y
        weights = np.ones(len(trees))
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        for name, values in (("y", y), ("sample_weight", weights)):
            if len(values) != len(trees):
                raise ValueError(
                    f"There are {len(trees)} trees, but {name} has {len(values)} rows."
                )
        objective, learned = self._objective(y, weights)

        converters = _converters(everything)
        options = self._sweep_options(everything)
        del everything
        seed = check_random_state(self.random_state).randint(2**31)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            network, samples = Network.for_trees(
                trees, len(objective.prior), self.bag, objective.head, **options
            )
            settings = Settings(*(getattr(self, name) for name in Settings._fields))
            history = Trainer(
                network, samples, objective, settings, np.random.default_rng(seed)
            ).run()

        # Set only now, so that an interrupted fit leaves the earlier model whole.
        self.network_, self.history_ = network, history
        self.converter_ = converters[0] if len(converters) == 1 else None
        for name, value in learned.items():
            setattr(self, name, value)
        return self

    def transform(self, X: Trees) -> Array:
        """An embedding of each tree: the sweep's pooled states."""
        trees = self._new_trees(X)
        return self.network_.embed(trees).numpy()

    def save(self, path: FilePath) -> None:
        """Write the fitted model as tensors and plain values, for ``tann_pyg.load``."""
        parameters = _plain(self.get_params(deep=False))
        check_is_fitted(self)
        _plain(self.network_.options)  # set_params may have replaced a module since fit
        content = {
            "estimator": self._kind(),
            "parameters": parameters,
            "network": _plain(self.network_.describe()),
            "history": self.history_,
            "converter": self.converter_,
            "targets": _plain(self._describe_targets()),
        }
        write_archive(path, *MODEL_FORMAT, content)

    def _objective(self, y: Any, weights: Array) -> tuple[Objective, dict[str, Any]]:
        """The task, and the fitted attributes that turn outputs back into targets."""
        raise NotImplementedError

    def _describe_targets(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore_targets(self, saved: dict[str, Any]) -> None:
        raise NotImplementedError

    def _kind(self) -> str:
        return self.__sklearn_tags__().estimator_type

    def _outputs(self, X: Trees) -> Tensor:
        trees = self._new_trees(X)
        outputs = self.network_.predict(trees).double()
        if not outputs.isfinite().all():
            raise ValueError(
                f"The states of tree {int(outputs.isfinite().all(dim=1).int().argmin())} overflow: "
                "its numbers, or its count of paths, lie far beyond those seen in training."
            )
        return outputs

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
        for name, least in (
            ("hidden_channels", 2),
            ("epochs", 1),
            ("batch_size", 2),
            ("detectors", 0),
        ):
            value = getattr(self, name)
            is_auto = value is None and name != "hidden_channels"
            if not is_auto and not (isinstance(value, Integral) and int(value) >= least):
                raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
        if not (isinstance(self.learning_rate, Real) and self.learning_rate > 0):
            raise ValueError(f"learning_rate must be positive, not {self.learning_rate!r}.")
        fraction = self.validation_fraction
        if not (isinstance(fraction, Real) and 0 <= fraction <= 0.5):
            raise ValueError(f"validation_fraction must lie between 0 and 0.5, not {fraction!r}.")
        if self.cell != "auto":
            make_cell(self.cell)
        if not self.pool:
            raise ValueError("An estimator predicts for whole trees, so it needs a pool.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def normalized(weights: Array) -> Tensor:
    """Sample weights with a mean of 1."""
    if weights.ndim != 1 or (weights < 0).any() or not weights.any():
        raise ValueError("Weights must be one number per sample, none negative and not all zero.")
    return torch.tensor(weights / weights.mean(), dtype=torch.get_default_dtype())


def _converters(batch: NeuroTree) -> list[Any]:
    records = sorted({record or "" for record in batch._global_store.get("converter", [])})
    return [json.loads(record) if record else None for record in records]


def _call(converter: dict[str, Any]) -> str:
    options = ", ".join(f"{name}={value!r}" for name, value in converter["options"].items())
    return f"{converter['name']}({options})"


def _plain(value: Any, name: str = "") -> Any:
    """``value`` without NumPy's types. ``name`` is the parameter that it belongs to."""
    if isinstance(value, nn.Module):
        raise TypeError(
            f"Cannot save this model: its {name} holds your own {type(value).__name__}, which "
            "could not be loaded without running code. Save network_.state_dict() with "
            "torch.save instead."
        )
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item, name or key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_plain(item, name) for item in value)
    if isinstance(value, np.random.RandomState):
        return None  # fit has used it up
    return value.item() if isinstance(value, np.generic) else value
