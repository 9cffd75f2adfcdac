"""The classifier and the regressor for whole neurotrees."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.converter_record import check_converter, common_converter
from tann_pyg.data.reversal import is_direction_open, reversed_tree
from tann_pyg.data.schema import MASKS, NODE
from tann_pyg.estimators.base.estimator import NetworkEstimator, with_gradients
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.saving import plain
from tann_pyg.estimators.base.targets import Classification, Regression
from tann_pyg.estimators.base.tree_explanation import TreeExplanation
from tann_pyg.estimators.checks.constant_inputs import Constant, find_constants, hold_constant
from tann_pyg.estimators.checks.graph_attributes import Expectations, has_unfolded, is_unfolded
from tann_pyg.estimators.checks.text_measurements import (
    Measured,
    dataset_with_numbers,
    measured_domains,
)
from tann_pyg.estimators.checks.tree_leaks import leaking_places, without
from tann_pyg.estimators.checks.unfamiliar_samples import Familiarity
from tann_pyg.estimators.trees.inputs import (
    Trees,
    as_items,
    as_trees,
    keys_of,
    own_targets,
    tree_keys,
)
from tann_pyg.estimators.trees.network import TreeNetwork
from tann_pyg.estimators.trees.recipes import TreeTraining
from tann_pyg.nn.cells import Cell, make_cell
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.devices import Device, host_by_default
from tann_pyg.utils.splits import validation_groups


class NeuroTreeEstimator(TransformerMixin, NetworkEstimator):
    """An ``AAN`` and a model on the trees' small patterns, blended on validation data.

    ``X`` holds neurotrees, or PyG or networkx graphs, which are converted.

    Args:
        hidden_channels: The width of the sweep: by default 128, or 64 for unfolded graphs.
        cell: A built-in cell's name, or a ``Cell``. ``"auto"`` is ``"gau"``, or ``"egnn_c"`` for
            trees with E_c.
        aggr: How children are summarised. ``"auto"`` is ``"position"``, a sum that sees their
            order, or ``"sum"`` for unfolded graphs. For DAGs with very many paths it is a mean.
        pool: How a tree's states are read, as for ``AAN``. ``"auto"`` is the root, max and mean;
            for unfolded graphs also the sum, and all over the vertices.
        detectors: As for ``AAN``; by default four times ``hidden_channels``.
        num_layers: How many times to sweep.
        direction: ``"up"`` or ``"both"``, as for ``AAN``.
        encoders: For some domains, ``"lenet5"``, ``"m5"``, ``"text_cnn"`` or your own module,
            which is copied and rules out ``save``.
        parent_task: A domain, such as ``"type"``. Each node then also learns to predict its
            parent's payload in it.
        keep: Inputs to use even though they repeat the label or number the samples, by the names
            that ``fit`` warns of.
        bag: Whether to use the model on patterns: linear, or for unfolded graphs a kernel.
        trie_depth: Above 0, a ``TrieRouter`` of this depth sends each tree to a leaf expert, which
            reads the shared sweep and corrects the shared head.
        epochs: The most epochs. By default 14, or more for graphs and small data sets.
        batch_size: By default 16 to 64, growing with the data set.
        learning_rate: AdamW's peak rate.
        validation_fraction: The share of samples that decides when to stop; 0 never stops early.
        device: Where the network trains and predicts, such as ``"cuda"`` or ``"mps"``.
        random_state: A seed, which makes ``fit`` repeat on one machine.
        verbose: Whether to show a progress bar.

    Attributes:
        network_: The torch module; ``network_.aan`` is the ``AAN``.
        history_: Each epoch's ``loss`` and, while samples are held out, its ``validation_loss``.
        converter_: The name and options of the converter that made the training trees, if one did.
        left_out_: The inputs that gave the label away, by their names.
        reversed_: Whether the model reads edges from child to parent. For DAGs whose direction
            was not stated, ``fit`` trains both ways and keeps the better on validation data.
    """

    _counts: ClassVar = {
        "hidden_channels": 2,
        "detectors": 0,
        "trie_depth": 0,
        "epochs": 1,
        "batch_size": 2,
    }
    converter_: dict[str, Any] | None
    left_out_: dict[str, Any]
    reversed_: bool
    _expectations: Expectations
    _measured: Measured
    _familiarity: Familiarity
    _constants: dict[str, Constant]

    def __init__(
        self,
        hidden_channels: int | None = None,
        cell: str | Cell = "auto",
        *,
        aggr: Any = "auto",
        pool: str | Sequence[str] = "auto",
        detectors: int | None = None,
        num_layers: int = 1,
        direction: str = "up",
        encoders: Mapping[str, nn.Module | str] | None = None,
        parent_task: str | None = None,
        keep: Sequence[str] | None = None,
        bag: bool = True,
        trie_depth: int = 0,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 4e-3,
        validation_fraction: float = 0.1,
        device: Device = "cpu",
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
        self.parent_task = parent_task
        self.keep = keep
        self.bag = bag
        self.trie_depth = trie_depth
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @host_by_default()
    def fit(
        self, X: Trees, y: Any = None, sample_weight: Any = None, unlabelled: Trees | None = None
    ) -> Self:
        """Train a new model on the trees ``X``, and on any targets that their nodes carry.

        Args:
            y: By default each tree's own ``y``, or else its root's target.
            unlabelled: More trees. On these and ``X``, the sweep first learns to predict the
                payloads of each node's parent and next sibling.
        """
        self._check_parameters()
        trees = as_trees(X)
        if len(trees) < 2:
            raise ValueError("fit needs at least two trees, but got 1 sample.")
        everything = trees.batch(hints=False)
        if measured := measured_domains(everything):
            trees = dataset_with_numbers(trees, measured)
            everything = trees.batch(hints=False)
        y = own_targets(everything) if y is None else y
        y = y.numpy(force=True) if isinstance(y, Tensor) else y
        weights = np.ones(len(trees))
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        for name, values in (("y", y), ("sample_weight", weights)):
            if len(values) != len(trees):
                raise ValueError(
                    f"There are {len(trees)} trees, but {name} has {len(values)} rows."
                )
        converter = common_converter(trees)
        if left_out := leaking_places(everything, y, converter, self.keep):
            trees = without(trees, left_out)
            everything = trees.batch(hints=False)
        expectations = Expectations.of(everything, converter)
        is_graph, constants = is_unfolded(everything), find_constants(everything)
        is_open = not has_unfolded(everything) and is_direction_open(everything, converter)
        keys = tree_keys(everything)
        learned = {
            "converter_": converter,
            "left_out_": left_out,
            "_expectations": expectations,
            "_familiarity": Familiarity.of(everything, keys),
            "_constants": constants,
            "_measured": measured,
        }
        groups = validation_groups(keys)
        del everything
        known = None
        if unlabelled is not None:
            if self.direction != "up":
                raise ValueError("unlabelled= needs direction='up': going down shows the answers.")
            more = without(
                dataset_with_numbers(as_trees(unlabelled, converter), measured), left_out
            )
            known = as_trees(chain(trees, more), converter)
            common_converter(known)

        def train(objective: Objective, rng: np.random.Generator) -> dict[str, Any]:
            runs = []
            for flip in (None, reversed_tree)[: 1 + is_open]:
                read = NeuroTreeDataset(trees, flip)
                training = TreeTraining(
                    self, read, is_graph, objective, constants, groups, copy.deepcopy(rng)
                )
                network, history = training.run(known and NeuroTreeDataset(known, flip))
                found = {"network_": network, "history_": history, "reversed_": flip is not None}
                runs.append((training.loss, found))
            return learned | min(runs, key=lambda run: run[0])[1]

        return self._fit(y, weights, train)

    @host_by_default()
    def transform(self, X: Trees) -> Array:
        """An embedding of each tree: the sweep's pooled states."""
        return self._placed().embed(self._read(X)).numpy()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of ``transform``'s result."""
        check_is_fitted(self)
        prefix, width = type(self).__name__.lower(), self.network_.aan.embedding_channels
        return np.array([f"{prefix}{column}" for column in range(width)], dtype=object)

    @with_gradients()
    def explain(self, X: Trees, target: Any = None) -> list[TreeExplanation]:
        """For each tree, the nodes, source lines or vertices behind its prediction.

        Args:
            target: The label to explain, in place of the predicted one. For a regressor of
                vectors, the index of one entry, in place of their sum.
        """
        check_is_fitted(self)
        items = X if isinstance(X, NeuroTreeDataset) else list(as_items(X))
        given = as_trees(items, self.converter_)
        batches = list(self._read(given))
        network = self.network_.on_cpu()
        outputs = self._finite(network.predict(batches))
        slopes, targets = self._slopes(outputs, target)
        sizes = np.concatenate([batch[NODE]["ptr"].diff().numpy() for batch in batches])
        scores = np.split(network.scores(batches, slopes), sizes.cumsum()[:-1])
        shown, explanations = without(given, self.left_out_), []
        for number, prediction in enumerate(self._predictions(outputs).tolist()):
            item = (given if items is X else items)[number]
            tree = item if isinstance(item, NeuroTree) and not self.left_out_ else shown[number]
            # Only one of the two directions may need an added root.
            own = np.append(scores[number], 0)[: tree[NODE]["num_nodes"]]
            parts = (prediction, targets[number], own, tree, keys_of(item))
            explanations.append(TreeExplanation(*parts))
        return explanations

    def _describe(self) -> dict[str, Any]:
        plain(self.network_.options)  # set_params may have replaced a module since fit
        return super()._describe() | {
            "converter": self.converter_,
            "left_out": self.left_out_,
            "expectations": list(self._expectations),
            "reversed": self.reversed_,
            "familiarity": list(self._familiarity),
            "constants": self._constants,
            "measured": self._measured,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self.network_, self.converter_ = TreeNetwork.rebuild(saved["network"]), saved["converter"]
        self.left_out_, self._measured = saved.get("left_out", {}), saved.get("measured", {})
        # A model that learned a split's masks as inputs must go on getting them.
        has_masks = any(name.removeprefix("edge.") in MASKS for name in self.network_.aan.encoders)
        if has_masks and self.converter_ and "from_networkx" in self.converter_["name"]:
            self.converter_["options"]["mask_inputs"] = True
        self._expectations = Expectations(*saved.get("expectations", ([], [])))
        self._familiarity = Familiarity(*saved.get("familiarity", ()))
        self.reversed_, self._constants = saved.get("reversed", False), saved.get("constants", {})

    def _read(self, X: Trees) -> Iterator[NeuroTree]:
        """Batches, of which one is in memory at a time."""
        check_is_fitted(self)
        trees = dataset_with_numbers(as_trees(X, self.converter_), self._measured)
        trees = without(trees, self.left_out_)
        if self.converter_ is not None and check_converter(trees, self.converter_):
            self._expectations.check(trees.scan())
            # An attribute that no training graph had is as unknown as a word that none had.
            trees = trees.only(self.network_.aan.encoders)
        self._familiarity.check_grammars(trees)
        if self.reversed_:
            trees = copy.copy(trees)
            trees.transform = reversed_tree
        batches = self._familiarity.watch(trees.scan())
        return (hold_constant(batch, self._constants) for batch in batches)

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


class _Scoring:
    """Stands before scikit-learn's mixins, whose ``score`` insists on ``y``."""

    @host_by_default()
    def score(self: Any, X: Trees, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, or for a regressor R2. Without ``y``, each tree's own ``y`` is used."""
        if y is None:
            check_is_fitted(self)
            X = as_trees(X, self.converter_)
            y = np.concatenate([own_targets(batch) for batch in X.scan()])
        return super().score(X, y, sample_weight)  # type: ignore[misc]


class NeuroTreeClassifier(_Scoring, Classification, NeuroTreeEstimator):
    """Predicts a label for each neurotree.

    Args:
        class_weight: ``"balanced"``, or a weight for each label. The other arguments are those
            of ``NeuroTreeEstimator``.
    """

    # scikit-learn reads the parameters off this signature, so it names them all.
    def __init__(
        self,
        hidden_channels: int | None = None,
        cell: str | Cell = "auto",
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        aggr: Any = "auto",
        pool: str | Sequence[str] = "auto",
        detectors: int | None = None,
        num_layers: int = 1,
        direction: str = "up",
        encoders: Mapping[str, nn.Module | str] | None = None,
        parent_task: str | None = None,
        keep: Sequence[str] | None = None,
        bag: bool = True,
        trie_depth: int = 0,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 4e-3,
        validation_fraction: float = 0.1,
        device: Device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = True,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in NeuroTreeEstimator._get_param_names()})
        self.class_weight = class_weight


class NeuroTreeRegressor(_Scoring, Regression, NeuroTreeEstimator):
    """Predicts a number, or a vector, for each neurotree. See ``NeuroTreeEstimator``."""
