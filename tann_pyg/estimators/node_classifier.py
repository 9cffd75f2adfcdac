"""The classifier for the nodes of one hierarchy."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.convert.networkx import is_networkx
from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.arrays import Array
from tann_pyg.data.devices import Device, host_by_default
from tann_pyg.data.schema import NODE
from tann_pyg.data.splits import hold_out
from tann_pyg.data.targets import is_missing
from tann_pyg.estimators.estimator import with_gradients
from tann_pyg.estimators.hierarchies import Hierarchy, numbers_of
from tann_pyg.estimators.node_network import PARTS, Labelled, NodeNetwork, with_places
from tann_pyg.estimators.objective import Objective
from tann_pyg.estimators.saving import plain
from tann_pyg.estimators.spreading import Spreading
from tann_pyg.estimators.tasks import Classification
from tann_pyg.estimators.training import Trainer
from tann_pyg.estimators.tree_explanation import TreeExplanation
from tann_pyg.nn.cells import Cell

_EPOCHS = (25, 75)  # the fewest and the most by default
_EVEN = 20  # labels that the prior adds to each class
_FOLDS = 3
_NODES = 2_000_000  # in all epochs together, as far as those bounds allow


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
        node_attrs: The attributes that are inputs; by default all but the labels'.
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
    nodes_: list[Hashable]
    _fitted: dict[str, Any]

    def __init__(
        self,
        hidden_channels: int = 64,
        cell: str | Cell = "gau",
        *,
        num_layers: int = 1,
        direction: str | None = None,
        root: Hashable | None = None,
        node_attrs: Iterable[str] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        epochs: int | None = None,
        learning_rate: float = 3e-3,
        validation_fraction: float = 0.1,
        device: Device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = True,
    ) -> None:
        self.hidden_channels = hidden_channels
        self.cell = cell
        self.num_layers = num_layers
        self.direction = direction
        self.root = root
        self.node_attrs = node_attrs
        self.class_weight = class_weight
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @host_by_default()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the hierarchy ``X``: a networkx graph, a PyG ``Data`` or a ``NeuroTree``.

        Args:
            y: A dictionary from node to label, the name of the attribute that holds the labels,
                or a label or ``None`` for each node. By default the nodes' own targets.
        """
        self._check_parameters()
        conversion = {"direction": self.direction, "root": self.root, "node_attrs": self.node_attrs}
        target = y if isinstance(y, str) else None
        hierarchy = Hierarchy.of(X, conversion, target)
        labels = hierarchy.labels(_looked_up(X, y))
        if not labels:
            raise ValueError("No node has a label.")
        vertices = numbers_of(labels, hierarchy.keys)
        copies = hierarchy.copies(labels) if self.node_attrs is None else {}
        for name in filter(copies.get, copies):
            warnings.warn(
                f"The attribute {name!r} equals the label on every labelled node, so it is left "
                "out of the input. To use it, list it in node_attrs.",
                stacklevel=3,
            )
        trees = NeuroTreeDataset([with_places(hierarchy.tree)])
        tree = trees.only(set(trees.domain_names) - set(copies))[0]
        options = {
            name: getattr(self, name) for name in ("hidden_channels", "cell", "num_layers")
        } | {"direction": "both", "aggr": ["mean", "max"], "pool": None}

        def train(objective: Objective, rng: np.random.Generator) -> dict[str, Any]:
            samples = Labelled(tree, Spreading(tree), vertices, objective.strata)
            network, history = self._train(samples, objective, options, rng)
            return {
                "network_": network,
                "history_": history,
                "nodes_": hierarchy.keys,
                "_fitted": {
                    "conversion": conversion,
                    "target": target,
                    "fingerprint": hierarchy.fingerprint(),
                    "probabilities": _probabilities(network, samples, len(hierarchy.keys)),
                },
            }

        given = list(labels.values())
        is_mixed = len({isinstance(label, str) for label in given}) > 1
        return self._fit(np.array(given, object if is_mixed else None), np.ones(len(given)), train)

    def predict(self, X: Any = None, known: Any = None) -> dict[Hashable, Any]:  # type: ignore[override]
        """The most probable label of each node. A node whose label is known keeps it.

        Args:
            X: Some nodes of the fitted graph, by default all; or a graph.
            known: For a graph, its known labels, in any form that ``fit`` takes. The fitted labels
                are used only for the fitted graph, with the same nodes, inputs and edges.
        """
        keys, probabilities = self._answer(X, known)
        return dict(zip(keys, self.classes_[probabilities.argmax(axis=1)].tolist(), strict=True))

    def predict_proba(self, X: Any = None, known: Any = None) -> dict[Hashable, Array]:  # type: ignore[override]
        """Each node's probabilities, in the order of ``classes_``. See ``predict``."""
        return dict(zip(*self._answer(X, known), strict=True))

    def score(self, X: Any, y: Any, known: Any = None) -> float:
        """The accuracy on the nodes of ``y``, a dictionary of labels. See ``predict``."""
        predicted = self.predict(X, known)
        truth = _looked_up(X, y)
        if not hasattr(truth, "items"):
            raise TypeError("score needs a dictionary from node to label, or an attribute's name.")
        truth = {key: label for key, label in truth.items() if not is_missing(label)}
        numbers_of(truth, list(predicted))
        return float(np.mean([predicted[key] == label for key, label in truth.items()]))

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
        check_is_fitted(self)
        hierarchy = Hierarchy.of(X, self._fitted["conversion"], self._fitted["target"])
        if known is None and hierarchy.fingerprint() == self._fitted["fingerprint"]:
            known = self._fitted_labels()
        samples, keys = self._labelled(hierarchy, known), _listed(nodes)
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
            tree[NODE]["vertex"] = samples.tree[NODE]["vertex"]
            explanations[key] = TreeExplanation(prediction, label, scores, tree, hierarchy.keys)
        return explanations

    def _train(
        self,
        samples: Labelled,
        objective: Objective,
        options: dict[str, Any],
        rng: np.random.Generator,
    ) -> tuple[NodeNetwork, list[dict[str, float]]]:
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
        if not len(held):
            # The sweeps can learn a few labels by heart, so other networks judge their worth.
            order = rest[objective.strata[rest].argsort(kind="stable")]
            folds = [order[start::_FOLDS] for start in range(min(_FOLDS, len(order)))]
            paths = [
                run(np.setdiff1d(rest, fold), held, False)[0].paths(samples, fold) for fold in folds
            ]
            network.blend.copy_(
                objective.best_blend(torch.cat(paths, dim=1), np.concatenate(folds))
            )
        # Spread labels show how common each class is. As far as they are trusted, a few labels
        # must not say so a second time through the prior.
        counts = objective.prior.exp() * samples.size + _EVEN
        even = (counts / counts.sum()).log().to(network.device)
        network.prior.lerp_(even, network.blend.sum().clamp(max=1))
        return network, trainer.history

    @host_by_default()
    def _answer(self, X: Any, known: Any) -> tuple[list[Hashable], Array]:
        check_is_fitted(self)
        fitted = self._fitted
        if not (is_networkx(X) or isinstance(X, Data | NeuroTree)):
            if known is not None:
                raise ValueError("known= needs the graph: predict(graph, known=...).")
            keys = self.nodes_ if X is None else _listed(X)
            return keys, fitted["probabilities"].numpy()[numbers_of(keys, self.nodes_)]
        hierarchy = Hierarchy.of(X, fitted["conversion"], fitted["target"])
        if known is None and hierarchy.fingerprint() == fitted["fingerprint"]:
            return self._answer(hierarchy.keys, None)
        samples = self._labelled(hierarchy, known)
        return hierarchy.keys, _probabilities(self._placed(), samples, len(hierarchy.keys)).numpy()

    def _labelled(self, hierarchy: Hierarchy, known: Any) -> Labelled:
        labels = hierarchy.labels({} if known is None else known)
        codes = {label: code for code, label in enumerate(self.classes_.tolist())}
        for label in set(labels.values()) - codes.keys():
            raise ValueError(f"The known label {label!r:.40} is none of the fitted classes.")
        tree = NeuroTreeDataset([with_places(hierarchy.tree)]).only(self.network_.aan.encoders)[0]
        return Labelled(
            tree,
            Spreading(tree),
            numbers_of(labels, hierarchy.keys),
            np.array([codes[label] for label in labels.values()], dtype=np.int64),
        )

    def _fitted_labels(self) -> dict[Hashable, Any]:
        """Only a known label rules out all other classes."""
        is_certain = (self._fitted["probabilities"].count_nonzero(dim=1) == 1).tolist()
        return self.predict(compress(self.nodes_, is_certain))

    def _describe(self) -> dict[str, Any]:
        plain(self.network_.options)
        return super()._describe() | {"nodes": self.nodes_, "fitted": self._fitted}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self.network_ = NodeNetwork.rebuild(saved["network"])
        self.nodes_, self._fitted = saved["nodes"], saved["fitted"]


def _listed(nodes: Any) -> list[Hashable]:
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        raise TypeError(f"Nodes must come in a list: pass [{nodes!r:.40}].")
    return nodes.tolist() if hasattr(nodes, "tolist") else list(nodes)


def _looked_up(graph: Any, y: Any) -> Any:
    """``y``, or each node's value if it names an attribute that a networkx graph has."""
    is_name = isinstance(y, str) and is_networkx(graph)
    if is_name and any(y in row for row in graph.nodes.values()):
        return dict(graph.nodes(data=y))
    return y


def _probabilities(network: NodeNetwork, known: Labelled, size: int) -> Tensor:
    probabilities = network.predict_at(known, np.arange(size)).softmax(dim=1)
    probabilities[known.vertices] = 0
    probabilities[known.vertices, known.codes] = 1
    return probabilities
