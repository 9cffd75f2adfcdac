"""One hierarchy, with the user's own keys for its vertices and labels for some of them."""

import copy
import warnings
from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import batched, compress
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import Data

from tann_pyg.convert import from_networkx
from tann_pyg.convert.graphs.from_networkx import is_networkx
from tann_pyg.convert.graphs.hierarchy import CyclicError
from tann_pyg.data import NeuroTree, NeuroTreeDataset, label_id
from tann_pyg.data.converter_record import common_converter
from tann_pyg.data.leaks import find_leaks, warn_of
from tann_pyg.data.schema import CHILD_OF, DEGREE, LINK, MASKS, NODE, ROLES, SIBLING
from tann_pyg.data.subtrees import hash_rows, payload_labels
from tann_pyg.data.targets import is_missing
from tann_pyg.estimators.checks.tree_leaks import Place
from tann_pyg.estimators.trees.inputs import keys_of
from tann_pyg.transforms import ToNeuroTree
from tann_pyg.utils.arrays import Array, scramble, to_array

_COLUMNS_AT_ONCE = 32
Labels = dict[Hashable, Any]


class Hierarchy(NamedTuple):
    """Node ``i`` of the tree has the ``i``-th key. The graph is what the user gave."""

    graph: Any
    tree: NeuroTree
    keys: list[Hashable]

    @classmethod
    def of(cls, graph: Any, options: Mapping[str, Any], target: Any, **more: Any) -> "Hierarchy":
        """A networkx graph, a PyG ``Data`` or a tree. The rest is for the converters."""
        tree = graph
        try:
            if is_networkx(graph):
                unfold = _unfolding(graph, options)
                tree = from_networkx(graph, unfold=unfold, target=target, **options, **more)
                return cls(graph, tree, list(graph))
            if isinstance(graph, Data):
                tree = ToNeuroTree(_unfolding(graph, options), **options)(graph)
        except CyclicError as error:
            advice = "Remove an edge, or pass the graph undirected and with no root."
            raise CyclicError(error.args[0], advice) from None
        if not isinstance(tree, NeuroTree) or hasattr(tree, "to_data_list"):
            raise TypeError(
                "The classifier takes one hierarchy: a networkx graph, a PyG Data or a NeuroTree, "
                f"not a {type(graph).__name__}."
            )
        if ROLES[0] in tree.domain_names:
            raise ValueError("The classifier cannot read unfold='paths'. Pass the graph itself.")
        vertex = tree[NODE].get("vertex")
        size = tree[NODE].num_nodes if vertex is None else int(vertex.max()) + 1
        return cls(graph, tree, keys_of(tree) or list(range(size)))

    @property
    def domains(self) -> list[str]:
        """Those that hold the user's attributes."""
        names = self.tree.domain_names + self.tree.link_domain_names
        return [name for name in names if name != DEGREE]

    def labels(self, y: Any, classes: Array | None = None) -> Labels:
        """The labels by key, as ``given_labels`` finds them, or from the graph within its masks."""
        if y is not None and not isinstance(y, str):
            return given_labels(y, self.keys, classes)
        tree, task = self.tree, self.task(y)
        if is_networkx(self.graph):
            labels = given_labels(dict(self.graph.nodes(data=task)), self.keys)
        else:
            values, nodes = tree.targets(task)
            if values.shape[1:].numel() != 1:
                raise ValueError(
                    f"A node needs one label, not a row of shape {list(values.shape[1:])}."
                )
            rows = self._by_vertex(tree.string_table.decode(values.view(-1)), nodes.tolist())
            by_key = dict(zip(self.keys, rows, strict=True))
            is_array = self.converter.get("name") == "ToNeuroTree"
            labels = given_labels(rows if is_array else by_key, self.keys, classes)
        shown = set(compress(self.keys, self._for_training()))
        return {key: label for key, label in labels.items() if key in shown}

    def task(self, name: str | None) -> str:
        """The attribute that holds the labels: the named one, or the only one that does."""
        tasks = self.tree.task_names
        if name is None and len(tasks) != 1:
            raise ValueError(
                "fit needs labels: pass a dictionary from node to label, or the name of the "
                "attribute that holds them."
            )
        if name is not None and not self.carries(name):
            raise ValueError(f"No node has a label {name!r}. The inputs are {self.domains}.")
        return name or tasks[0]

    def carries(self, name: str) -> bool:
        """Whether labels can be read under this name."""
        if is_networkx(self.graph):
            return any(name in row for row in self.graph.nodes.values())
        return name in self.tree.task_names

    @property
    def converter(self) -> dict[str, Any]:
        """The tree's record, which is empty if it was built by hand."""
        return common_converter(self.tree) or {}

    def leaks(self, labels: Labels) -> dict[str, tuple[Any, ...]]:
        """By name, the ``Place`` of each input that gives the labels away. A warning names it."""
        targets, found = [labels.get(key) for key in self.keys], dict[str, tuple[Any, ...]]()
        for some in batched(self._columns(), _COLUMNS_AT_ONCE):
            leaks = find_leaks({name: values for name, _, values in some}, targets)
            warn_of(leaks, "node_attrs")
            found |= {name: tuple(place) for name, place, _ in some if name in leaks}
        return found

    def marks(self, keys: list[Hashable], domains: Collection[str]) -> Array:
        """A hash for each vertex and edge among these ``keys``, with its inputs in ``domains``."""
        tree = copy.copy(NeuroTreeDataset([self.tree]).only(domains)[0])
        for name in (LINK, *tree.domain_names, *tree.link_domain_names):
            x = tree[name].get("x")
            if x is not None and not (tree.is_ragged(name) or tree.string_table.has_text(x)):
                tree[name].x = x.float()  # one new number may have changed the column's type
        numbers = dict(zip(keys, range(len(keys)), strict=True))
        number = np.array([numbers.get(key, -1) for key in self.keys] + [-1])
        if "vertex" in tree[NODE]:
            number = number[to_array(tree[NODE]["vertex"])]
        size = tree[NODE]["num_nodes"]
        own = scramble(scramble(number[:size]) + payload_labels(tree))
        child, parent = to_array(tree[CHILD_OF]["edge_index"])
        siblings = child[to_array(tree[SIBLING]["edge_index"])]
        ends = np.hstack([[child, parent], siblings])
        links = np.append(_link_marks(tree, own), scramble(own[siblings[0]]) - own[siblings[1]])
        return np.unique(np.append(own[number[:size] >= 0], links[(number[ends] >= 0).all(axis=0)]))

    def fingerprint(self) -> int:
        """The hash of all keys, attributes and edges, which files of version 0.3.0 hold."""
        own = payload_labels(self.tree)
        own[: len(self.keys)] += [label_id(repr(key)) for key in self.keys]
        return int(scramble(np.append(own, _link_marks(self.tree, own))).sum())

    def _for_training(self) -> list[bool]:
        """The nodes in ``train_mask`` or, if there is none, in no other mask."""
        shown = np.ones(self.tree[NODE]["num_nodes"], dtype=bool)
        for name in filter(self.tree[NODE].__contains__, MASKS):
            if (mask := to_array(self.tree[NODE][name])).ndim > 1:
                raise ValueError(f"{name} holds several splits. Choose one of its columns.")
            if name == "train_mask":
                return (mask != 0).tolist()
            shown &= mask == 0
        return shown.tolist()

    def _columns(self) -> Iterator[tuple[str, Place, list[Any]]]:
        """Each text or number that vertices hold."""
        tree, strings = self.tree, self.tree.string_table
        for domain in filter(tree.domain_names.__contains__, self.domains):
            x, owners = tree.payload(domain)
            if x.dim() > 2 or tree.is_ragged(domain):
                continue
            columns, nodes = (x[None] if x.dim() == 1 else x.t()), owners.tolist()
            for number, column in enumerate(columns):
                values = self._by_vertex(strings.decode(column), nodes)
                if len(columns) == 1:
                    yield domain, Place(domain), values
                else:
                    yield f"{domain}[{number}]", Place(domain, number), values

    def _by_vertex(self, values: list[Any], nodes: list[int]) -> list[Any]:
        """The value of each vertex, or ``None``."""
        return list(map(dict(zip(nodes, values, strict=True)).get, range(len(self.keys))))


