"""From the neurotree estimators' parameters and trees to a trained network."""

import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.schema import SIBLING
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.training import Trainer
from tann_pyg.estimators.checks.constant_inputs import Constant, hold_constant
from tann_pyg.estimators.trees.kernel_ridge import Kernel
from tann_pyg.estimators.trees.logistic_regression import Logistic
from tann_pyg.estimators.trees.network import Samples, TreeNetwork
from tann_pyg.estimators.trees.pretraining import Pretraining
from tann_pyg.estimators.trees.subtasks import Subtasks
from tann_pyg.nn import AAN
from tann_pyg.nn.aggregation_choice import choose_aggr
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.splits import FEW, deal, hold_out

if TYPE_CHECKING:
    from tann_pyg.estimators.tree_estimators import NeuroTreeEstimator

_TOKEN_DROPOUT = 0.2
_EPOCHS = 14
_PRETRAINING_EPOCHS = 4
_TREEBANK_EPOCHS = 6  # where every node has a label
_GRAPH_EPOCHS = 40  # since graphs have no names to learn quickly from
_GRAPH_NODES = 30_000_000  # in all epochs together
_FOLD_EPOCHS = 60
_SKEWED = 0.9  # the share of the commonest class, beside which the others are rare


@dataclass
class TreeTraining:
    """One call of ``fit``. ``given`` holds the user's parameters."""

    given: "NeuroTreeEstimator"
    trees: NeuroTreeDataset
    is_graph: bool
    """Whether most trees are unfolded graphs."""
    objective: Objective
    constants: dict[str, Constant]
    groups: Array
    """Equal for the copies of a tree."""
    rng: np.random.Generator
    loss: float = np.inf
    """After ``run``, on the samples that chose the blend."""

    def run(self, known: NeuroTreeDataset | None) -> tuple[TreeNetwork, list[dict[str, float]]]:
        """The network and its history. It is pretrained on ``known``, which includes the trees."""
        given, trees, strata = self.given, self.trees, self.objective.strata
        rest, held = hold_out(strata, given.validation_fraction, self.rng, keys=self.groups)
        options, subtasks = self._design()
        aan = AAN.from_trees(known or trees, token_dropout=_TOKEN_DROPOUT, **options)
        batches = (hold_constant(batch, self.constants) for batch in trees.scan())
        for_bag = batches if given.bag and not self.is_graph else None
        network, samples = TreeNetwork.for_trees(
            aan, trees, self.objective, self._solve(held), for_bag, given.trie_depth, options
        )
        network.to(given.device)
        if known is not None:
            trainer, every = self._trainer(known, len(known)), np.arange(len(known))
            epochs = given.epochs or trainer.enough_epochs(every, _PRETRAINING_EPOCHS)
            pretraining = Pretraining(aan, known, len(self.objective.prior))
            trainer.cool(pretraining.to(given.device), every, epochs)
        trainer = self._trainer(samples, len(trees))
        epochs = given.epochs or self._default_epochs(trainer, rest, subtasks)
        if isinstance(network.kernel, Kernel):
            trainer.patience = epochs  # the blend barely moves until the sweep catches up
        needs_folds = self.groups.max() + 1 < FEW or (
            isinstance(network.kernel, Logistic)
            and np.sum(strata[held] != np.bincount(strata).argmax()) < FEW
        )
        untrained = copy.deepcopy((network, subtasks)) if needs_folds else None
        network.teach(subtasks)
        epochs = trainer.run(network, rest, held, epochs)
        network.teach(None)
        validated = [each for each in trainer.history if "validation_loss" in each]
        self.loss = validated[-1]["validation_loss"] if validated else trainer.history[-1]["loss"]
        if untrained is not None:
            self._blend_by_folds(network, untrained, samples, epochs)
        return network, trainer.history

    def _solve(self, held: Array) -> tuple[Kernel | Logistic, Tensor] | tuple[None, None]:
        """The path that needs no training loop, if any, with its outputs for unseen trees."""
        objective = self.objective
        if self.given.bag and self.is_graph:
            return Kernel.for_trees(self.trees, objective, held)
        sizes = np.bincount(objective.strata)
        if self.given.bag and len(sizes) > 1 and sizes.max() >= _SKEWED * sizes.sum():
            batch = self.trees.batch(hints=False)
            return Logistic.for_trees(batch, objective, self.groups, self.rng)
        return None, None

    def _blend_by_folds(
        self,
        network: TreeNetwork,
        untrained: tuple[TreeNetwork, Subtasks],
        samples: Samples,
        epochs: int,
    ) -> None:
        """Too few samples were held out, so two copies each learn a half and predict the other."""
        objective, paths, tested = self.objective, [], []
        fold = deal(objective.strata, self.groups, 2, self.rng)
        for is_seen in (fold == 0, fold == 1):
            # A class that the copy has never met says nothing of the paths' worth.
            test = np.flatnonzero(~is_seen & np.isin(objective.strata, objective.strata[is_seen]))
            if is_seen.sum() > 1 and len(test):
                judge, subtasks = copy.deepcopy(untrained)
                judge.teach(subtasks)
                trainer = replace(self._trainer(samples, len(fold)), verbose=False)
                trainer.run(judge, np.flatnonzero(is_seen), test[:0], min(epochs, _FOLD_EPOCHS))
                paths.append(judge.paths(samples, test))
                tested.append(test)
        network.blend.fill_(1 / len(network.blend))
        if paths:
            outputs, indices = torch.cat(paths, dim=1), np.concatenate(tested)
            network.blend.copy_(objective.best_blend(outputs, indices))
            self.loss = float(objective.losses(network.blended(outputs), indices).mean())

    def _design(self) -> tuple[dict[str, Any], Subtasks]:
        """The options of the ``AAN``, and what its nodes learn."""
        given, is_graph = self.given, self.is_graph
        names = ("cell", "aggr", "pool", "num_layers", "direction", "encoders")
        options = copy.deepcopy({name: getattr(given, name) for name in names})
        # A module of the user's own was made for the usual width.
        is_narrow = is_graph and not given.encoders and isinstance(given.cell, str)
        options["hidden_channels"] = width = given.hidden_channels or (64 if is_narrow else 128)
        options["detectors"] = 4 * width if given.detectors is None else given.detectors
        if given.pool == "auto":
            options["pool"] = ("root", "max", "mean", "sum")[: 3 + is_graph]
        if is_graph:
            options["over"] = "children"
        if given.cell == "auto":
            sibling_attr = self.trees[0][SIBLING].get("edge_attr")
            has_features = sibling_attr is not None and sibling_attr.dim() > 1
            options["cell"] = "egnn_c" if has_features else "gau"
        if given.aggr == "auto":
            options["aggr"] = choose_aggr(self.trees, options["cell"], ordered=not is_graph)

        subtasks = Subtasks.of(self.trees, given.parent_task, self.objective)
        if subtasks.main is None or given.pool != "auto" or given.detectors or given.trie_depth:
            return options, subtasks._replace(main=None)
        # One head for all nodes learns from many times the labels that the roots have.
        self.objective = self.objective._replace(head="linear")
        return options | {"pool": "root", "detectors": 0}, subtasks

    def _default_epochs(self, trainer: Trainer, train: Array, subtasks: Subtasks) -> int:
        if self.is_graph:
            affordable = max(_GRAPH_NODES // int(self.trees.node_counts.sum()), _EPOCHS)
            return min(trainer.enough_epochs(train, _GRAPH_EPOCHS), affordable)
        return trainer.enough_epochs(train, _EPOCHS if subtasks.main is None else _TREEBANK_EPOCHS)

    def _trainer(self, samples: Any, size: int) -> Trainer:
        given = self.given
        batch_size = given.batch_size or min(max(size // 16, 16), 64)
        return Trainer(
            samples, self.objective, batch_size, given.learning_rate, given.verbose, self.rng
        )
