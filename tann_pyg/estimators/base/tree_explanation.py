"""The nodes behind one prediction, and the source lines or vertices that they came from."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tann_pyg.data import NeuroTree
from tann_pyg.data.display import payloads
from tann_pyg.data.schema import CHILD_OF, NODE, ORIGINS, ROLES
from tann_pyg.estimators.base.attribution import originals
from tann_pyg.utils.arrays import Array, to_array

_SHOWN = 5
_LEAF_NAMES = {"from_brackets": "word", "from_newick": "name"}  # the domain, by converter


class ScoredNode(NamedTuple):
    """One neuronode of an explanation."""

    node: int
    score: float
    text: str
    """Its payloads, in short. A phrase or a clade also names its first and last leaf."""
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
        is_value: Whether a regressor's value is explained, for which both signs count.
    """

    prediction: Any
    target: Any
    scores: Array
    tree: NeuroTree
    keys: Sequence[Hashable] | None = None
    is_value: bool = False

    def top(self, k: int = _SHOWN) -> list[ScoredNode]:
        """The ``k`` nodes with the highest scores, highest first. Each vertex stands once."""
        if k < 0:
            raise ValueError(f"k must be a count of nodes, not {k!r}.")
        return self._highest(self.scores, k)

    def _highest(self, strengths: Array, k: int) -> list[ScoredNode]:
        nodes = np.unique(originals(self.tree))
        nodes = nodes[(-strengths[nodes]).argsort(kind="stable")[:k]].tolist()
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

    def places(self, k: int = _SHOWN) -> list[tuple[str, float, str]]:
        """The ``k`` strongest nodes as printed: place, score and text. An only line is no place."""
        has_lines = len(self.by_line()) > 1
        placed = []
        strengths = abs(self.scores) if self.is_value else self.scores
        for node, score, text, line, vertex in self._highest(strengths, k):
            place = f"node {node}" if vertex is None else f"vertex {vertex}"
            placed.append((f"line {line}" if has_lines and line else place, score, text))
        return placed

    def __repr__(self) -> str:
        lines = [f"predicts {_rounded(self.prediction)!r}"]
        if self.target is not None and not np.array_equal(self.target, self.prediction):
            lines[0] += f"; scores for {self.target!r}"
        lines += [f"{score:+10.3g}  {place}  {text}" for place, score, text in self.places()]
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
    spans = _spans(tree, nodes)
    return [
        ", ".join([f"{entry.domain}={entry.text}" for entry in entries[node]] + spans.get(node, []))
        for node in nodes
    ]


def _spans(tree: NeuroTree, nodes: list[int]) -> dict[int, list[str]]:
    """The outermost leaves of phrases and clades, which mostly have no names of their own."""
    converter = tree.own_store().get("converter")
    domain = _LEAF_NAMES.get(json.loads(converter)["name"]) if converter else None
    if domain is None or domain not in tree.domain_names:
        return {}
    child, parent = to_array(tree[CHILD_OF]["edge_index"])
    first, last = ends = np.tile(np.arange(tree[NODE]["num_nodes"]), (2, 1))
    first[parent] = last[parent] = child
    np.minimum.at(first, parent, child)
    np.maximum.at(last, parent, child)
    for _ in range(len(first).bit_length()):  # each round goes twice as far down
        ends = np.take_along_axis(ends, ends, axis=1)
    names, spans = payloads(tree, [domain], ends[:, nodes]), {}
    for node in nodes:
        leaves = dict.fromkeys(end for end in ends[:, node].tolist() if end != node)
        if texts := [entry.text for leaf in leaves for entry in names[leaf]]:
            spans[node] = [f"over {' ... '.join(texts)}"]
    return spans


def _rounded(value: Any) -> Any:
    """A regressor's numbers to six digits. A label stays as it is."""
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{value:.6g}") if isinstance(value, float) and value % 1 else value
