"""A folder in the format of the TUDataset collection (Morris et al. 2020).

PyG's own reader checks nothing, renumbers the classes, and cannot repeat its one-hot columns on a
second folder.
"""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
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


def find_tu(path: Path, encoding: str) -> "TUFolder | None":
    """The data set whose files are in ``path`` or its ``raw``, or of which ``path`` is one."""
    if not path.is_dir():
        match = _PART.fullmatch(path.name)
        sets = _sets_in(path.parent) if match else {}
        parts = sets.get(match[1].lower()) if match else None
        return TUFolder(path, parts, encoding) if parts else None
    for folder in (path, path / "raw", path / path.name, path / path.name / "raw"):
        sets = _sets_in(folder) if folder.is_dir() else {}
        if len(sets) > 1:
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
        self._path, self._parts, self._encoding = path, parts, encoding
        self._require("a", "the edges")
        self._require("graph_indicator", "each vertex's graph")
        self._graph = self._read_indicator()

    def __len__(self) -> int:
        return int(self._graph.max()) + 1

    def names(self) -> list[str]:
        return [f"{self._path}:{number + 1}" for number in range(len(self))]

    def targets(self) -> list[Any] | None:
        """Each graph's number or numbers in ``graph_attributes``, if there is that file."""
        if "graph_attributes" not in self._parts:
            return None
        table = self._table("graph_attributes", float, len(self), "graph")
        return (table[:, 0] if table.shape[1] == 1 else table).tolist()

    def labels(self) -> list[Any]:
        if "graph_attributes" in self._parts and "graph_labels" not in self._parts:
            raise ValueError(
                f"{self._parts['graph_attributes']} holds numbers to predict, and there is no "
                f"{self._name('graph_labels')}. Pass --regression (numeric=True in Python)."
            )
        self._require("graph_labels", "each graph's label")
        labels = self._table("graph_labels", float, len(self), "graph", width=1)[:, 0].tolist()
        return [int(label) if label.is_integer() else label for label in labels]

    def graphs(
        self, attributes: bool, columns: Columns | None, report: Report
    ) -> tuple[list[Data], Columns]:
        """Each graph, with real attributes and then one-hot labels in ``x`` and ``edge_attr``.

        ``columns`` are those that an earlier call returned, for the features to mean the same.
        """
        edges = self._read_edges()
        found: Columns = {}
        features = []
        for owner, size in (("node", len(self._graph)), ("edge", edges.shape[1])):
            wanted = None if columns is None else columns[owner]
            values, found[owner] = self._features(owner, size, attributes, wanted, report)
            features.append(values)
        x, edge_attr = features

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

    def _read_indicator(self) -> Array:
        graph = self._table("graph_indicator", int, width=1)[:, 0] - 1
        if not len(graph):
            raise ValueError(f"{self._parts['graph_indicator']} is empty, so there is no graph.")
        self._check("graph_indicator", graph < 0, "graphs are numbered from 1")
        used = np.unique(graph)
        if gaps := (used != np.arange(len(used))).nonzero()[0][:1].tolist():
            self._check("graph_indicator", graph == used[gaps[0]], f"graph {gaps[0] + 1} is empty")
        return graph

    def _read_edges(self) -> Array:
        edges, size = self._table("a", int, width=2).T - 1, len(self._graph)
        if not edges.size:
            raise ValueError(f"{self._parts['a']} is empty, but must list the graphs' edges.")
        indicator = self._parts["graph_indicator"].name
        outside = ((edges < 0) | (edges >= size)).any(axis=0)
        self._check("a", outside, f"{indicator} has the vertices 1 to {size:,}")
        start, end = self._graph[edges]
        self._check("a", start != end, f"{indicator} puts these vertices in two graphs")
        return edges

    def _features(
        self, owner: str, size: int, attributes: bool, wanted: Columns | None, report: Report
    ) -> tuple[Tensor | None, Columns]:
        real, labels = f"{owner}_attributes", f"{owner}_labels"
        numbers, codes = np.empty((size, 0)), np.empty((size, 0), dtype=np.int64)
        if attributes and real in self._parts and (wanted is None or wanted["attributes"]):
            numbers = self._table(real, float, size, owner)
        if labels in self._parts and (wanted is None or wanted["labels"]):
            codes = self._table(labels, int, size, owner)
        if wanted is None:
            values = [np.unique(column).tolist() for column in codes.T]
            wanted = {"attributes": numbers.shape[1], "labels": values}
        widths = {real: wanted["attributes"], labels: len(wanted["labels"])}
        for (part, width), table in zip(widths.items(), (numbers, codes), strict=True):
            if table.shape[1] != width:
                columns = count(width, "column")
                self._require(part, f"{columns} on which the model was fitted")
                raise ValueError(
                    f"{self._parts[part]} has {count(table.shape[1], 'column')}, but the model "
                    f"was fitted on {columns}."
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

    def _table(
        self, part: str, kind: type, rows: int | None = None, noun: str = "", width: int = 0
    ) -> Array:
        """A file's numbers, ``[rows, width]``."""
        first = next(self._lines(part), None)
        table = np.empty((0, width))
        if first:
            # Beside a semicolon or a bare tab, a comma would be a decimal mark.
            separator = next(
                (each for each in ";\t," if each in first[1].replace(",\t", ",")), None
            )
            try:
                table = _numbers((line for _, line in self._lines(part)), separator)
            except ValueError:
                self._blame(part, separator, width)
            if width and table.shape[1] != width:
                self._blame(part, separator, width)
        largest = 2**53 if kind is int else np.finfo(np.float32).max
        self._check(part, ~(np.abs(table) <= largest).all(axis=1), "a number must be finite")
        if rows is not None:
            self._check_length(part, len(table), rows, noun)
        if kind is int:
            self._check(part, (table != table.round()).any(axis=1), "whole numbers are needed")
        return table.astype(kind)

    def _blame(self, part: str, separator: str | None, width: int) -> NoReturn:
        """NumPy's message has no line of the file, so look for it once reading has failed."""
        for number, line in self._lines(part):
            try:
                found = _numbers([line], separator).size
            except ValueError:
                found = -1
            width = width or found
            if found < 0 or found != width:
                needed = f"be {count(width, 'number')}" if width > 0 else "hold numbers only"
                temporal = " Temporal labels, which change over time, are not read."
                raise ValueError(
                    f"{self._parts[part]}:{number}: each line must {needed}, not "
                    f"{line!r:.60}. A TU file has no header, has commas between its "
                    "numbers, and writes decimals with a point."
                    + temporal
                    * (found > 0 and part.startswith(("node", "edge")))
                )
        raise ValueError(f"{self._parts[part]} is no table of numbers.")

    def _lines(self, part: str) -> Iterator[tuple[int, str]]:
        text = read_text(self._parts[part], self._encoding)
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if line := line.rstrip(" \t\n,;"):
                yield number, line

    def _check(self, part: str, wrong: Array | np.bool, cause: str) -> None:
        if wrong.any():
            number, line = list(self._lines(part))[int(wrong.argmax())]
            raise ValueError(f"{self._parts[part]}:{number}: {line!r:.60} cannot be: {cause}.")

    def _check_length(self, part: str, found: int, needed: int, noun: str) -> None:
        if found != needed:
            other = self._parts["a" if noun == "edge" else "graph_indicator"].name
            raise ValueError(
                f"{self._parts[part]} has {count(found, 'line')}, but needs one for each {noun}, "
                f"and {other} has {count(needed, noun)}."
            )

    def _require(self, part: str, content: str) -> None:
        if part not in self._parts:
            folder = next(iter(self._parts.values())).parent
            raise ValueError(f"The TU folder {folder} lacks {self._name(part)}, with {content}.")

    def _name(self, part: str) -> str:
        other, file = next(iter(self._parts.items()))
        return f"{file.stem[: -len(other)]}{'A' if part == 'a' else part}.txt"


def _numbers(lines: Iterable[str], separator: str | None) -> Array:
    return np.loadtxt(lines, delimiter=separator, comments=None, quotechar='"', ndmin=2)