def given_labels(y: Any, keys: list[Hashable], classes: Array | None = None) -> Labels:
    """The labels in a dictionary, a Series, or a row for each key, without the missing ones.

    Outside a dictionary, -1 marks a node as unlabelled, unless ``y`` marks some in another way or
    it is one of the fitted ``classes``. Before there are any, a warning counts those nodes.
    """
    if hasattr(y, "items"):
        labels = {key: _plain(label) for key, label in y.items()}
    elif len(y) == len(keys):
        is_column = getattr(y, "shape", ())[1:] == (1,)
        labels = dict(zip(keys, map(_plain, _plain(y[:, 0] if is_column else y)), strict=True))
    else:
        raise ValueError(
            f"There are {len(keys)} nodes, but {len(y)} labels. Pass a dictionary from node to "
            "label, or None for each node that has no label."
        )
    present = {key: label for key, label in labels.items() if not is_missing(label) and label != ""}
    is_class = classes is not None and -1 in classes.tolist()
    if is_class or isinstance(y, Mapping) or any(map(is_missing, labels.values())):
        return present
    kept = {key: label for key, label in present.items() if label != -1}
    if classes is None and len(kept) < len(present):
        warnings.warn(
            f"{len(present) - len(kept)} of {len(keys)} nodes have the label -1, and count as "
            "unlabelled, as in scikit-learn. If -1 is a class, pass the labels as a dictionary.",
            stacklevel=5,
        )
    return kept


def numbers_of(wanted: Any, keys: list[Hashable]) -> Array:
    """Where the ``wanted`` keys stand among the ``keys``."""
    numbers = dict(zip(keys, range(len(keys)), strict=True))
    try:
        return np.array([numbers[key] for key in wanted], dtype=np.int64)
    except KeyError as error:
        raise ValueError(f"{error.args[0]!r:.80} is not a node of the graph.") from None


def _link_marks(tree: NeuroTree, own: Array) -> Array:
    """A hash of each link, from its inputs and the hashes of its ends."""
    child, parent = to_array(tree[CHILD_OF]["edge_index"])
    links = scramble(own[child]) + own[parent] + payload_labels(tree, LINK)
    return links + hash_rows(tree[LINK]["x"]) if "x" in tree[LINK] else links


def _plain(value: Any) -> Any:
    """Python's own numbers and lists, in place of NumPy's or torch's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _unfolding(graph: Any, options: Mapping[str, Any]) -> str | None:
    """Paths would merge the copies of different vertices, which may differ in their labels."""
    is_rooted = options["root"] is not None or options["direction"] is not None
    return None if is_rooted or graph.is_directed() else "layers"
