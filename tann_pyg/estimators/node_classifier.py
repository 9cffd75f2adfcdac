"""The classifier for the nodes of one hierarchy."""

import copy
import operator
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch_geometric.data import Data

from tann_pyg.convert.graphs.from_networkx import is_networkx
from tann_pyg.data import NeuroTree
from tann_pyg.data.directions import check_directions, directions_of
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.base.estimator import with_gradients
from tann_pyg.estimators.base.targets import Classification
from tann_pyg.estimators.base.tree_explanation import TreeExplanation
from tann_pyg.estimators.checks.input_checks import InputChecks
from tann_pyg.estimators.nodes.fitted_graph import FittedGraph, graph_hashes
from tann_pyg.estimators.nodes.hierarchy import Hierarchy, numbers_of
from tann_pyg.estimators.nodes.inputs import (
    candidate_checks,
    leaking_inputs,
    new_tree,
    training_tree,
)
from tann_pyg.estimators.nodes.labels import Labels, given_labels, label_attribute, read_labels
from tann_pyg.estimators.nodes.network import LabelledGraph, NodeNetwork
from tann_pyg.estimators.nodes.training import train_network
from tann_pyg.nn.cells import Cell
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.devices import Device, host_by_default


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

    _network_type: ClassVar = NodeNetwork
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
    _checks: InputChecks = field(init=False)
    _directions: list[str] = field(init=False)
    _fitted: FittedGraph = field(init=False)

    @property
    def left_out_(self) -> Mapping[str, Any]:
        """The inputs that gave the labels away, by their names."""
        check_is_fitted(self)
        return self._checks.left_out

    @property
    def reversed_(self) -> bool:
        """Whether ``fit`` found it better to read the edges from child to parent."""
        check_is_fitted(self)
        return self._checks.is_reversed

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
        if not (labels := read_labels(hierarchy, y)):
            raise ValueError("No node has a label.")
        _, tree, keys = hierarchy
        vertices = numbers_of(labels, keys)
        listed = hierarchy.converter.get("options", {}).get("node_attrs") or self.node_attrs
        left_out = leaking_inputs(hierarchy, labels) if listed is None else {}
        candidates, given = candidate_checks(tree, left_out), list(labels.values())
        is_mixed = len({isinstance(label, str) for label in given}) > 1
        with self._seeded() as rng:
            targets = np.array(given, object) if is_mixed else given
            objective, learned = self._objective(targets, np.ones(len(given)))
            runs = []
            for checks in candidates:
                known = LabelledGraph.of(training_tree(tree, checks), vertices, objective.strata)
                run = train_network(known, objective, copy.deepcopy(rng), self.get_params(False))
                runs.append((*run, known, checks))
            _, network, history, known, checks = min(runs, key=lambda run: run[0])
            fitted = FittedGraph(
                conversion,
                label_attribute(hierarchy, y),
                network.probabilities(known, len(keys)),
                hierarchy.domains,
                left_out,
                torch.from_numpy(graph_hashes(hierarchy, keys, hierarchy.domains, left_out)),
            )
        learned |= {"network_": network, "history_": history, "nodes_": keys, "_fitted": fitted}
        return self._adopt(**learned, _checks=checks, _directions=sorted(directions_of(tree)))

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
        check_is_fitted(self)
        hierarchy = self._fitted.convert(X)
        samples = self._labelled(hierarchy, self._known(hierarchy, known)[0])
        keys = _listed(nodes)
        network = self.network_.on_cpu()
        probabilities = network.probabilities(samples, len(hierarchy.keys))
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

    @host_by_default()
    def _answer(
        self, X: Any, known: Any, scored: Container[Hashable] = ()
    ) -> tuple[list[Hashable], Array]:
        check_is_fitted(self)
        if not (is_networkx(X) or isinstance(X, Data | NeuroTree)):
            if known is not None:
                raise ValueError("known= needs the graph: predict(graph, known=...).")
            keys = self.nodes_ if X is None else _listed(X)
            return keys, self._fitted.probabilities.numpy()[numbers_of(keys, self.nodes_)]
        hierarchy = self._fitted.convert(X)
        labels, is_fitted = self._known(hierarchy, known, scored)
        if is_fitted:
            return self._answer(hierarchy.keys, None)
        samples = self._labelled(hierarchy, labels)
        return hierarchy.keys, self._placed().probabilities(samples, len(hierarchy.keys)).numpy()

    def _known(
        self, hierarchy: Hierarchy, known: Any, scored: Container[Hashable] = ()
    ) -> tuple[Labels, bool]:
        if known is not None:
            return read_labels(hierarchy, known, self.classes_), False
        return self._fitted.known_labels(hierarchy, self.nodes_, self.classes_, scored)

    def _labelled(self, hierarchy: Hierarchy, labels: Labels) -> LabelledGraph:
        codes = {label: code for code, label in enumerate(self.classes_.tolist())}
        for label in set(labels.values()) - codes.keys():
            raise ValueError(f"The known label {label!r:.40} is none of the fitted classes.")
        check_directions(hierarchy.tree, self._directions)
        tree = new_tree(hierarchy.tree, self._checks, self.network_.aan.encoders)
        classes = np.array([codes[label] for label in labels.values()], dtype=np.int64)
        return LabelledGraph.of(tree, numbers_of(labels, hierarchy.keys), classes)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "nodes": self.nodes_,
            "fitted": self._fitted._asdict(),
            "checks": self._checks.describe(),
            "directions": self._directions,
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        self = super().rebuild(saved)
        self.nodes_, self._fitted = saved["nodes"], FittedGraph(**saved["fitted"])
        self._checks, self._directions = InputChecks.rebuild(saved["checks"]), saved["directions"]
        return self


def _listed(nodes: Any) -> list[Hashable]:
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        raise TypeError(f"Nodes must come in a list: pass [{nodes!r:.40}].")
    return nodes.tolist() if hasattr(nodes, "tolist") else list(nodes)
