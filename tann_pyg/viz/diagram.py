"""Boxes in rows, laid out by Graphviz. All text passes through ``line``, which escapes it."""

import html
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pygraphviz

from tann_pyg.utils.arrays import Array
from tann_pyg.utils.text import count
from tann_pyg.viz.folding import View
from tann_pyg.viz.picture import Picture
from tann_pyg.viz.style import BAND, GREY, INK, RULE

_FONT = "DejaVu Sans,Verdana,sans-serif"  # the two are equally wide, and most machines have one
_INCH = 72  # points
_KEYS_IN_ROW = 7


def line(text: str, colour: str = INK, size: float = 11, bold: bool = False) -> str:
    """Markup for ``text``, which holds no control character."""
    # Graphviz would replace \N with the node's name.
    text = html.escape(text).replace("\\", "\\\\")
    text = f"<b>{text}</b>" if bold else text
    return f'<font color="{colour}" point-size="{size}">{text}</font>'


def stacked(lines: Iterable[str]) -> str:
    """A label of lines, or tables, below one another."""
    rows = "".join(f"<tr><td>{each}</td></tr>" for each in lines)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>' if rows else ""


def bar(parts: Iterable[tuple[str, float]], width: int) -> str:
    """Markup for a strip of colours, each with its share of the ``width``."""
    cells = "".join(
        f'<td bgcolor="{colour}" width="{size}" height="7" fixedsize="true"></td>'
        for colour, share in parts
        if (size := round(share * width))
    )
    return f'<table border="0" cellspacing="0" cellpadding="0"><tr>{cells}</tr></table>'


class Diagram:
    """The shown nodes of a ``View``, which are named by their numbers, and its folds."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.graph = pygraphviz.AGraph(directed=True, strict=False, ordering="out")
        # The limits end dot's search early on a tangled graph.
        self.graph.graph_attr.update(nodesep=0.14, ranksep=0.32, nslimit=20, mclimit=0.5)
        self.depths = {str(node): depth for node, depth in view.depths.items()}
        self.depths |= {f"{node}+": view.depths.get(node, -1) + 1 for node in view.folds}
        self.rows = {depth: row for row, depth in enumerate(sorted(set(self.depths.values())))}
        self.members = [[n for n, at in self.depths.items() if at == depth] for depth in self.rows]
        self.edges: list[tuple[int, str, str, dict[str, Any]]] = []
        self.arcs: list[tuple[str, str, dict[str, Any]]] = []
        self.keys: list[str] = []
        self.positions: dict[str, dict[str, int]] = defaultdict(dict)
        """Where each parent's children stand among their siblings."""
        _set_defaults(self.graph)

    def key(self, mark: str, colour: str, meaning: str) -> None:
        """An entry of the legend."""
        self.keys.append(line(f"{mark} ", colour, 9, bold=True) + line(meaning, size=9))

    def box(self, node: int, lines: Iterable[str], **style: Any) -> None:
        self.graph.add_node(node, label=stacked(lines), **style)

    def fold_box(self, node: int, notes: Iterable[str] = ()) -> None:
        """The fold below ``node``, with its edges."""
        fold, name = self.view.folds[node], f"{node}+"
        lines = [line(f"+ {count(fold.size, 'node')}", GREY, 10)]
        lines += [line(note, GREY, 8) for note in notes]
        self.graph.add_node(name, label=stacked(lines), style="rounded,dashed")
        ends = [(str(node), name)] * (node >= 0) + [(name, str(each)) for each in fold.leads_to]
        self.edges += [(fold.link, *pair, {"style": "dotted", "penwidth": 1.3}) for pair in ends]

    def edge(self, link: int, parent: int, child: int, lines: list[str], **style: Any) -> None:
        """Children stand in the order of their ``link``."""
        style |= {"label": stacked(lines)} if lines else {}
        self.edges.append((link, str(parent), str(child), style))

    def arc(self, start: int, end: int, lines: list[str], **style: Any) -> None:
        """A dashed edge that has no say in the layout."""
        style |= {"label": stacked(lines)} if lines else {}
        self.arcs.append((str(start), str(end), style))

    def picture(self, title: str, notes: Iterable[str] = ()) -> Picture:
        """Lay the boxes out, then lay the levels' bands below them and the arcs over them."""
        self._lay_out()
        final = pygraphviz.AGraph(directed=True, strict=False, outputorder="nodesfirst", pad=0.15)
        _set_defaults(final)
        extents = list(map(self._extent, range(len(self.rows))))
        self._add_bands(final, extents)
        self._smooth_edges(extents)
        self._number_children()
        for node in self.graph.nodes():
            final.add_node(node, **_attributes(node))
        for edge in self.graph.edges():
            if edge.attr["style"] != "invis":
                final.add_edge(*edge, **_attributes(edge))
        for start, end, style in self.arcs:
            route = _route(self.graph.get_node(start), self.graph.get_node(end), style["dir"])
            final.add_edge(start, end, style="dashed", **route, **style)
        heading = [line(title, size=13, bold=True), *(line(note, GREY, 9) for note in notes)]
        legend = [
            line("     ").join(self.keys[at : at + _KEYS_IN_ROW])
            for at in range(0, len(self.keys), _KEYS_IN_ROW)
        ]
        final.graph_attr.update(label=stacked(heading + legend), labelloc="t")
        # A PNG is twice as fine as a screen, up to what an image viewer opens.
        options = {"svg": "-Gdpi=72", "png": "-Gdpi=144"}
        final.graph_attr["size"] = "80,80"
        return Picture(lambda kind: final.draw(format=kind, prog="nop2", args=options[kind]))

    def _lay_out(self) -> None:
        # A row with arrows gets an empty one above it.
        ends = [(a, b) for a, b, style in self.arcs if style["dir"] != "none"]
        arched = {self.depths[a] for a, b in ends if self.depths[a] == self.depths[b]}
        steps = accumulate(1 + (depth in arched) for depth in self.rows)
        rank = {name: at for names, at in zip(self.members, steps, strict=True) for name in names}
        for _, above, below, style in sorted(self.edges, key=lambda edge: edge[0]):
            self.graph.add_edge(above, below, minlen=rank[below] - rank[above], **style)
        for names in self.members:
            self.graph.add_subgraph(names, rank="same")
        # Below a fold, a row may have no edge from the one before.
        joined = {(rank[above], rank[below]) for _, above, below, _ in self.edges}
        for above, below in pairwise(names[0] for names in self.members):
            if (rank[above], rank[below]) not in joined:
                gap = rank[below] - rank[above]
                self.graph.add_edge(above, below, minlen=gap, style="invis", weight=0)
        self.graph.layout("dot")

    def _extent(self, row: int) -> tuple[float, float]:
        """The bottom and the top of a row's tallest box."""
        boxes = [self.graph.get_node(name) for name in self.members[row]]
        y, half = _centre(boxes[0])[1], max(_size(box)[1] for box in boxes) / 2
        return y - half, y + half

    def _add_bands(self, final: pygraphviz.AGraph, extents: list[tuple[float, float]]) -> None:
        left, _, right, _ = _numbers(self.graph.graph_attr["bb"])
        for depth, (bottom, top) in zip(self.rows, extents, strict=True):
            y, label = (bottom + top) / 2, stacked([line(f"level {depth:,}", GREY, 8)])
            size = {"width": (right - left + 88) / _INCH, "height": (top - bottom + 10) / _INCH}
            place = f"{(left + right - 72) / 2},{y}"
            final.add_node(f"band {depth}", pos=place, color="none", fillcolor=BAND, **size)
            final.add_node(
                f"level {depth}",
                pos=f"{left - 44},{y}",
                label=label,
                color="none",
                fillcolor="none",
            )

    def _smooth_edges(self, extents: list[tuple[float, float]]) -> None:
        """Dot fans a wide row out of its parent's sides. A plain S from below is calmer."""
        for edge in self.graph.edges():
            above, below = (self.rows[self.depths[name]] for name in edge)
            if below == above + 1 and not edge.attr["label"]:
                start = _centre(edge[0]) - _size(edge[0]) * [0, 0.5]
                end = _centre(edge[1]) + _size(edge[1]) * [0, 0.5]
                middle = (extents[above][0] + extents[below][1]) / 2
                edge.attr["pos"] = _spline([start, (start[0], middle), (end[0], middle), end])

    def _number_children(self) -> None:
        """Write out the positions where a fold or a shared child breaks the order."""
        for above, positions in self.positions.items():
            names = sorted(positions, key=lambda name: _centre(self.graph.get_node(name))[0])
            if (
                np.isin(np.diff([0, *map(positions.get, names)]), (0, 1)).all()
                and not positions[names[0]]
            ):
                continue
            for name in names:
                edge = self.graph.get_edge(above, name)
                x, y = _numbers(edge.attr["pos"].split()[-1])
                edge.attr.update(headlabel=positions[name], head_lp=f"{x + 6},{y + 6}")


