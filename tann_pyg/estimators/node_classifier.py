"""The classifier for the nodes of one hierarchy."""

import copy
import operator
import warnings
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.convert.graphs.from_networkx import is_networkx
from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.base.estimator import with_gradients
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.saving import plain
from tann_pyg.estimators.base.targets import Classification
from tann_pyg.estimators.base.training import Trainer
from tann_pyg.estimators.base.tree_explanation import TreeExplanation
from tann_pyg.estimators.nodes.hierarchy import Hierarchy, Labels, given_labels, numbers_of
from tann_pyg.estimators.nodes.inputs import NodeInputs
from tann_pyg.estimators.nodes.label_propagation import Spreading
from tann_pyg.estimators.nodes.network import PARTS, Labelled, NodeNetwork
from tann_pyg.nn.cells import Cell
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.devices import Device, host_by_default
from tann_pyg.utils.splits import deal, hold_out

_EPOCHS = (25, 75)  # the fewest and the most by default
_EVEN = 20  # labels that the prior adds to each class
_FOLDS = 3
_NODES = 2_000_000  # in all epochs together, as far as those bounds allow


@dataclass(eq=False, repr=False)
class NeuroNodeClassifier(Classification):
    """Labels the nodes of one hierarchy, given the labels of some.

    It sweeps up and then down, so a node is judged by its own attributes, by those of all other
    nodes, and by the other nodes' known labels. Answers are dictionaries by the graph's own keys.

    Args:
        hidden_channels: The width of the sweeps.
        cell: A built-in cell's name, or a ``Cell``.
        num_layers: How many times to sweep up and down.
        direction: How the edges run, as for ``from_networkx``.
        root: The top of an undirected tree.
        node_attrs: The attributes that are inputs; by default all that do not give the labels away.
        class_weight: ``"balanced"``, or a weight for each label.
        epochs: The most epochs, each of four steps over the whole graph. By default 75, or half
            that with few labels, falling to 25 on large graphs.
        learning_rate: AdamW's peak rate.
        validation_fraction: The share of labels that decides when to stop.
        device: Where the network trains and predicts, such as ``"cuda"`` or ``"mps"``.
        random_state: A seed, which makes ``fit`` repeat on one machine.
        verbose: Whether to show a progress bar.

    Attributes:
        nodes_: The keys of the fitted graph.
        network_: The torch module; ``network_.aan`` is the ``AAN``.
        history_: Each epoch's losses.
    """

    _counts: ClassVar = {"hidden_channels": 2, "num_layers": 1, "epochs": 1}

    hidden_channels: int = 64
    cell: str | Cell = "gau"
    _: KW_ONLY
    num_layers: int = 1
    direction: str | None = None
    root: Hashable | None = None
    node_attrs: Iterable[str] | None = None
    class_weight: str | Mapping[Any, float] | None = None
    epochs: int | None = None
    learning_rate: float = 3e-3
    validation_fraction: float = 0.1
    device: Device = "cpu"
    random_state: int | np.random.RandomState | None = None
    verbose: bool = True

    nodes_: list[Hashable] = field(init=False)
    _inputs: NodeInputs = field(init=False)
    _fitted: dict[str, Any] = field(init=False)

    @property
    def left_out_(self) -> Mapping[str, Any]:
        """The inputs that gave the labels away, by their names."""
        check_is_fitted(self)
        return self._inputs.left_out

    @property
    def reversed_(self) -> bool:
        """Whether ``fit`` found it better to read the edges from child to parent."""
        check_is_fitted(self)
        return self._inputs.is_reversed

    @host_by_default()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the hierarchy ``X``: a networkx graph, a PyG ``Data`` or a ``NeuroTree``.

        Args:
            y: A dictionary from node to label, the name of the attribute that holds the labels,
                or a label or ``None`` for each node. By default the nodes' own targets.
        """
        self._check_parameters()
        conversion = {"direction": self.direction, "root": self.root, "node_attrs": self.node_attrs}
        hierarchy = Hierarchy.of(X, conversion, y if isinstance(y, str) else None)
        target = hierarchy.task(y) if y is None or isinstance(y, str) else None
        labels = hierarchy.labels(y)
        if not labels:
            raise ValueError("No node has a label.")
        vertices = numbers_of(labels, hierarchy.keys)
        listed = hierarchy.converter.get("options", {}).get("node_attrs") or self.node_attrs
        left_out = hierarchy.leaks(labels) if listed is None else {}
        candidates = NodeInputs.candidates(hierarchy.tree, left_out)

        def train(objective: Objective, rng: np.random.Generator) -> dict[str, Any]:
            runs = []
            for inputs in candidates:
                tree = inputs.read(hierarchy.tree)
                samples = Labelled(tree, Spreading(tree), vertices, objective.strata)
                runs.append((*self._train(samples, objective, copy.deepcopy(rng)), samples, inputs))
            _, network, history, samples, inputs = min(runs, key=lambda run: run[0])
            return {
                "network_": network,
                "history_": history,
                "nodes_": hierarchy.keys,
                "_inputs": inputs,
                "_fitted": {
                    "conversion": conversion,
                    "target": target,
                    "domains": hierarchy.domains,
                    "marks": torch.from_numpy(hierarchy.marks(hierarchy.keys, hierarchy.domains)),
                    "probabilities": _probabilities(network, samples, len(hierarchy.keys)),
                },
            }

        given = list(labels.values())
        is_mixed = len({isinstance(label, str) for label in given}) > 1
        return self._fit(np.array(given, object) if is_mixed else given, np.ones(len(given)), train)

    def predict(self, X: Any = None, known: Any = None) -> dict[Hashable, Any]:  # type: ignore[override]
        """The most probable label of each node. A node whose label is known keeps it.

        Args:
            X: Some nodes of the fitted graph, by default all; or a graph.
            known: For a graph, its known labels, in any form that ``fit`` takes. By default the
                fitted labels if it holds every fitted node and edge with equal inputs, else none.
        """
        keys, probabilities = self._answer(X, known)
        return dict(zip(keys, self.classes_[probabilities.argmax(axis=1)].tolist(), strict=True))

    def predict_proba(self, X: Any = None, known: Any = None) -> dict[Hashable, Array]:  # type: ignore[override]
        """Each node's probabilities, in the order of ``classes_``. See ``predict``."""
        return dict(zip(*self._answer(X, known), strict=True))

    def score(self, X: Any, y: Any, known: Any = None) -> float:
        """The accuracy on the nodes of ``y``, a dictionary of labels. See ``predict``."""
        check_is_fitted(self)
        truth = dict(X.nodes(data=y)) if isinstance(y, str) and is_networkx(X) else y
        if not hasattr(truth, "items"):
            raise TypeError("score needs a dictionary from node to label, or an attribute's name.")
        if not (truth := given_labels(truth, [], self.classes_)):
            raise ValueError("No node has a label to score.")
        keys, probabilities = self._answer(X, known, truth)
        predicted = self.classes_[probabilities[numbers_of(truth, keys)].argmax(axis=1)].tolist()
        return float(np.mean(list(map(operator.eq, predicted, truth.values()))))

    @with_gradients()
    def explain(
        self, X: Any, nodes: Iterable[Hashable], known: Any = None, target: Any = None
    ) -> dict[Hashable, TreeExplanation]:
        """For each of some ``nodes`` of the graph ``X``, the vertices behind its label.

        A vertex counts with its attributes, its place and its known label. A node whose own label
        is known is explained as if it were not.

        Args:
            known: As for ``predict``.
            target: The label to explain, in place of the predicted one.
        """
        hierarchy = self._hierarchy(X)
        samples = self._labelled(hierarchy, self._known(hierarchy, known)[0])
        keys = _listed(nodes)
        network = self.network_.on_cpu()
        probabilities = _probabilities(network, samples, len(hierarchy.keys))
        explanations = {}
        for key, vertex in zip(keys, numbers_of(keys, hierarchy.keys).tolist(), strict=True):
            [prediction] = self._predictions(probabilities[vertex, None]).tolist()
            others = samples.only(samples.vertices != vertex)
            logits = network.predict_at(others, np.array([vertex]))
            slopes, [label] = self._slopes(logits, prediction if target is None else target)
            scores = network.scores(others, vertex, slopes[0])
            tree = copy.copy(hierarchy.tree)
            size = tree[NODE]["num_nodes"]
            tree[NODE]["vertex"] = tree[NODE].get("vertex", torch.arange(size))
            scores = np.append(scores, 0)[:size]  # only one direction may need an added root
            explanations[key] = TreeExplanation(prediction, label, scores, tree, hierarchy.keys)
        return explanations

    def _train(
        self, samples: Labelled, objective: Objective, rng: np.random.Generator
    ) -> tuple[float, NodeNetwork, list[dict[str, float]]]:
        """The loss on labels that were held out, the network and its history."""
        options = {name: getattr(self, name) for name in ("hidden_channels", "cell", "num_layers")}
        options |= {"direction": "both", "aggr": ["mean", "max"], "pool": None}
        rest, held = hold_out(objective.strata, self.validation_fraction, rng)
        most = _EPOCHS[1] if len(held) else _EPOCHS[1] // 2
        epochs = self.epochs or int(
            np.clip(_NODES // samples.tree["node"].num_nodes, _EPOCHS[0], most)
        )

        def run(train: Array, held: Array, verbose: bool) -> tuple[NodeNetwork, Trainer]:
            network = NodeNetwork.for_tree(
                samples.tree, len(objective.prior), copy.deepcopy(options)
            ).to(self.device)
            trainer = Trainer(
                samples, objective, -(-len(train) // PARTS), self.learning_rate, verbose, rng
            )
            trainer.run(network, train, held, epochs)
            return network, trainer

        network, trainer = run(rest, held, self.verbose)
        losses = [each["validation_loss"] for each in trainer.history if "validation_loss" in each]
        if not len(held):
            # The sweeps can learn a few labels by heart, so other networks judge their worth.
            dealt = deal(objective.strata, np.arange(samples.size), _FOLDS, rng)
            folds = [np.flatnonzero(dealt == number) for number in np.unique(dealt)]
            found = [
                run(np.setdiff1d(rest, fold), held, False)[0].paths(samples, fold) for fold in folds
            ]
            paths, judged = torch.cat(found, dim=1), np.concatenate(folds)
            network.blend.copy_(objective.best_blend(paths, judged))
            losses = [objective.losses(network.blended(paths), judged).mean().item()]
        # Spread labels show how common each class is. As far as they are trusted, a few labels
        # must not say so a second time through the prior.
        counts = objective.prior.exp() * samples.size + _EVEN
        even = (counts / counts.sum()).log().to(network.device)
        network.prior.lerp_(even, network.blend.sum().clamp(max=1))
        return losses[-1] if losses else 0.0, network, trainer.history

    @host_by_default()
    def _answer(
        self, X: Any, known: Any, scored: Container[Hashable] = ()
    ) -> tuple[list[Hashable], Array]:
        check_is_fitted(self)
        fitted = self._fitted
        if not (is_networkx(X) or isinstance(X, Data | NeuroTree)):
            if known is not None:
                raise ValueError("known= needs the graph: predict(graph, known=...).")
            keys = self.nodes_ if X is None else _listed(X)
            return keys, fitted["probabilities"].numpy()[numbers_of(keys, self.nodes_)]
        hierarchy = self._hierarchy(X)
        labels, is_fitted = self._known(hierarchy, known, scored)
        if is_fitted:
            return self._answer(hierarchy.keys, None)
        samples = self._labelled(hierarchy, labels)
        return hierarchy.keys, _probabilities(self._placed(), samples, len(hierarchy.keys)).numpy()

    def _hierarchy(self, X: Any) -> Hierarchy:
        check_is_fitted(self)
        fitted = self._fitted
        is_old = "fingerprint" in fitted
        return Hierarchy.of(X, fitted["conversion"], fitted["target"], mask_inputs=is_old)

    def _known(
        self, hierarchy: Hierarchy, known: Any, scored: Container[Hashable] = ()
    ) -> tuple[Labels, bool]:
        """The labels that count, and whether they and the hierarchy are those of ``fit``.

        Without ``known``, the labels of ``scored`` nodes are never read from the graph.
        """
        if known is not None:
            return hierarchy.labels(known, self.classes_), False
        fitted, target = self._fitted, self._fitted["target"]
        # Only a known label rules out all other classes.
        is_certain = (fitted["probabilities"].count_nonzero(dim=1) == 1).tolist()
        labels = self.predict(compress(self.nodes_, is_certain))
        if "fingerprint" in fitted:  # a file of 0.3.0 recognises only the very same graph
            is_same = hierarchy.fingerprint() == fitted["fingerprint"]
            return labels if is_same else {}, is_same
        marks = hierarchy.marks(self.nodes_, fitted["domains"])
        if not np.isin(fitted["marks"].numpy(), marks).all():
            return {}, False
        is_same = len(marks) == len(fitted["marks"]) and len(hierarchy.keys) == len(self.nodes_)
        if target is None or not hierarchy.carries(target):
            return labels, is_same
        carried = hierarchy.labels(target, self.classes_)
        own = {key: label for key, label in carried.items() if key not in scored}
        if added := own.keys() - labels.keys():
            warnings.warn(
                f"{len(added)} of the labels in {target!r} are new since fit, and count as known. "
                "To test on them, call score, or pass the training labels as known=.",
                stacklevel=5,
            )
        is_kept = bool(carried.keys() & labels.keys())  # then a label that is gone was deleted
        own |= {key: label for key, label in labels.items() if key in scored or not is_kept}
        return own, is_same and own == labels

    def _labelled(self, hierarchy: Hierarchy, labels: Labels) -> Labelled:
        codes = {label: code for code, label in enumerate(self.classes_.tolist())}
        for label in set(labels.values()) - codes.keys():
            raise ValueError(f"The known label {label!r:.40} is none of the fitted classes.")
        tree = self._inputs.read(hierarchy.tree, self.network_.aan.encoders)
        return Labelled(
            tree,
            Spreading(tree),
            numbers_of(labels, hierarchy.keys),
            np.array([codes[label] for label in labels.values()], dtype=np.int64),
        )

    def _describe(self) -> dict[str, Any]:
        plain(self.network_.options)
        return super()._describe() | {
            "nodes": self.nodes_,
            "fitted": self._fitted,
            "inputs": self._inputs._asdict(),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self.network_ = NodeNetwork.rebuild(saved["network"])
        self.nodes_, self._fitted = saved["nodes"], saved["fitted"]
        self._inputs = NodeInputs(**saved.get("inputs", {}))


def _listed(nodes: Any) -> list[Hashable]:
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        raise TypeError(f"Nodes must come in a list: pass [{nodes!r:.40}].")
    return nodes.tolist() if hasattr(nodes, "tolist") else list(nodes)


def _probabilities(network: NodeNetwork, known: Labelled, size: int) -> Tensor:
    probabilities = network.predict_at(known, np.arange(size)).softmax(dim=1)
    probabilities[known.vertices] = 0
    probabilities[known.vertices, known.codes] = 1
    return probabilities
