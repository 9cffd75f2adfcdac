"""Boxes in rows, laid out by Graphviz. All text passes through ``line``, which escapes it."""

import html
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pygraphviz

from tann_pyg.data.arrays import Array
from tann_pyg.data.wording import count
from tann_pyg.viz.folding import View
from tann_pyg.viz.picture import Picture
from tann_pyg.viz.style import BAND, GREY, INK, RULE

_FONT = "DejaVu Sans,Verdana,sans-serif"  # the two are equally wide, and most machines have one
_INCH = 72  # points
_KEYS_IN_ROW = 6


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
        self.graph.graph_attr.update(nodesep=0.14, ranksep=0.3, nslimit=20, mclimit=0.5)
        self.depths = {str(node): depth for node, depth in view.depths.items()}
        self.depths |= {f"{node}+": view.depths.get(node, -1) + 1 for node in view.folds}
        self.rows = {depth: row for row, depth in enumerate(sorted(set(self.depths.values())))}
        self.edges: list[tuple[int, str, str, dict[str, Any]]] = []
        self.arcs: list[tuple[str, str, dict[str, Any]]] = []
        self.keys: dict[str, str] = {}
        """The legend: the markup of each mark, by that of its meaning."""
        _set_defaults(self.graph)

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
        self._add_bands(final)
        for node in self.graph.nodes():
            final.add_node(node, **_attributes(node))
        for edge in self.graph.edges():
            if edge.attr["style"] != "invis":
                final.add_edge(*edge, **_attributes(edge))
        for start, end, style in self.arcs:
            route = _route(self.graph.get_node(start), self.graph.get_node(end), style["dir"])
            final.add_edge(start, end, style="dashed", **route, **style)
        heading = [line(title, size=13, bold=True), *(line(note, GREY, 9) for note in notes)]
        final.graph_attr.update(label=stacked([*heading, *self._legend()]), labelloc="t")
        # A PNG is twice as fine as a screen, up to what an image viewer opens.
        options = {"svg": "-Gdpi=72", "png": "-Gdpi=144"}
        final.graph_attr["size"] = "80,80"
        return Picture(lambda kind: final.draw(format=kind, prog="nop2", args=options[kind]))

    def _lay_out(self) -> None:
        row = {name: self.rows[depth] for name, depth in self.depths.items()}
        for _, above, below, style in sorted(self.edges, key=lambda edge: edge[0]):
            self.graph.add_edge(above, below, minlen=row[below] - row[above], **style)
        members = defaultdict(list)
        for name, number in row.items():
            members[number].append(name)
        for names in members.values():
            self.graph.add_subgraph(names, rank="same")
        # Below a fold, a row may have no edge from the one before.
        joined = {row[above] for _, above, below, _ in self.edges if row[below] == row[above] + 1}
        for first, second in pairwise(range(len(members))):
            if first not in joined:
                self.graph.add_edge(members[first][0], members[second][0], style="invis", weight=0)
        if self.arcs:
            self.graph.graph_attr.update(nodesep=0.25, ranksep=0.45)
        self.graph.layout("dot")

    def _add_bands(self, final: pygraphviz.AGraph) -> None:
        left, _, right, _ = _numbers(self.graph.graph_attr["bb"])
        for depth, row in self.rows.items():
            boxes = [self.graph.get_node(name) for name, at in self.depths.items() if at == depth]
            y, height = _centre(boxes[0])[1], max(_size(box)[1] for box in boxes) + 10
            final.add_node(
                f"level {depth}",
                label=f'<{line(f"level {depth:,}", GREY, 8)}<br align="left"/>>',
                pos=f"{(left + right - 64) / 2},{y}",
                width=(right - left + 80) / _INCH,
                height=height / _INCH,
                color="none",
                fillcolor=BAND,
            )

    def _legend(self) -> list[str]:
        cells = [f"<td>{mark}</td><td>{text}</td><td></td>" for text, mark in self.keys.items()]
        rows = [cells[at : at + _KEYS_IN_ROW] for at in range(0, len(cells), _KEYS_IN_ROW)]
        return [f'<table border="0"><tr>{"".join(row)}</tr></table>' for row in rows]


def _set_defaults(graph: pygraphviz.AGraph) -> None:
    graph.graph_attr.update(fontname=_FONT)
    graph.node_attr.update(shape="box", style="rounded,filled", fillcolor="white", color=RULE)
    graph.node_attr.update(fontname=_FONT, label="", width=0.25, height=0.25, margin="0.07,0.03")
    graph.edge_attr.update(fontname=_FONT, color=RULE, dir="none", arrowsize=0.6)


def _attributes(item: Any) -> Mapping[str, str]:
    """What a node or an edge was given, and its place. Markup comes back without its brackets."""
    given = {name: value for name, value in item.attr.items() if value}
    return given | ({"label": f"<{given['label']}>"} if "label" in given else {})


def _route(start: Any, end: Any, direction: str) -> dict[str, str]:
    """A curve over the row if it runs to the right, and under it if it runs back."""
    first, last = _centre(start), _centre(end)
    side = 1 if first[0] <= last[0] else -1
    first += _size(start) * [side * 0.2, side * 0.5]
    last += _size(end) * [-side * 0.2, side * 0.5]
    rise = side * min(10 + 1.1 * math.sqrt(abs(last[0] - first[0])), 44)
    inward = (last[0] - first[0]) / 6
    points = np.array([first, first + [inward, rise], last + [-inward, rise], last])  # noqa: RUF005
    tip = ""
    if direction != "none":
        tip = "e,{},{} ".format(*last)
        points[3] += 6 * (points[2] - last) / np.linalg.norm(points[2] - last)
    middle = np.array([1, 3, 3, 1]) @ points / 8 + [0, 6 * side]
    return {"pos": tip + " ".join(f"{x},{y}" for x, y in points), "lp": "{},{}".format(*middle)}


def _numbers(text: str) -> Array:
    return np.array(text.split(","), dtype=float)


def _centre(node: Any) -> Array:
    return _numbers(node.attr["pos"])


def _size(node: Any) -> Array:
    return _INCH * _numbers(f"{node.attr['width']},{node.attr['height']}")
