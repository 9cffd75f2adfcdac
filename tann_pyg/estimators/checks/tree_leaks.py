"""Applies the leak check of ``data/leaks.py`` to neurotrees, and removes what it finds."""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tann_pyg.convert.graphs.attributes import edge_domain, node_domain
from tann_pyg.convert.json import decode_numbers
from tann_pyg.data import NeuroTree, NeuroTreeDataset, find_roots, label_id
from tann_pyg.data.leaks import find_leaks, warn_of
from tann_pyg.data.schema import CHILD_OF, DEGREE, LINK, NODE, ROLES
from tann_pyg.estimators.checks.payload_places import KEYS
from tann_pyg.utils.arrays import Array, to_array

_DEEPEST = 8  # levels that are searched


class Place(NamedTuple):
    """A domain, or a part of it."""

    domain: str | None
    """``None`` for a JSON value, whose whole node is meant."""
    column: int | None = None
    path: Sequence[str | int] | None = None
    """The keys or positions that lead from the root to one node."""


class Input(NamedTuple):
    name: str
    place: Place
    values: list[Any]
    """For each tree."""
    may_identify: bool = True
    """Whether values that count up make it an identifier."""


def leaking_places(
    batch: NeuroTree, y: Any, converter: Mapping[str, Any] | None, keep: Collection[str] | None
) -> dict[str, tuple[Any, ...]]:
    """Each leak's ``Place`` as a plain tuple, by its name, of which a warning tells.

    The inputs of programs and of trees that were built by hand are the user's own choice.
    """
    if converter is None:
        return {}
    listed = {keep} if isinstance(keep, str) else set(keep or ())
    inputs: list[Input] = []
    if "vertex" in batch[NODE]:
        listed.update(map(node_domain, converter["options"].get("node_attrs") or ()))
        listed.update(map(edge_domain, converter["options"].get("edge_attrs") or ()))
        inputs += _attributes(batch)
    elif "from_json" in converter["name"]:
        inputs += _json_values(batch)
    elif "from_brackets" in converter["name"] or "from_newick" in converter["name"]:
        inputs += _tokens(batch)
    inputs = [each for each in inputs if each.place.domain not in listed]
    # Texts are tokens here, which do not show that they count up.
    may_count = {name for name, _, values, may in inputs if not may or str in map(type, values)}
    leaks = find_leaks({each.name: each.values for each in inputs}, y, listed, may_count)
    warn_of(leaks)
    return {each.name: tuple(_widened(each, batch)) for each in inputs if each.name in leaks}


def places_of_key(documents: NeuroTreeDataset, key: str) -> dict[str, tuple[Any, ...]]:
    """The place of an outermost JSON key, as ``without`` takes it, if some document has the key."""
    fields = (batch["field"]["x"] for batch in documents.scan() if "field" in batch.node_types)
    is_present = any((each == label_id(key)).any() for each in fields)
    return {key: Place(None, path=(key,))} if is_present else {}


def without(trees: NeuroTreeDataset, left_out: Mapping[str, Sequence[Any]]) -> NeuroTreeDataset:
    """The trees without what ``leaking_places`` found."""
    places = [Place(*place) for place in left_out.values()]
    whole = [place for place in places if place.column is None and place.path is None]
    if parts := [place for place in places if place not in whole]:
        trees = NeuroTreeDataset(_without_parts(tree, parts) for tree in trees)
    return trees.only(set(trees.domain_names) - {place.domain for place in whole})


def _without_parts(tree: NeuroTree, places: list[Place]) -> NeuroTree:
    tree, keys = copy.copy(tree), []
    for domain, column, path in places:
        if domain is None:
            keys.append(path or ())
        elif domain in tree.node_types and column is not None:
            tree[domain]["x"] = tree[domain]["x"].index_fill(1, torch.tensor(column), 0)
        elif domain in tree.node_types:
            rows, owners = to_array(tree.shared_payload(domain)[1])
            others = np.unique(rows[~np.isin(owners, _ends(tree, [path or ()]))])
            tree = tree.subgraph({domain: torch.from_numpy(others)})
    return _without_leaves(tree, _ends(tree, keys)) if keys else tree


def _without_leaves(document: NeuroTree, nodes: list[int]) -> NeuroTree:
    """PyG's ``subgraph`` would take ten times as long as converting the document did."""
    links = to_array(document[CHILD_OF]["edge_index"])
    kept = np.ones(document[NODE]["num_nodes"], bool)
    kept[nodes], kept[links[1]] = False, True
    number, payloads = kept.cumsum() - 1, {}
    for domain in document.domain_names:
        x, owners = map(to_array, document.payload(domain))
        payloads[domain] = torch.tensor(x[kept[owners]]), torch.tensor(number[owners[kept[owners]]])
    return NeuroTree.assemble(
        int(kept.sum()),
        torch.tensor(number[links[:, kept[links[0]]]]),
        torch.tensor(to_array(document[LINK]["position"])[kept[links[0]]]),
        payloads,
        strings=document.string_table,
        converter=document.converter,
    )


