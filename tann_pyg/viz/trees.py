"""The picture of a neurotree."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch

from tann_pyg.convert.records import find_record
from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array, distinct, to_array
from tann_pyg.data.checks import check_stores
from tann_pyg.data.schema import LINK, NODE, ORIGINS, SIBLING
from tann_pyg.data.wording import brief, count
from tann_pyg.viz.contents import MOST_LINES, Entry, describe, payloads, targets
from tann_pyg.viz.diagram import Diagram, bar, line
from tann_pyg.viz.folding import fold
from tann_pyg.viz.picture import Picture
from tann_pyg.viz.style import ACCENT, COOL, GREY, INK, PALETTE, colour_of, legible, tint

_EDGES_PER_BOX = 3  # beyond which a picture is a tangle, and slow to lay out
_LABELLED_ARCS = 16
_SHADE = 0.55  # of the strongest score


def draw_tree(tree: NeuroTree, scores: Any, max_nodes: int, title: str | None) -> Picture:
    """A tree, or the trees of a batch side by side."""
    drawing = _Drawing(tree, scores, max_nodes)
    drawing.add_boxes()
    drawing.add_links()
    drawing.add_arcs()
    return drawing.diagram.picture(title or _title(tree), drawing.notes)


class _Drawing:
    def __init__(self, tree: NeuroTree, scores: Any, max_nodes: int) -> None:
        self.tree, self.strings = tree, tree.string_table
        self.child, self.parent = check_stores(tree)
        size = tree[NODE]["num_nodes"]
        if not size:
            raise ValueError("This tree has no nodes to draw.")
        self.scores = None if scores is None else _checked(scores, size)
        weights = np.zeros(size) if self.scores is None else self.scores
        self.view = fold(self.child, self.parent, weights, max_nodes, self._wanted(max_nodes))
        self.diagram = Diagram(self.view)
        self.nodes = np.array(list(self.view.depths))
        self.most_edges = _EDGES_PER_BOX * max_nodes
        self.num_parents = np.bincount(self.child, minlength=size)
        self.notes = [f"{len(self.nodes):,} of {size:,} nodes are shown"] * (len(self.nodes) < size)

        # A domain's colour does not depend on what is folded. A data set adds empty domains.
        uses = {
            name: tree.shared_payload(name)[1].size(1)
            for name in tree.domain_names + tree.link_domain_names
        }
        names = sorted(filter(uses.get, uses), key=lambda name: (-uses[name], name))
        major = [name for name in names if not Entry(name, "", False).is_minor]
        self.colours = dict.fromkeys(names, GREY) | {n: colour_of(i) for i, n in enumerate(major)}

    def _wanted(self, max_nodes: int) -> list[int]:
        """The nodes with the highest scores and a few with the lowest, each with a parent."""
        if self.scores is None:
            return []
        order = (-self.scores).argsort(kind="stable")
        high, low = order[: max(max_nodes // 6, 1)], order[::-1][: max_nodes // 30]
        nodes = np.append(high[self.scores[high] > 0], low[self.scores[low] < 0])
        above = np.arange(len(self.scores))
        above[self.child[::-1]] = self.parent[::-1]
        return [*nodes.tolist(), *above[nodes].tolist()]

    def add_boxes(self) -> None:
        entries = payloads(self.tree, self._among(self.tree.domain_names), self.nodes)
        origins, keys = self._origins(), self.diagram.keys
        strongest = 0 if self.scores is None else np.abs(self.scores).max()
        for node in self.nodes.tolist():
            lines = self._lines(entries[node])
            lines += [line(text, INK, 9) for text in targets(self.tree, node, self.strings)[:3]]
            if node in origins:
                lines.append(line(origins[node], GREY, 8) if lines else line(origins[node]))
            # The rarest domain says most about a node.
            major = [entry.domain for entry in entries[node] if not entry.is_minor]
            colour = self.colours[major[-1]] if major else GREY
            style: dict[str, Any] = {"color": tint(colour, 0.6), "fillcolor": tint(colour, 0.1)}
            if self.scores is not None:
                share = self.scores[node] / (strongest or 1)
                style = {"fillcolor": tint(ACCENT if share > 0 else COOL, _SHADE * abs(share))}
                lines += [line(f"{self.scores[node]:+.2g}", INK, 9, True)] * int(abs(share) >= 0.1)
            if self.num_parents[node] > 1:
                style |= {"color": INK, "penwidth": 2}
                keys[line("shared node", size=9)] = line("▢", INK, 11, True)
            self.diagram.box(node, lines, tooltip=f"node {node}", **style)
        for node, box in self.view.folds.items():
            self.diagram.fold_box(node, [f"{box.total:+.2g} in all"] if box.total else [])
        if strongest:
            for text, colour in (("supports", ACCENT), ("opposes", COOL)):
                shades = [(tint(colour, _SHADE * step / 4), 0.25) for step in range(1, 5)]
                keys[line(text, size=9)] = bar(shades, 28)

    def add_links(self) -> None:
        links, child, parent = self.view.links, self.child, self.parent
        # A child that stands under one parent many times gets one edge.
        first, pair = distinct(parent[links] * len(self.num_parents) + child[links])
        repeats, kept = np.bincount(pair), np.arange(len(first))
        if len(first) > self.most_edges:
            depth = np.vectorize(self.view.depths.get)
            spans = depth(child[links[first]]) - depth(parent[links[first]])
            kept = spans.argsort(kind="stable")
            is_later = np.ones(len(kept), dtype=bool)
            is_later[distinct(child[links[first[kept]]])[0]] = False
            kept = kept[is_later.argsort(kind="stable")[: self.most_edges]]
            self.notes.append(f"{len(kept):,} of the {len(first):,} links between them are shown")
        links, repeats = links[first[kept]], repeats[kept]

        entries = payloads(self.tree, self._among(self.tree.link_domain_names), links)
        position, features = to_array(self.tree[LINK]["position"]), self.tree[LINK].get("x")
        for link, times in zip(links.tolist(), repeats.tolist(), strict=True):
            above, below = int(parent[link]), int(child[link])
            lines = self._lines(entries[link], size=9)
            if features is not None:
                lines.append(line(describe(features[link], self.strings), GREY, 8))
            if times > 1:
                lines.append(line(f"{times:,} times", GREY, 8))
            self.diagram.edge(link, above, below, lines, tooltip=f"position {position[link]}")

    def add_arcs(self) -> None:
        """A_c. Two edges that mirror each other are one arc with no arrow."""
        index, values = (
            to_array(self.tree[SIBLING]["edge_index"]),
            self.tree[SIBLING].get("edge_attr"),
        )
        chosen = np.isin(index, self.view.links).all(axis=0).nonzero()[0]
        strength = np.ones(index.shape[1])
        if values is not None and values.dim() == 1:
            strength = np.abs(to_array(values.double()))
        chosen = chosen[(-strength[chosen]).argsort(kind="stable")[: 2 * self.most_edges]]
        arcs: dict[tuple[int, int, str], dict[str, Any]] = defaultdict(dict)
        for edge in chosen.tolist():
            start, end = self.child[index[:, edge]].tolist()
            text = "" if values is None else describe(values[edge], self.strings)
            if start != end and (end, start, text) in arcs:
                arcs[end, start, text]["dir"] = "none"
            else:
                width = 0.5 + 0.9 * strength[edge] / (strength[chosen[0]] or 1)
                arcs.setdefault((start, end, text), {"dir": "forward", "penwidth": width})
        colour = ACCENT if self.scores is None else INK
        for (start, end, text), style in arcs.items():
            lines = [line(text, colour, 8)] if text and len(arcs) <= _LABELLED_ARCS else []
            self.diagram.arc(start, end, lines, color=colour, **style)
        if arcs:
            self.diagram.keys[line("A_c, among siblings", size=9)] = line("- - -", colour, 9, True)
        if len(chosen) < index.shape[1]:
            self.notes.append(f"{len(chosen):,} of {count(index.shape[1], 'sibling edge')} shown")

    def _among(self, domains: list[str]) -> list[str]:
        return [name for name in self.colours if name in domains]

    def _lines(self, entries: list[Entry], size: int = 11) -> list[str]:
        """Payloads in their domains' colours, which enter the legend."""
        lines = []
        for entry in sorted(entries, key=lambda entry: entry.is_minor)[:MOST_LINES]:
            colour, name = self.colours[entry.domain], legible(entry.domain, 20)
            # A bare number says nothing, and all domains past the palette are grey.
            is_plain = entry.is_text and (colour in PALETTE or entry.is_minor)
            text = entry.text if is_plain or len(self.colours) == 1 else f"{name} {entry.text}"
            lines.append(line(text, colour, 8 if entry.is_minor else size))
            if is_plain or colour in PALETTE:
                self.diagram.keys[line(name, colour, 9)] = bar([(colour, 1)], 7)
        return lines + [line("…", GREY)] * (len(entries) > MOST_LINES)

    def _origins(self) -> dict[int, str]:
        """Each node's key in its networkx graph, its vertex, or its line where that is new."""
        store, nodes = self.tree[NODE], self.nodes.tolist()
        if not hasattr(self.tree, "to_data_list") and (record := find_record(self.tree)):
            return {node: legible(record.keys[node]) for node in nodes if node < len(record.keys)}
        texts = {}
        for name, nowhere in ORIGINS.items():
            if name in store:
                values, links = to_array(store[name]), self.view.links
                same = links[values[self.child[links]] == values[self.parent[links]]]
                told = set(self.child[same].tolist()) if name == "line" else set()
                if name == "line" and values.max() <= 1:
                    continue
                texts |= {
                    node: f"{name} {values[node]}"
                    for node in nodes
                    if values[node] != nowhere and node not in told
                }
        return texts


def _title(tree: NeuroTree) -> str:
    nodes = count(tree[NODE]["num_nodes"], "node")
    if hasattr(tree, "to_data_list"):
        return f"A batch of {count(tree.num_graphs, 'neurotree')}, {nodes}"
    y = tree._global_store.get("y")
    return f"A neurotree of {nodes}" + ("" if y is None else f", y = {legible(brief(y), 32)}")


def _checked(scores: Any, size: int) -> Array:
    scores = to_array(torch.as_tensor(scores, dtype=torch.double))
    if scores.shape != (size,):
        raise ValueError(
            f"scores needs one number for each of the {size} nodes, but has shape "
            f"{list(scores.shape)}."
        )
    if not np.isfinite(scores).all():
        raise ValueError(f"scores holds NaN or infinity, at node {np.isfinite(scores).argmin()}.")
    return scores
