"""The picture of a neurotree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tann_pyg.convert.graphs.round_trip import find_record
from tann_pyg.data import NeuroTree
from tann_pyg.data.checks import check_stores
from tann_pyg.data.display import Entry, describe, minor_domains, payloads, targets
from tann_pyg.data.schema import LINK, NODE, ORIGINS, SIBLING
from tann_pyg.utils.arrays import Array, distinct, to_array
from tann_pyg.utils.text import brief, count, legible
from tann_pyg.viz.diagram import Diagram, line
from tann_pyg.viz.folding import fold
from tann_pyg.viz.picture import Picture
from tann_pyg.viz.style import ACCENT, COOL, GREY, INK, PALETTE, colour_of, tint

_EDGES_PER_BOX = 3  # beyond which a picture is a tangle, and slow to lay out
_LABELLED_ARCS = 16
_MOST_DOMAINS = 6  # in one box
_SHADE = 0.45  # of the strongest score


def draw_tree(
    tree: NeuroTree, scores: Any, max_nodes: int, title: str | None, keys: Sequence[Any] | None
) -> Picture:
    """A tree, or the trees of a batch side by side. ``keys`` name the vertices of its graph."""
    drawing = _Drawing(tree, scores, max_nodes)
    drawing.add_boxes(keys)
    drawing.add_links()
    drawing.add_arcs()
    drawing.add_legend()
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
        self.minor = minor_domains(tree)
        major = [name for name in names if name not in self.minor]
        self.colours = {name: colour_of(number) for number, name in enumerate(major)}
        self.colours |= {name: GREY for name in names if name in self.minor}
        self.used: set[str] = set()
        self.arc_colour = ACCENT if scores is None else INK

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

    def add_boxes(self, keys: Sequence[Any] | None) -> None:
        entries = payloads(self.tree, self._among(self.tree.domain_names), self.nodes)
        origins = self._origins(keys)
        strongest = 0 if self.scores is None else np.abs(self.scores).max()
        for node in self.nodes.tolist():
            lines = self._lines(entries[node], origins.get(node))
            lines += [line(text, INK, 9) for text in targets(self.tree, node, self.strings)[:3]]
            # The rarest domain says most about a node.
            major = [entry.domain for entry in entries[node] if entry.domain not in self.minor]
            colour = self.colours[major[-1]] if major else GREY
            style: dict[str, Any] = {"color": tint(colour, 0.6), "fillcolor": tint(colour, 0.1)}
            if self.scores is not None:
                share = self.scores[node] / (strongest or 1)
                style = {"fillcolor": tint(ACCENT if share > 0 else COOL, _SHADE * abs(share))}
                lines += [line(f"{self.scores[node]:+.3g}", INK, 9, True)] * int(abs(share) >= 0.1)
            if self.num_parents[node] > 1:
                style |= {"color": INK, "penwidth": 1.6}
            self.diagram.box(node, lines, tooltip=f"node {node}", **style)
        for node, box in self.view.folds.items():
            self.diagram.fold_box(node, [f"{box.total:+.3g} in all"] if box.total else [])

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
            lines = self._lines(entries[link], None, size=9)
            if features is not None:
                lines.append(line(describe(features[link], self.strings), GREY, 8))
            if times > 1:
                lines.append(line(f"{times:,} times", GREY, 8))
            self.diagram.edge(link, above, below, lines)
            self.diagram.positions[str(above)][str(below)] = int(position[link])

    def add_arcs(self) -> None:
        """The sibling edges, the strongest first. Symmetric ones need no arrows."""
        index, values = to_array(self.tree[SIBLING].edge_index), self.tree[SIBLING].get("edge_attr")
        has_weights = values is not None and values.dim() == 1
        strength = np.abs(to_array(values.double())) if has_weights else np.ones(index.shape[1])
        edges = (index[0] != index[1]).nonzero()[0]  # the cells ignore the diagonal
        chosen = edges[np.isin(index[:, edges], self.view.links).all(axis=0)]
        # An edge stands next to its mirror image, so that the cut keeps a symmetry.
        order = np.lexsort((*np.sort(index[:, chosen], axis=0), -strength[chosen]))
        chosen = chosen[order[: 2 * self.most_edges]]
        arcs = {}
        for edge in chosen.tolist():
            text = "" if values is None else describe(values[edge], self.strings)
            start, end = self.child[index[:, edge]].tolist()
            arcs[start, end, text] = 0.5 + 0.8 * strength[edge] / (strength[chosen[0]] or 1)
        direction = "forward"
        if all((end, start, text) in arcs for start, end, text in arcs):
            arcs, direction = {arc: arcs[arc] for arc in arcs if arc[0] <= arc[1]}, "none"
        for (start, end, text), width in arcs.items():
            lines = [line(text, self.arc_colour, 8)] if text and len(arcs) <= _LABELLED_ARCS else []
            self.diagram.arc(
                start, end, lines, color=self.arc_colour, penwidth=width, dir=direction
            )
        if len(chosen) < len(edges):
            self.notes.append(f"{len(chosen):,} of {len(edges):,} sibling edges are shown")

    def add_legend(self) -> None:
        key = self.diagram.key
        for name, colour in self.colours.items():
            if name in self.used and (colour in PALETTE or name == "field"):
                key("■", colour, legible(name, 20))
        if (self.num_parents[self.nodes] > 1).any():
            key("□", INK, "shared node")
        if self.diagram.arcs:
            key("- - -", self.arc_colour, "sibling edge")
        if self.scores is not None:
            key("●", tint(ACCENT, _SHADE), "supports")
            key("●", tint(COOL, _SHADE), "opposes")

    def _among(self, domains: list[str]) -> list[str]:
        return [name for name in self.colours if name in domains]

    def _lines(self, entries: list[Entry], origin: str | None, size: int = 11) -> list[str]:
        """Payloads in their domains' colours, and details in small print."""
        lines, details = [], []
        for domain, text, is_text in entries[:_MOST_DOMAINS]:
            self.used.add(domain)
            colour = self.colours[domain]
            # A bare number says nothing, and all domains past the palette are grey.
            is_clear = is_text and (colour in PALETTE or domain in self.minor)
            if not is_clear and (len(self.colours) > 1 or domain in self.minor):
                text = f"{legible(domain, 20)} {text}"
            if domain in self.minor:
                details.append(text)
            else:
                lines.append(line(text, colour, size))
        lines += [line("…", GREY)] * (len(entries) > _MOST_DOMAINS)
        if origin and lines:
            details.append(origin)
        elif origin:
            lines.append(line(origin))
        details = [" · ".join(details)] if 0 < sum(map(len, details)) <= 16 else details
        return lines + [line(text, GREY, 8) for text in details]

    def _origins(self, keys: Sequence[Any] | None) -> dict[int, str]:
        """Each node's vertex or its key, or its line where no shown parent has the same."""
        store, links = self.tree[NODE], self.view.links
        if keys is None and not hasattr(self.tree, "to_data_list"):
            keys = record.keys if (record := find_record(self.tree)) else None
        texts = {}
        if "vertex" in store:
            if keys is not None and len(keys) <= (last := int(store.vertex.max())):
                raise ValueError(f"keys needs a name for each of {last + 1:,} vertices.")
            for node, vertex in zip(
                self.nodes.tolist(), store.vertex[self.nodes].tolist(), strict=True
            ):
                if vertex != ORIGINS["vertex"]:
                    texts[node] = f"vertex {vertex}" if keys is None else legible(keys[vertex])
        if "line" in store and (lines := to_array(store.line)).max() > 1:
            told = self.child[links[lines[self.child[links]] == lines[self.parent[links]]]]
            for node in np.setdiff1d(self.nodes, told).tolist():
                if lines[node] != ORIGINS["line"]:
                    texts[node] = f"line {lines[node]}"
        return texts


def _title(tree: NeuroTree) -> str:
    nodes = count(tree[NODE]["num_nodes"], "node")
    if hasattr(tree, "to_data_list"):
        return f"A batch of {count(tree.num_graphs, 'neurotree')}, {nodes}"
    y = tree.own_store().get("y")
    return f"A neurotree of {nodes}" + ("" if y is None else f", y = {legible(brief(y), 32)}")


def _checked(scores: Any, size: int) -> Array:
    scores = np.asarray(to_array(scores.double()) if torch.is_tensor(scores) else scores, float)
    if scores.shape != (size,):
        raise ValueError(
            f"scores needs one number for each of the {size} nodes, but has shape "
            f"{list(scores.shape)}."
        )
    if not np.isfinite(scores).all():
        raise ValueError(f"scores holds NaN or infinity, at node {np.isfinite(scores).argmin()}.")
    return scores