def _attributes(batch: NeuroTree) -> Iterator[Input]:
    """A graph's value of an attribute is the one that all its holders have, or else the root's."""
    roots = _roots(batch)
    for domain in batch.domain_names + batch.link_domain_names:
        x, tree = batch[domain]["x"], to_array(batch[domain]["batch"])
        if domain in (DEGREE, *ROLES) or x.dim() > 2 or not x.numel() or batch.is_ragged(domain):
            continue
        rows = to_array(x if x.dtype != torch.bfloat16 else x.float()).reshape(len(x), -1)
        holders, starts = np.unique(tree, return_index=True)
        is_uniform = np.minimum.reduceat(rows, starts) == np.maximum.reduceat(rows, starts)
        first = np.full(batch.num_graphs, -1)
        first[holders] = starts
        at_root = _rows_of(batch, domain)[roots] if domain in batch.domain_names else first
        for column, is_shared in enumerate(is_uniform.mean(axis=0) > 0.9):
            values = _decoded(batch, rows[:, column], first if is_shared else at_root)
            if rows.shape[1] == 1:
                yield Input(domain, Place(domain), values, is_shared)
            else:
                yield Input(f"{domain}[{column}]", Place(domain, column), values, is_shared)


def _json_values(batch: NeuroTree) -> Iterator[Input]:
    rows = {domain: _rows_of(batch, domain) for domain in ("type", "constant", "number")}
    for path, nodes in _common_paths(batch):
        kinds, texts = (
            _decoded(batch, to_array(batch[domain]["x"]), rows[domain][nodes])
            for domain in ("type", "constant")
        )
        at = rows["number"][nodes]
        found = decode_numbers(to_array(batch["number"]["x"])[at[at >= 0]])
        numbers = (float(f"{value:.10g}") for value in found.tolist())
        values = [
            next(numbers) if kind == "number" else kind if kind in ("true", "false") else text
            for kind, text in zip(kinds, texts, strict=True)
        ]
        if path:
            yield Input(_spelled(path).removeprefix("."), Place(None, path=path), values)


def _tokens(batch: NeuroTree) -> Iterator[Input]:
    domains = [domain for domain in batch.domain_names if batch[domain]["x"].dim() == 1]
    rows = {domain: _rows_of(batch, domain) for domain in domains}
    for path, nodes in _common_paths(batch):
        for domain in domains:
            values = _decoded(batch, to_array(batch[domain]["x"]), rows[domain][nodes])
            yield Input(domain + _spelled(path), Place(domain, path=path), values, False)


def _widened(leak: Input, batch: NeuroTree) -> Place:
    """Where a root's token leaks and the other nodes hold labels too, the whole domain goes."""
    domain, _, path = leak.place
    if domain is None or path != ():
        return leak.place
    tokens, labels = batch.string_table.decode(batch[domain]["x"]), set(leak.values)
    others = sum(token not in labels for token in tokens)
    return Place(domain) if 2 * others <= len(tokens) - len(leak.values) else leak.place


def _common_paths(batch: NeuroTree) -> Iterator[tuple[tuple[str | int, ...], Array]]:
    """The paths that most trees have, each with its node in every tree, or -1."""
    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    tree, steps = to_array(batch[NODE]["batch"]), _steps(batch)
    level: list[tuple[tuple[str | int, ...], Array]] = [((), _roots(batch))]
    while level:
        yield from level
        path_of = np.full(len(tree) + 1, -1)
        for number, (path, nodes) in enumerate(level):
            path_of[nodes] = number if len(path) < _DEEPEST else -1
        links = np.flatnonzero(path_of[parent] >= 0)
        links = links[np.lexsort((steps[links], path_of[parent[links]]))]
        ends = np.flatnonzero(np.diff(steps[links]) | np.diff(path_of[parent[links]])) + 1
        above, level = level, []
        for group in np.split(links, ends):
            if 2 * len(group) > batch.num_graphs:
                nodes = np.full(batch.num_graphs, -1)
                nodes[tree[child[group]]] = child[group]
                [step] = _decoded(batch, steps, group[:1])
                level.append(((*above[path_of[parent[group[0]]]][0], step), nodes))


def _ends(tree: NeuroTree, paths: list[Sequence[str | int]]) -> list[int]:
    """The nodes to which these paths lead, where the tree has them."""
    child, parent = to_array(tree[CHILD_OF]["edge_index"]).tolist()
    below = dict(zip(zip(parent, _steps(tree).tolist(), strict=True), child, strict=True))
    ends = [int(_roots(tree)[0])] * len(paths)
    for number, path in enumerate(paths):
        for step in path:
            ends[number] = below.get(
                (ends[number], label_id(step) if type(step) is str else step), -1
            )
    return [node for node in ends if node >= 0]


def _steps(tree: NeuroTree) -> Array:
    """For each link, the id of its child's key, or else its position."""
    steps = to_array(tree[LINK]["position"]).astype(np.int64)
    if KEYS in tree.domain_names:
        rows = _rows_of(tree, KEYS)[to_array(tree[CHILD_OF]["edge_index"])[0]]
        steps[rows >= 0] = to_array(tree[KEYS]["x"])[rows[rows >= 0]]
    return steps


def _roots(tree: NeuroTree) -> Array:
    return to_array(find_roots(tree[CHILD_OF]["edge_index"], tree[NODE]["num_nodes"]))


def _rows_of(tree: NeuroTree, domain: str) -> Array:
    """Each node's row of the domain, or -1, which the node -1 has too."""
    rows, owners = to_array(tree.shared_payload(domain)[1])
    found = np.full(tree[NODE]["num_nodes"] + 1, -1)
    found[owners] = rows
    return found


def _decoded(batch: NeuroTree, column: Array, rows: Array) -> list[Any]:
    """The texts or numbers in these rows, with ``None`` for the row -1."""
    values = np.full(len(rows), None)
    values[rows >= 0] = batch.string_table.decode(torch.from_numpy(column[rows[rows >= 0]]))
    return values.tolist()


def _spelled(path: Sequence[str | int]) -> str:
    return "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in path)
