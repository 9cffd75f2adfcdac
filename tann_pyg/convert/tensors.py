"""Trees and their tensors from the lists that a converter gathers."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress, count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree, StringTable, label_id
from tann_pyg.data.payloads import as_numbers
from tann_pyg.data.tree import describe_converter
from tann_pyg.utils.arrays import Array, ranks

Rows = Sequence[int] | Array
Tokens = Mapping[str, tuple[Sequence[str], Rows]]
"""For each domain of text, the texts and the node of each."""
Numbers = Mapping[str, tuple[Tensor, Rows]]

_SINGLE_ENOUGH = 2**20


@lru_cache(maxsize=64, typed=True)
def described(name: str, grammar: tuple[str, str] | None = None, /, **options: Any) -> str:
    """A tree's ``converter``. ``grammar`` is the name and version of what defines its types."""
    record = describe_converter(name, **options)
    return json.dumps(json.loads(record) | {"grammars": dict([grammar])}) if grammar else record


def revised(converter: str) -> str:
    """The same, for a file that version 0.3 read otherwise. A model of that version warns of it."""
    return json.dumps(json.loads(converter) | {"revised": True})


def build_tree(
    parents: Rows,
    tokens: Tokens,
    converter: str,
    *,
    ordered: bool | Array = True,
    numbers: Numbers | None = None,
    node_attrs: Mapping[str, Tensor] | None = None,
    texts: Iterable[str] = (),
    children: Array | None = None,
    link_numbers: Numbers | None = None,
) -> NeuroTree:
    """The tree whose root is node 0, and in which siblings stand in the order of their numbers.

    Args:
        parents: The parent of nodes 1, 2 and so on.
        converter: How the tree was made.
        ordered: Whether the order of children means something: for all nodes, or for each.
        numbers: For each domain of measurements, the rows and the node of each.
        node_attrs: Attributes of the nodes that are no input.
        texts: What else the string table should hold.
        children: The child below each of the ``parents``, where some node has several parents.
        link_numbers: As ``numbers``, with the link of each row.
    """
    edge_index = paired(parents, first=1)
    child, parent = edge_index.numpy()
    if children is not None:
        child[:] = children
    position = np.zeros(len(parent), np.int64) if ordered is False else ranks(parent)
    if not isinstance(ordered, bool):
        position *= ordered[parent]
    payloads, strings = token_payloads(tokens, texts)
    for domain, (x, owners) in (numbers or {}).items():
        payloads[domain] = x, paired(owners)
    return NeuroTree.assemble(
        1 + (len(parent) if children is None else int(children.max())),
        edge_index,
        torch.from_numpy(position),
        payloads,
        link_payloads={name: (x, paired(at)) for name, (x, at) in (link_numbers or {}).items()},
        node_attrs=node_attrs,
        strings=strings,
        converter=converter,
    )


def token_payloads(
    tokens: Tokens, texts: Iterable[str] = ()
) -> tuple[dict[str, tuple[Tensor, Tensor]], StringTable]:
    """The payloads of ``tokens``, and a table of their texts and some more."""
    payloads = {domain: (ids_of(own), paired(owners)) for domain, (own, owners) in tokens.items()}
    return payloads, StringTable(dict.fromkeys(chain(texts, *[own for own, _ in tokens.values()])))


def present(texts: Sequence[str | None]) -> tuple[list[str], list[int]]:
    """Of a text for each node, those that are not empty, and their nodes."""
    return list(filter(None, texts)), list(compress(count(), texts))


def ids_of(texts: Sequence[str]) -> Tensor:
    """Each text's id."""
    return torch.from_numpy(np.fromiter(map(label_id, texts), np.int64, len(texts)))


def measurements(values: Array) -> Tensor:
    """What ``as_numbers`` makes of floats, in a third of the time where all are small."""
    is_small = np.maximum.reduce(abs(values), None, initial=0) < np.float32(_SINGLE_ENOUGH)
    if is_small and torch.get_default_dtype() == torch.float32:
        return torch.from_numpy(values.astype(np.float32))
    return as_numbers(values.astype(float), "")


def paired(values: Rows, first: int = 0) -> Tensor:
    """``[2, K]``: the count from ``first`` above the ``values``."""
    return torch.from_numpy(np.array([np.arange(first, first + len(values)), values], np.int64))


def set_target(tree: NeuroTree, value: Any) -> None:
    """Make ``value`` the tree's ``y``: a string as it is, and numbers as a tensor of one row."""
    tree.y = value if isinstance(value, str) else as_numbers([value], "The target")
