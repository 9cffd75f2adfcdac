"""The model inside ``NeuroNodeClassifier``: sweeps that spread attributes and known labels."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, NODE, feeds
from tann_pyg.estimators.base.aan_saving import describe_aan, rebuild_aan
from tann_pyg.estimators.base.attribution import gathered_at_vertices, sweep_scores
from tann_pyg.estimators.base.ensemble import Ensemble
from tann_pyg.estimators.base.heads import LinearHead
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.nodes.label_propagation import DECAYS, LabelPropagation
from tann_pyg.nn import AAN, Schedule, TokenEncoder
from tann_pyg.utils.arrays import Array, to_array
from tann_pyg.utils.seeding import generator
from tann_pyg.utils.transfers import moved_like

KNOWN, PLACE = "known label", "place in the hierarchy"
PARTS = 4  # of the labelled nodes: one is predicted from the others
_FEW = 50  # labels, which are judged one at a time, since a part may hold all of a class
_BLIND = 0.2  # the share of steps that see no label, as on a new graph
_WEIGHT_DECAY = 0.1


class LabelledGraph(NamedTuple):
    """A hierarchy, some of its vertices, and their classes."""

    tree: NeuroTree
    propagation: LabelPropagation
    vertices: Array
    codes: Array

    @classmethod
    def of(cls, tree: NeuroTree, vertices: Array, codes: Array) -> "LabelledGraph":
        return cls(tree, LabelPropagation(tree), vertices, codes)

    @property
    def size(self) -> int:
        return len(self.vertices)

    def only(self, shown: Array) -> "LabelledGraph":
        """The same hierarchy, with the labels that this mask keeps."""
        return self._replace(vertices=self.vertices[shown], codes=self.codes[shown])

    def labelled_tree(self) -> NeuroTree:
        """The tree, with the labels as one more domain."""
        codes = np.full(self.tree[NODE]["num_nodes"] + 1, -1)
        codes[self.vertices] = self.codes
        codes = codes[to_array(self.tree[NODE]["vertex"])]  # an unfolding has copies of a vertex
        nodes = (codes >= 0).nonzero()[0]
        return with_domain(self.tree, KNOWN, *map(torch.from_numpy, (codes[nodes], nodes)))


class NodeNetwork(Ensemble):
    """Its members are the propagated labels alone, and as the sweeps correct them.

    A node's own label is never shown to the step that predicts it.
    """

    def __init__(self, aan: AAN, options: dict[str, Any], num_classes: int) -> None:
        super().__init__(["label_propagation", "network"], num_classes)
        self.aan, self.options = aan, options
        self.head = LinearHead(aan.hidden_channels, num_classes)
        nn.init.zeros_(self.head.linear.weight)
        self.trust = nn.Parameter(torch.full([len(DECAYS)], 1 / len(DECAYS)))

    @classmethod
    def for_tree(cls, tree: NeuroTree, num_classes: int, options: dict[str, Any]) -> "NodeNetwork":
        """A new network for this hierarchy. ``options`` are those of ``AAN``."""
        aan = AAN.from_trees([tree], **options)
        aan.add_domain(KNOWN, TokenEncoder(num_classes, aan.hidden_channels))
        return cls(aan, options, num_classes)

    def forward(self, samples: LabelledGraph, indices: Array) -> Tensor:
        shown = np.ones(samples.size, dtype=bool)
        if self.training:
            share = torch.rand((), generator=generator()).sqrt()
            share *= torch.rand((), generator=generator()) > _BLIND
            shown = to_array(torch.rand(samples.size, generator=generator()) < share)
        shown[indices] = False
        return self.outputs(samples.only(shown), samples.vertices[indices])

    def outputs(self, known: LabelledGraph, vertices: Array) -> Tensor:
        """``[2, len(vertices), classes]``."""
        swept = self._swept(self.aan, known.labelled_tree(), vertices)
        spread = self._propagated(known, vertices)
        return torch.stack(
            [spread.mean(dim=0), swept + torch.tensordot(self.trust, spread, dims=1)]
        )

    @torch.no_grad()
    def predict_at(self, known: LabelledGraph, vertices: Array) -> Tensor:
        """``[len(vertices), classes]``, the logits."""
        return self.result(self.eval().outputs(known, vertices)).double()

    def probabilities(self, known: LabelledGraph, size: int) -> Tensor:
        """Those of the first ``size`` vertices. A known label is certain."""
        probabilities = self.predict_at(known, np.arange(size)).softmax(dim=1)
        probabilities[known.vertices] = 0
        probabilities[known.vertices, known.codes] = 1
        return probabilities

    def scores(self, known: LabelledGraph, vertex: int, direction: Tensor) -> Array:
        """``[N]``, what each node does for one vertex's logits times the ``direction``."""
        tree, wanted = known.labelled_tree(), np.array([vertex])
        direction = direction.to(self.prior.dtype)
        scores = sweep_scores(
            self.aan, tree, lambda aan: self._swept(aan, tree, wanted)[0], self.blend[1] * direction
        )
        weights = self.blend[0] / len(DECAYS) + self.blend[1] * self.trust
        by_class = to_array(weights[:, None] * self._propagated(known, wanted)[:, 0] * direction)
        shares = known.propagation.shares(known.vertices, known.codes, vertex)
        scores[known.vertices] += (by_class[:, known.codes] * shares).sum(axis=0)
        return gathered_at_vertices(scores, tree)

    def _swept(self, aan: AAN, tree: NeuroTree, vertices: Array) -> Tensor:
        return self.head(self.head.features(aan.read(tree).states(torch.from_numpy(vertices))))

    def _propagated(self, known: LabelledGraph, vertices: Array) -> Tensor:
        spread = known.propagation(known.vertices, known.codes, len(self.prior), vertices)
        return moved_like(spread, self.prior)

    def parts(self, samples: LabelledGraph, indices: Array) -> Iterable[Array]:
        if samples.size < _FEW:
            return indices[:, None]
        return np.array_split(indices, -(-len(indices) * PARTS // samples.size))

    def optimizers(
        self, samples: LabelledGraph, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        rest = [parameter for parameter in self.parameters() if parameter is not self.trust]
        groups: list[dict[str, Any]] = [{"params": rest}, {"params": [self.trust], "lr": 10 * rate}]
        return [torch.optim.AdamW(groups, rate, weight_decay=_WEIGHT_DECAY, fused=True)]

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this network again."""
        return describe_aan(self.aan, self.options) | {"state": dict(self.state_dict())}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "NodeNetwork":
        """The network that ``describe`` described."""
        with torch.device("meta"):
            network = cls(rebuild_aan(saved), saved["options"], len(saved["state"]["prior"]))
        network.load_state_dict(saved["state"], assign=True)
        return network.eval()


def with_places(tree: NeuroTree) -> NeuroTree:
    """The tree with each node's number of children, depth and height, which a mean cannot see."""
    size, edge_index = tree[NODE]["num_nodes"], tree[CHILD_OF]["edge_index"]
    schedule = Schedule(edge_index, size)
    counts = [edge_index[1].bincount(minlength=size), schedule.depth, schedule.height]
    tree = with_domain(tree, PLACE, torch.stack(counts, dim=1).log1p(), torch.arange(size))
    if "vertex" not in tree[NODE]:
        tree[NODE]["vertex"] = torch.arange(size)
    return tree


def with_domain(tree: NeuroTree, domain: str, x: Tensor, nodes: Tensor) -> NeuroTree:
    """A shallow copy with one more domain."""
    if domain in tree.domain_names:
        raise ValueError(f"The classifier needs the name {domain!r}. Rename that attribute.")
    tree = copy.copy(tree)
    tree[domain].x = x
    tree[feeds(domain)].edge_index = torch.stack([torch.arange(len(nodes)), nodes])
    return tree
