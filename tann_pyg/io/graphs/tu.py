"""A folder in the format of the TUDataset collection (Morris et al. 2020).

PyG's own reader checks nothing, renumbers the classes, and cannot repeat its one-hot columns on a
second folder.
"""

import re
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, remove_self_loops

from tann_pyg.io.files import is_hidden, read_text
from tann_pyg.io.omissions import Report
from tann_pyg.utils.arrays import Array, offsets, ranks, stable_order
from tann_pyg.utils.text import count

Columns = dict[str, Any]
"""For ``node`` and ``edge``: how many ``attributes``, and each label column's values."""

_PART = re.compile(r"(.+)_(a|graph_indicator|(?:graph|node|edge)_(?:labels|attributes))\.txt", re.I)
_MOST_CELLS = 2**30  # of one-hot labels
_FORM = "A TU file has no header, has commas between its numbers, and writes decimals with a point"
_TEMPORAL = ". Temporal labels, which change over time, are not read"


def find_tu(path: Path, encoding: str) -> "TUFolder | None":
    """The data set whose files are in ``path`` or its ``raw``, or of which ``path`` is one."""
    if not path.is_dir():
        match = _PART.fullmatch(path.name)
        parts = match and _sets_in(path.parent).get(match[1].lower())
        return TUFolder(path, parts, encoding) if parts else None
    for folder in (path, path / "raw", path / path.name, path / path.name / "raw"):
        if len(sets := _sets_in(folder)) > 1:
            raise ValueError(
                f"{folder} holds several TU data sets: {', '.join(sets)}. Give the path of the "
                "NAME_A.txt to use in place of the folder."
            )
        for parts in sets.values():
            return TUFolder(path, parts, encoding)
    return None


def _sets_in(folder: Path) -> dict[str, dict[str, Path]]:
    """Each set's files. One such name alone, as in ``plan_a.txt``, is a coincidence."""
    sets: dict[str, dict[str, Path]] = {}
    for file in sorted(folder.glob("*.[tT][xX][tT]")):
        if (match := _PART.fullmatch(file.name)) and not is_hidden(file):
            sets.setdefault(match[1].lower(), {})[match[2].lower()] = file
    return {name: parts for name, parts in sets.items() if len(parts) > 1}


