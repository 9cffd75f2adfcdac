"""The hybrid nodes of extended Newick (Cardona et al. 2008), written once for each parent."""

import re
from collections import defaultdict

import numpy as np
import torch

from tann_pyg.convert.newick_annotations import as_number
from tann_pyg.convert.newick_syntax import FIELDS, Clauses
from tann_pyg.convert.tensors import Tokens, build_tree, measurements
from tann_pyg.data import NeuroTree
from tann_pyg.data.levels import heights
from tann_pyg.utils.arrays import Array

_TAGGED = re.compile(r"""([^'"#]*+)#++((?:H|LGT|R)?[0-9]++)""").fullmatch


def merge_hybrids(labels: list[str | None], parents: list[int]) -> Array | None:
    """For each written node, the one that defines it; ``None`` if there is no hybrid.

    The hybrids' tags are taken out of the ``labels``. A tag marks a hybrid if it occurs several
    times, and not after different names: ``a#1`` and ``b#1`` are two taxa.

    Raises:
        ValueError: If a hybrid is given children twice, or lies below itself.
    """
    tagged = defaultdict[str, dict[int, str]](dict)
    for node, label in enumerate(labels):
        if match := _TAGGED(label or ""):
            tagged[match[2]][node] = match[1].strip()
    defining, clades = np.arange(len(labels)), set(parents)
    for tag, names in tagged.items():
        main, *others = sorted(names, key=lambda node: (node not in clades, not names[node]))
        name, *conflicts = dict.fromkeys(filter(None, names.values())) or [""]
        # Without a letter, PAML's classes of branches look the same.
        is_class = tag.isdigit() and (name != names[main] or not clades.isdisjoint(others))
        if not others or conflicts or is_class:
            continue
        if others[0] in clades:
            raise ValueError(f"The hybrid #{tag} has children in two places. Write them once.")
        for node in names:
            defining[node], labels[node] = main, name if node == main else None
    try:
        heights(defining[1:], np.array(parents[1:], np.int64), len(labels))
    except ValueError:
        raise ValueError("A hybrid of this network lies below itself.") from None
    return defining if (defining != np.arange(len(labels))).any() else None


def build_network(
    defining: Array,
    parents: list[int],
    clauses: Clauses,
    tokens: Tokens,
    branches: dict[str, dict[int, float]],
    line: Array,
    converter: str,
    ordered: bool,
) -> NeuroTree:
    """The network, from what belongs to its written nodes and to the ``branches`` above them.

    A hybrid has several branches, so their numbers lie on its links.
    """
    branches["probability"] = {}
    for node, clause in enumerate(clauses):
        for name, field in zip(branches, (clause[FIELDS] or "").split(":"), strict=False):
            if (number := as_number(field)) is not None:
                branches[name][node] = number
    kept, nodes, copies = np.unique(defining, return_inverse=True, return_counts=True)
    numbers, link_numbers = {}, {}
    for name, found in branches.items():
        values, owners = np.array(list(found.values())), np.array(list(found), np.int64)
        is_hybrid = copies[nodes[owners]] > 1
        link_numbers[f"hybrid_{name}"] = measurements(values[is_hybrid]), owners[is_hybrid] - 1
        if name != "probability":  # which is 1 below an only parent
            numbers[name] = measurements(values[~is_hybrid]), nodes[owners[~is_hybrid]]
    merged = {name: (texts, nodes[np.array(at, np.int64)]) for name, (texts, at) in tokens.items()}
    merged["type"] = [tokens["type"][0][node] for node in kept], np.arange(len(kept))
    return build_tree(
        nodes[parents[1:]],
        merged,
        converter,
        ordered=bool(ordered),
        numbers=numbers,
        node_attrs={"line": torch.from_numpy(line[kept])},
        children=nodes[1:],
        link_numbers=link_numbers,
    )