def _set_defaults(graph: pygraphviz.AGraph) -> None:
    graph.graph_attr.update(fontname=_FONT)
    graph.node_attr.update(shape="box", style="rounded,filled", fillcolor="white", color=RULE)
    graph.node_attr.update(fontname=_FONT, label="", width=0.25, height=0.25, margin="0.09,0.03")
    graph.edge_attr.update(fontname=_FONT, color=RULE, dir="none", arrowsize=0.6)
    graph.edge_attr.update(fontsize=7, fontcolor=GREY)


def _attributes(item: Any) -> Mapping[str, str]:
    """What a node or an edge was given, and its place. Markup comes back without its brackets."""
    given = {name: value for name, value in item.attr.items() if value}
    return given | ({"label": f"<{given['label']}>"} if "label" in given else {})


def _route(start: Any, end: Any, direction: str) -> dict[str, str]:
    """A curve over the row for an arrow to the right, and otherwise under it."""
    first, last = _centre(start), _centre(end)
    side = 1 if first[0] <= last[0] else -1
    # Between two rows it leaves and arrives on the sides that face each other.
    slope = np.sign(last[1] - first[1])
    bow = -1 if direction == "none" else side
    leaving, arriving = (slope, -slope) if slope else (bow, bow)
    first += _size(start) * [side * 0.25, leaving / 2]
    last += _size(end) * [-side * 0.25, arriving / 2]
    rise = min(6 + 1.7 * math.sqrt(abs(last[0] - first[0])), 64)
    inward = (last[0] - first[0]) / 6
    points = np.array([first, first, last, last])
    points[1:3] += [[inward, leaving * rise], [-inward, arriving * rise]]
    tip = ""
    if direction != "none":
        tip = "e,{},{} ".format(*last)
        points[3] += 6 * (points[2] - last) / np.linalg.norm(points[2] - last)
    middle = np.array([1, 3, 3, 1]) @ points / 8 + [0, 6 * bow]
    return {"pos": tip + _spline(points), "lp": "{},{}".format(*middle)}


def _spline(points: Iterable[Any]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _numbers(text: str) -> Array:
    return np.array(text.split(","), dtype=float)


def _centre(node: Any) -> Array:
    return _numbers(node.attr["pos"])


def _size(node: Any) -> Array:
    return _INCH * _numbers(f"{node.attr['width']},{node.attr['height']}")