class TUFolder:
    """The files of one data set. Vertices and graphs are numbered from 1, across all files."""

    def __init__(self, path: Path, parts: Mapping[str, Path], encoding: str) -> None:
        self.path, self._parts, self._encoding = path, parts, encoding
        graph = self._graph = self._table("graph_indicator", int, width=1)[:, 0] - 1
        self._check("graph_indicator", graph < 0, "graphs are numbered from 1")
        used = np.unique(graph)
        for lacking in (used != np.arange(len(used))).nonzero()[0][:1]:
            self._check("graph_indicator", graph == used[lacking], f"graph {lacking + 1} is empty")
        self._sizes = {"graph": len(used), "node": len(graph)}

    def labels(self, numeric: bool) -> list[Any]:
        """Each graph's label. For regression, its numbers in ``graph_attributes`` come first."""
        if numeric and "graph_attributes" in self._parts:
            table = self._table("graph_attributes", float)
            return (table[:, 0] if table.shape[1] == 1 else table).tolist()
        if "graph_attributes" in self._parts and "graph_labels" not in self._parts:
            raise ValueError(
                f"{self._parts['graph_attributes']} holds numbers to predict, and there is no "
                f"{self._name('graph_labels')}. Pass --regression (numeric=True in Python)."
            )
        labels = self._table("graph_labels", float, width=1)[:, 0].tolist()
        return [int(label) if label.is_integer() and not numeric else label for label in labels]

    def graphs(
        self, attributes: bool, columns: Columns | None, report: Report
    ) -> tuple[list[Data], Columns]:
        """Each graph, with real attributes and then one-hot labels in ``x`` and ``edge_attr``.

        ``columns`` are those that an earlier call returned, for the features to mean the same.
        """
        edges, size = self._table("a", int, width=2).T - 1, len(self._graph)
        indicator = self._parts["graph_indicator"].name
        outside = ((edges < 0) | (edges >= size)).any(axis=0)
        self._check("a", outside, f"{indicator} has the vertices 1 to {size:,}")
        apart = self._graph[edges[0]] != self._graph[edges[1]]
        self._check("a", apart, f"{indicator} puts these vertices in two graphs")
        self._sizes["edge"], found = edges.shape[1], dict(columns or {})
        x, found["node"] = self._features("node", attributes, found.get("node"), report)
        edge_attr, found["edge"] = self._features("edge", attributes, found.get("edge"), report)

        sizes, order = np.bincount(self._graph), stable_order(self._graph)
        starts = offsets(sizes)
        renumbered = torch.from_numpy((starts[self._graph] + ranks(self._graph))[edges])
        edge_index, edge_attr = coalesce(*remove_self_loops(renumbered, edge_attr), len(order))
        cuts = np.searchsorted(edge_index[0].numpy(), starts).tolist()
        x = None if x is None else x[order]
        graphs = []
        for number, size in enumerate(sizes.tolist()):
            start, own = int(starts[number]), slice(cuts[number], cuts[number + 1])
            graph = Data(
                x=None if x is None else x[start : start + size],
                edge_index=edge_index[:, own] - start,
                edge_attr=None if edge_attr is None else edge_attr[own],
                num_nodes=size,
            )
            graphs.append(graph)
        return graphs, found

    def point_out_direction(self, graphs: list[Data], report: Report) -> None:
        """An edge list made by hand often has each undirected edge only once."""
        for number, graph in enumerate(graphs, 1):
            start, end = graph.edge_index.numpy()
            size = graph.num_nodes
            if not np.array_equal(start * size + end, np.sort(end * size + start)):
                report(
                    f"{self._parts['a']}: graph {number} is read as directed, since it has an edge "
                    "without its reverse. An undirected graph lists each edge in both directions."
                )
                return

    def has_attributes(self) -> bool:
        return "node_attributes" in self._parts or "edge_attributes" in self._parts

    def _features(
        self, owner: str, attributes: bool, wanted: Columns | None, report: Report
    ) -> tuple[Tensor | None, Columns]:
        real, labels, size = f"{owner}_attributes", f"{owner}_labels", self._sizes[owner]
        numbers, codes = np.empty((size, 0)), np.empty((size, 0), dtype=np.int64)
        if wanted and wanted["attributes"] and not attributes:
            raise ValueError(f"The model was fitted on {self._name(real)}, so that must be read.")
        if wanted["attributes"] if wanted else attributes and real in self._parts:
            numbers = self._table(real, float)
        if wanted["labels"] if wanted else labels in self._parts:
            codes = self._table(labels, int)
        if wanted is None:
            values = [np.unique(column).tolist() for column in codes.T]
            wanted = {"attributes": numbers.shape[1], "labels": values}
        widths = {real: wanted["attributes"], labels: len(wanted["labels"])}
        for (part, width), table in zip(widths.items(), (numbers, codes), strict=True):
            if table.shape[1] != width:
                raise ValueError(
                    f"{self._parts[part]} has {count(table.shape[1], 'column')}, but the model "
                    f"was fitted on {width}."
                )

        starts = offsets(np.array([wanted["attributes"], *map(len, wanted["labels"])])).tolist()
        if size * (starts[-1] - starts[1]) > _MOST_CELLS:
            raise ValueError(
                f"{self._parts[labels]} has {starts[-1] - starts[1]:,} different labels, too many "
                f"for one-hot columns. If they are amounts, name the file {self._name(real)}."
            )
        features = np.zeros((size, starts[-1]), dtype=np.float32)
        features[:, : numbers.shape[1]] = numbers
        for column, known, start in zip(codes.T, wanted["labels"], starts[1:], strict=False):
            seen = np.isin(column, known)
            features[seen.nonzero()[0], start + np.searchsorted(known, column[seen])] = 1
            if not seen.all():
                report(
                    f"{self._parts[labels]}: a label that the model does not know, such as "
                    f"{column[~seen][0]}, counts as none ({count(int((~seen).sum()), owner)})."
                )
        return (torch.from_numpy(features) if starts[-1] else None), wanted

    def _table(self, part: str, kind: type, width: int = 0) -> Array:
        """A file's numbers, ``[rows, width]``."""
        if (file := self._parts.get(part)) is None:
            raise ValueError(f"The TU data set at {self.path} lacks {self._name(part)}.")
        if not (lines := list(filter(None, self._lines(part)))):
            raise ValueError(f"{file} is empty.")
        # Beside a semicolon or a bare tab, a comma would be a decimal mark.
        separator = next((each for each in ";\t," if each in lines[0].replace(",\t", ",")), None)
        width = width or _numbers(lines[:1], separator).shape[1]
        if (table := _numbers(lines, separator)).shape[1] != width or not width:
            # NumPy's message has no line of the file, so look for it once reading has failed.
            fits = (0 < _numbers([line], separator).size == width for line in lines)
            needed = f"be {count(width, 'number')}" if width else "hold numbers only"
            advice = _FORM + _TEMPORAL * part.startswith(("node", "edge"))
            self._fail(part, sum(takewhile(bool, fits)), f"each line must {needed}. {advice}")
        largest = 2**53 if kind is int else np.finfo(np.float32).max
        self._check(part, ~(np.abs(table) <= largest).all(axis=1), "a number must be finite")
        if kind is int:
            self._check(part, (table != table.round()).any(axis=1), "whole numbers are needed")
        noun = part.partition("_")[0]
        if part not in ("a", "graph_indicator") and len(table) != self._sizes[noun]:
            other = self._parts["a" if noun == "edge" else "graph_indicator"].name
            raise ValueError(
                f"{file} has {count(len(table), 'line')}, but needs one for each {noun}, and "
                f"{other} has {count(self._sizes[noun], noun)}."
            )
        return table.astype(kind)

    def _lines(self, part: str) -> list[str]:
        text = read_text(self._parts[part], self._encoding)
        return [line.rstrip(" \t,;") for line in text.splitlines()]

    def _check(self, part: str, wrong: Array | np.bool, cause: str) -> None:
        if wrong.any():
            self._fail(part, int(wrong.argmax()), cause)

    def _fail(self, part: str, row: int, cause: str) -> NoReturn:
        number, line = [each for each in enumerate(self._lines(part), 1) if each[1]][row]
        raise ValueError(f"{self._parts[part]}:{number}: {line!r:.60} is not valid: {cause}.")

    def _name(self, part: str) -> str:
        other, file = next(iter(self._parts.items()))
        return f"{file.stem[: -len(other)]}{'A' if part == 'a' else part}.txt"


def _numbers(lines: list[str], separator: str | None) -> Array:
    """The table of these lines, or one without columns if they are none."""
    try:
        return np.loadtxt(lines, delimiter=separator, comments=None, quotechar='"', ndmin=2)
    except ValueError:
        return np.empty((0, 0))
