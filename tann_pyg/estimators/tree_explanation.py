"""The nodes behind one prediction, and the source lines or vertices that they came from."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array
from tann_pyg.data.contents import payloads
from tann_pyg.data.schema import NODE, ORIGINS, ROLES
from tann_pyg.estimators.credit import originals

_SHOWN = 5


class ScoredNode(NamedTuple):
    """One neuronode of an explanation."""

    node: int
    score: float
    text: str
    """Its payloads, in short."""
    line: int | None
    vertex: Hashable | None
    """Its networkx key where that is known, and else the vertex's number."""


@dataclass(frozen=True, eq=False, repr=False)
class TreeExplanation:
    """What each node of a tree does for one output.

    Attributes:
        prediction: What ``predict`` gives.
        target: The label that is explained, or the index into a regressor's vector.
        scores: ``[N]``, positive where a node raises the label's log odds, or a regressor's value.
            In an unfolded graph node ``i`` has the score of vertex ``i``, and deeper copies have 0.
        tree: The tree that was explained.
        keys: The networkx key of each vertex, if they are known.
    """

    prediction: Any
    target: Any
    scores: Array
    tree: NeuroTree
    keys: Sequence[Hashable] | None = None

    def top(self, k: int = _SHOWN) -> list[ScoredNode]:
        """The ``k`` nodes with the highest scores, highest first. Each vertex stands once."""
        if k < 0:
            raise ValueError(f"k must be a count of nodes, not {k!r}.")
        nodes = np.unique(originals(self.tree))
        nodes = nodes[(-self.scores[nodes]).argsort(kind="stable")[:k]].tolist()
        lines, vertices = self._origins("line"), self._origins("vertex")
        return [
            ScoredNode(node, float(self.scores[node]), text, lines[node], self._key(vertices[node]))
            for node, text in zip(nodes, _texts(self.tree, nodes), strict=True)
        ]

    def by_line(self) -> dict[int, float]:
        """The sum of the scores on each source line, in the lines' order."""
        return self._sums("line")

    def by_vertex(self) -> dict[Hashable, float]:
        """The score of each vertex, in the graph's order."""
        return {self._key(vertex): score for vertex, score in self._sums("vertex").items()}

    def __repr__(self) -> str:
        lines = [f"predicts {self.prediction!r}"]
        if self.target is not None and not np.array_equal(self.target, self.prediction):
            lines[0] += f"; scores for {self.target!r}"
        for node, score, text, line, vertex in self.top():
            place = f"node {node}" if vertex is None else f"vertex {vertex!r}"
            lines.append(f"{score:+10.3g}  {place if line is None else f'line {line}'}  {text}")
        return "\n".join(map(str.rstrip, lines))

    def _origins(self, name: str) -> list[int | None]:
        if name not in self.tree[NODE]:
            return [None] * len(self.scores)
        return [None if each == ORIGINS[name] else each for each in self.tree[NODE][name].tolist()]

    def _sums(self, name: str) -> dict[int, float]:
        sums: dict[int, float] = {}
        for origin, score in zip(self._origins(name), self.scores.tolist(), strict=True):
            if origin is not None:
                sums[origin] = sums.get(origin, 0) + score
        return dict(sorted(sums.items()))

    def _key(self, vertex: int | None) -> Hashable | None:
        return vertex if vertex is None or self.keys is None else self.keys[vertex]


def _texts(tree: NeuroTree, nodes: list[int]) -> list[str]:
    domains = [domain for domain in tree.domain_names if domain not in ROLES]
    entries = payloads(tree, domains, np.array(nodes))
    return [", ".join(f"{entry.domain}={entry.text}" for entry in entries[node]) for node in nodes]
