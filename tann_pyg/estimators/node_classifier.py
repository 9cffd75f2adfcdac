"""The classifier for the nodes of one hierarchy."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch_geometric.data import Data

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.arrays import Array
from tann_pyg.estimators.hierarchies import Hierarchy, label_attribute, numbers_of
from tann_pyg.estimators.inputs import is_networkx
from tann_pyg.estimators.node_network import PARTS, Labelled, NodeNetwork, with_places
from tann_pyg.estimators.objective import Objective
from tann_pyg.estimators.saving import plain
from tann_pyg.estimators.stopping import hold_out
from tann_pyg.estimators.tasks import Classification
from tann_pyg.estimators.training import Trainer
from tann_pyg.nn.cells import Cell

_EPOCHS = (25, 75)  # the fewest and the most by default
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
        epochs: The most epochs, each of four steps over the whole graph. By default 75, falling
            to 25 on large graphs.
        learning_rate: AdamW's peak rate.
        validation_fraction: The share of labels that decides when to stop.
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
        learning_rate: float = 1e-2,
        validation_fraction: float = 0.1,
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
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the hierarchy ``X``: a networkx graph, a PyG ``Data`` or a ``NeuroTree``.

        Args:
            y: A dictionary from node to label, the name of the attribute that holds the labels,
                or a label or ``None`` for each node. By default the nodes' own targets.
        """
        self._check_parameters()
        conversion = {"direction": self.direction, "root": self.root, "node_attrs": self.node_attrs}
        target = label_attribute(X, y)
        hierarchy = Hierarchy.of(X, conversion, target)
        labels = hierarchy.labels(y)
        if not labels:
            raise ValueError("No node has a label.")
        vertices, tree = numbers_of(labels, hierarchy.keys), with_places(hierarchy.tree)
        options = copy.deepcopy(
            {name: getattr(self, name) for name in ("hidden_channels", "cell", "num_layers")}
        ) | {"direction": "both", "aggr": ["mean", "max"], "pool": None}

        def train(objective: Objective, rng: np.random.Generator) -> dict[str, Any]:
            samples = Labelled(tree, vertices, objective.strata)
            network = NodeNetwork.for_tree(tree, len(objective.prior), options)
            batch_size = -(-samples.size // PARTS)
            trainer = Trainer(samples, objective, batch_size, self.learning_rate, self.verbose, rng)
            epochs = self.epochs or int(np.clip(_NODES // tree["node"].num_nodes, *_EPOCHS))
            trainer.run(network, *hold_out(objective.strata, self.validation_fraction, rng), epochs)
            return {
                "network_": network,
                "history_": trainer.history,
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
            known: For a graph, a dictionary of its known labels. The fitted labels are used only
                if it is the fitted graph, with the same nodes, attributes and edges.
        """
        keys, probabilities = self._answer(X, known)
        return dict(zip(keys, self.classes_[probabilities.argmax(axis=1)].tolist(), strict=True))

    def predict_proba(self, X: Any = None, known: Any = None) -> dict[Hashable, Array]:  # type: ignore[override]
        """Each node's probabilities, in the order of ``classes_``. See ``predict``."""
        return dict(zip(*self._answer(X, known), strict=True))

    def score(self, X: Any, y: Mapping[Hashable, Any], known: Any = None) -> float:
        """The accuracy on the nodes of ``y``, a dictionary of labels. See ``predict``."""
        predicted = self.predict(X, known)
        numbers_of(dict(y), list(predicted))
        return float(np.mean([predicted[key] == label for key, label in y.items()]))

    def _answer(self, X: Any, known: Any) -> tuple[list[Hashable], Array]:
        check_is_fitted(self)
        fitted = self._fitted
        if not (is_networkx(X) or isinstance(X, Data | NeuroTree)):
            if known is not None:
                raise ValueError("known= needs the graph: predict(graph, known=...).")
            if isinstance(X, str) or not (X is None or isinstance(X, Iterable)):
                raise TypeError(f"predict takes a graph or a list of nodes: pass [{X!r:.40}].")
            keys = self.nodes_ if X is None else (X.tolist() if hasattr(X, "tolist") else list(X))
            return keys, fitted["probabilities"].numpy()[numbers_of(keys, self.nodes_)]
        hierarchy = Hierarchy.of(X, fitted["conversion"], fitted["target"])
        if known is None and hierarchy.fingerprint() == fitted["fingerprint"]:
            return self._answer(hierarchy.keys, None)
        labels = hierarchy.labels({} if known is None else known)
        codes = {label: code for code, label in enumerate(self.classes_.tolist())}
        for label in set(labels.values()) - codes.keys():
            raise ValueError(f"The known label {label!r:.40} is none of the fitted classes.")
        trees = NeuroTreeDataset([with_places(hierarchy.tree)])
        samples = Labelled(
            trees.without(set(trees.domain_names) - set(self.network_.aan.encoders))[0],
            numbers_of(labels, hierarchy.keys),
            np.array([codes[label] for label in labels.values()], dtype=np.int64),
        )
        return hierarchy.keys, _probabilities(self.network_, samples, len(hierarchy.keys)).numpy()

    def _describe(self) -> dict[str, Any]:
        plain(self.network_.options)
        return super()._describe() | {"nodes": self.nodes_, "fitted": self._fitted}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        self.network_ = NodeNetwork.rebuild(saved["network"])
        self.nodes_, self._fitted = saved["nodes"], saved["fitted"]


@torch.no_grad()
def _probabilities(network: NodeNetwork, known: Labelled, size: int) -> Tensor:
    outputs = network.prior + network.blended(network.eval().outputs(known, np.arange(size)))
    probabilities = outputs.double().softmax(dim=1)
    probabilities[known.vertices] = 0
    probabilities[known.vertices, known.codes] = 1
    return probabilities
