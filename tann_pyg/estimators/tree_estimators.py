"""The classifier and the regressor for whole neurotrees."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import TransformerMixin, is_regressor
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.converter_record import Converter, common_converter
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.base.early_stopping import is_clearly_lower
from tann_pyg.estimators.base.estimator import NetworkEstimator, with_gradients
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.targets import Classification, Regression
from tann_pyg.estimators.base.training import Trainer
from tann_pyg.estimators.base.tree_explanation import TreeExplanation
from tann_pyg.estimators.checks.input_checks import InputChecks
from tann_pyg.estimators.checks.tree_leaks import without
from tann_pyg.estimators.trees.ensemble import Samples, TreeEnsemble
from tann_pyg.estimators.trees.inputs import (
    Inspection,
    Trees,
    as_items,
    as_trees,
    inspect,
    keys_of,
    own_targets,
    targets_and_weights,
)
from tann_pyg.estimators.trees.member import TrainingSet
from tann_pyg.estimators.trees.network import Network
from tann_pyg.estimators.trees.pretraining import Pretraining
from tann_pyg.estimators.trees.recipes import OPEN, Recipe, choose_recipe
from tann_pyg.estimators.trees.subtasks import Subtasks
from tann_pyg.nn import AAN
from tann_pyg.nn.cells import Cell, make_cell
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.devices import Device, host_by_default
from tann_pyg.utils.splits import FEW, deal, hold_out

_TOKEN_DROPOUT = 0.2
_PRETRAINING_EPOCHS = 4
_FOLD_EPOCHS = 60


class _Run(NamedTuple):
    losses: Tensor
    """Of the samples that chose the members' weights."""
    ensemble: TreeEnsemble
    history: list[dict[str, float]]
    checks: InputChecks


@dataclass(eq=False, repr=False)
class NeuroTreeEstimator(TransformerMixin, NetworkEstimator):
    """An ensemble of an ``AAN`` and simpler models, which are weighted on validation data.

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
        bag: Whether the ensemble has members beside the network: linear models on token n-grams
            and small subtrees or, for unfolded graphs, a Weisfeiler-Lehman kernel.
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
        member_weights_: Each member's weight, by its name. See ``member``.
        network_: The torch module; ``network_.aan`` is the ``AAN``.
        history_: Each epoch's ``loss`` and, while samples are held out, its ``validation_loss``.
        converter_: The name and options of the converter that made the training trees, if one did.
        left_out_: The inputs that gave the label away, by their names.
        reversed_: Whether the model reads edges from child to parent. For DAGs whose direction
            was not stated, ``fit`` trains both ways, and reverses them only if that is clearly
            better on validation data.
    """

    _counts: ClassVar = {
        "hidden_channels": 2,
        "detectors": 0,
        "trie_depth": 0,
        "epochs": 1,
        "batch_size": 2,
    }
    _network_type: ClassVar = TreeEnsemble

    hidden_channels: int | None = None
    cell: str | Cell = "auto"
    _: KW_ONLY
    aggr: Any = "auto"
    pool: str | Sequence[str] = "auto"
    detectors: int | None = None
    num_layers: int = 1
    direction: str = "up"
    encoders: Mapping[str, nn.Module | str] | None = None
    parent_task: str | None = None
    keep: Sequence[str] | None = None
    bag: bool = True
    trie_depth: int = 0
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float = 4e-3
    validation_fraction: float = 0.1
    device: Device = "cpu"
    random_state: int | np.random.RandomState | None = None
    verbose: bool = True

    _checks: InputChecks = field(init=False)

    @property
    def converter_(self) -> Converter | None:
        check_is_fitted(self)
        return self._checks.converter

    @property
    def left_out_(self) -> Mapping[str, Any]:
        check_is_fitted(self)
        return self._checks.left_out

    @property
    def reversed_(self) -> bool:
        check_is_fitted(self)
        return self._checks.is_reversed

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
        y, weights = targets_and_weights(trees, y, sample_weight)
        found = inspect(trees, y, self.keep)
        known = None if unlabelled is None else self._pretraining_trees(found, unlabelled)
        with self._seeded() as rng:
            objective, fitted = self._objective(y, weights)
            runs = [
                self._train(found, checks, known, objective, copy.deepcopy(rng))
                for checks in found.checks
            ]
        is_reversed = is_clearly_lower(runs[-1].losses, runs[0].losses)
        _, ensemble, history, checks = runs[-1] if is_reversed else runs[0]
        return self._adopt(**fitted, network_=ensemble, history_=history, _checks=checks)

    def _train(
        self,
        found: Inspection,
        checks: InputChecks,
        known: NeuroTreeDataset | None,
        objective: Objective,
        rng: np.random.Generator,
    ) -> _Run:
        """Choose a recipe, build its members, train them and weigh them."""
        trees, known = checks.for_training(found.trees), known and checks.for_training(known)
        rest, held = hold_out(objective.strata, self.validation_fraction, rng, keys=found.groups)
        data = TrainingSet(trees, objective, found.groups, held, checks.constants, rng)

        subtasks = Subtasks.of(trees, self.parent_task, objective)
        reads_root = self.pool == "auto" and not (self.detectors or self.trie_depth)
        recipe = choose_recipe(found.are_graphs, reads_root and subtasks.main is not None)
        subtasks = subtasks if recipe.shares_head else subtasks._replace(main=None)
        ensemble, samples = self._build(recipe, data, known or trees)
        if known is not None:
            self._pretrain(ensemble.aan, known, data)

        trainer = self._trainer(samples, len(trees), data)
        epochs = self.epochs or recipe.affordable(trainer.enough_epochs(rest, recipe.epochs), trees)
        members = ensemble.members.values()
        if not all(member.stops_early for member in members):
            trainer.patience = epochs
        can_weigh = data.groups.max() + 1 >= FEW and all(m.can_be_weighed(data) for m in members)
        untrained = None if can_weigh else copy.deepcopy((ensemble, subtasks))
        ensemble.network.teach(subtasks, ensemble.prior)
        epochs = trainer.run(ensemble, rest, held, epochs)
        ensemble.network.teach(None, ensemble.prior)
        losses = trainer.losses
        if untrained is not None:
            losses = self._weigh_by_folds(ensemble, untrained, samples, data, epochs)
        return _Run(losses, ensemble, trainer.history, checks)

    def _build(
        self, recipe: Recipe, data: TrainingSet, known: NeuroTreeDataset
    ) -> tuple[TreeEnsemble, Samples]:
        """The recipe's members. The network gets the vocabulary of the ``known`` trees."""
        names = (*OPEN, "num_layers", "direction", "encoders")
        options = recipe.aan_options({name: getattr(self, name) for name in names}, data.trees)
        aan = AAN.from_trees(known, token_dropout=_TOKEN_DROPOUT, **options)
        others = [kind.for_trees(data) for kind in recipe.members if self.bag]
        head = "linear" if recipe.shares_head else data.objective.head
        built = [Network.around(aan, options, data, head, self.trie_depth), *filter(None, others)]
        ensemble = TreeEnsemble([member for member, _ in built], len(data.objective.prior))
        encoded = {member.key: rows for member, rows in built}
        return ensemble.to(self.device), Samples(data.trees, encoded)

    def _trainer(self, samples: Any, size: int, data: TrainingSet) -> Trainer:
        batch_size = self.batch_size or min(max(size // 16, 16), 64)
        return Trainer(
            samples, data.objective, batch_size, self.learning_rate, self.verbose, data.rng
        )

    def _pretraining_trees(self, found: Inspection, unlabelled: Trees) -> NeuroTreeDataset:
        if self.direction != "up":
            raise ValueError("unlabelled= needs direction='up': going down shows the answers.")
        checks = found.checks[0]
        more = checks.clean(as_trees(unlabelled, checks.converter))
        known = as_trees(chain(found.trees, more))
        common_converter(known)
        return known

    def _pretrain(self, aan: AAN, known: NeuroTreeDataset, data: TrainingSet) -> None:
        trainer, every = self._trainer(known, len(known), data), np.arange(len(known))
        epochs = self.epochs or trainer.enough_epochs(every, _PRETRAINING_EPOCHS)
        pretraining = Pretraining(aan, known, len(data.objective.prior))
        trainer.cool(pretraining.to(self.device), every, epochs)

    def _weigh_by_folds(
        self,
        ensemble: TreeEnsemble,
        untrained: tuple[TreeEnsemble, Subtasks],
        samples: Samples,
        data: TrainingSet,
        epochs: int,
    ) -> Tensor:
        """Too few samples were held out, so two copies each learn a half and predict the other."""
        objective, found, tested = data.objective, [], []
        fold = deal(objective.strata, data.groups, 2, data.rng)
        for is_seen in (fold == 0, fold == 1):
            # A class that the copy has never met says nothing of the members' worth.
            test = np.flatnonzero(~is_seen & np.isin(objective.strata, objective.strata[is_seen]))
            if is_seen.sum() > 1 and len(test):
                judge, subtasks = copy.deepcopy(untrained)
                judge.network.teach(subtasks, judge.prior)
                trainer = replace(self._trainer(samples, len(fold), data), verbose=False)
                trainer.run(judge, np.flatnonzero(is_seen), test[:0], min(epochs, _FOLD_EPOCHS))
                found.append(judge.member_outputs(samples, test))
                tested.append(test)
        ensemble.blend.fill_(1 / len(ensemble.blend))
        losses = torch.zeros(len(fold))
        if found:
            outputs, indices = torch.cat(found, dim=1), np.concatenate(tested)
            ensemble.blend.copy_(objective.best_blend(outputs, indices))
            losses[indices] = objective.losses(ensemble.blended(outputs), indices)
        return losses

    def member(self, name: str) -> Self:
        """A fitted copy that predicts, scores and explains with one member alone.

        Args:
            name: A key of ``member_weights_``.
        """
        check_is_fitted(self)
        return copy.copy(self)._adopt(network_=self.network_.alone(name))

    @host_by_default()
    def transform(self, X: Trees) -> Array:
        """An embedding of each tree: the sweep's pooled states."""
        return self._placed().network.embed(self._read(X)).numpy()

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
        hidden = self._checks.hidden(given)
        shown, explanations = without(given, hidden), []
        for number, prediction in enumerate(self._predictions(outputs).tolist()):
            item = (given if items is X else items)[number]
            tree = item if isinstance(item, NeuroTree) and not hidden else shown[number]
            # Only one of the two directions may need an added root.
            own = np.append(scores[number], 0)[: tree[NODE]["num_nodes"]]
            parts = (prediction, targets[number], own, tree, keys_of(item))
            explanations.append(TreeExplanation(*parts, is_value=is_regressor(self)))
        return explanations

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"checks": self._checks.describe()}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        return super().rebuild(saved)._adopt(_checks=InputChecks.rebuild(saved["checks"]))

    def _read(self, X: Trees) -> Iterator[NeuroTree]:
        trees = as_trees(X, self.converter_)
        return self._checks.read(trees, self.network_.aan.encoders)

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
            X = as_trees(X, self.converter_)
            y = np.concatenate([own_targets(batch) for batch in X.scan()])
        return super().score(X, y, sample_weight)  # type: ignore[misc]


@dataclass(eq=False, repr=False, kw_only=True)
class NeuroTreeClassifier(_Scoring, Classification, NeuroTreeEstimator):
    """Predicts a label for each neurotree.

    Args:
        class_weight: ``"balanced"``, or a weight for each label. The other arguments are those
            of ``NeuroTreeEstimator``.
    """

    class_weight: str | Mapping[Any, float] | None = None


class NeuroTreeRegressor(_Scoring, Regression, NeuroTreeEstimator):
    """Predicts a number, or a vector, for each neurotree. See ``NeuroTreeEstimator``."""
