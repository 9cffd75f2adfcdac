"""How one store of several trees is padded and concatenated.

A part holds the attributes of one tree, or of a run of trees that were joined already. It goes by
the number of its first tree.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.from_edge_index import neutral_rows
from tann_pyg.data.payloads import as_numbers, concatenate, has_ids
from tann_pyg.data.schema import CHILD_OF, LINK, MASKS, NODE, ORIGINS, SIBLING, TARGET
from tann_pyg.data.store.columns import describe_attribute, is_index, row_name
from tann_pyg.data.targets import alike, no_targets

Parts = Mapping[int, Mapping[str, Any]]

EVERY_TREE_HAS = (None, NODE, LINK, CHILD_OF, SIBLING)
_UNMARKED = ORIGINS | dict.fromkeys(MASKS, 0)
_DERIVED = {None: ("schema", "strings"), NODE: ("num_nodes",), LINK: ("num_nodes",)}


def gather(key: Any, parts: Parts) -> dict[str, dict[int, Any]]:
    """Each attribute's value in every part that has it, or that may leave it out."""
    found: dict[str, dict[int, Any]] = defaultdict(dict)
    for number, part in parts.items():
        for name, value in part.items():
            found[name][number] = value
    return {
        name: _padded(key, name, given, parts)
        for name, given in found.items()
        if name not in _DERIVED.get(key, ())
    }


def _padded(key: Any, name: str, given: dict[int, Any], parts: Parts) -> dict[int, Any]:
    is_target = key == NODE and name.startswith(TARGET)
    given = alike(name, given) if is_target else given
    if len(given) == len(parts):
        return given
    like = next(iter(given.values()))
    is_mark = key == NODE and name in _UNMARKED
    is_mark = is_mark and all(isinstance(value, Tensor) for value in given.values())
    if not (is_target or is_mark or (key, name) in ((LINK, "x"), (SIBLING, "edge_attr"))):
        return given

    def padding(count: int) -> Tensor:
        if is_target:
            return no_targets(like, count)
        if is_mark:
            return like.new_full((count, *like.shape[1:]), _UNMARKED[name])
        # E_c's channels are weights: with zeros, the tree would lose its A_c.
        return neutral_rows(like, count).fill_(1) if key == SIBLING else neutral_rows(like, count)

    return {
        number: given[number] if number in given else padding(part[row_name(key)].size(-1))
        for number, part in parts.items()
    }


def join(key: Any, name: str, given: dict[int, Any], parts: Parts) -> tuple[Tensor, list[int]]:
    """The rows of a numeric attribute that ``gather`` found, and how many each value gave."""
    place = describe_attribute(key, name)
    for number in sorted(parts.keys() - given.keys()):
        if key in EVERY_TREE_HAS or 0 not in np.shape(parts[number].get(row_name(key), ())):
            raise ValueError(
                f"Tree {min(given)} has {place}, but tree {number} does not. "
                "Give it to every tree or to none."
            )
    values = [
        value if type(value) is Tensor and value.dim() else torch.atleast_1d(_as_tensor(value))
        for value in given.values()
    ]
    if is_index(key, name):
        joined = torch.cat(values, dim=1).long().t().contiguous()
        return joined.cpu(), [value.shape[1] for value in values]
    counts = [value.shape[0] for value in values]
    filled = [value for value, count in zip(values, counts, strict=True) if count] or values[:1]
    joined = concatenate(filled, place, may_be_ragged=name == "x" and key != LINK)
    if joined.is_floating_point():
        for number, value in zip(given, values, strict=True):
            if has_ids(value):
                raise ValueError(
                    f"{place} holds text in some trees and floats in others; tree {number} has "
                    "text. Give each a domain of its own."
                )
    if joined.dim() == 1:
        joined = as_numbers(joined, place)  # torch cannot select from a vector of uint16 or wider
    return joined.detach().cpu(), counts


def is_numeric(value: Any) -> bool:
    """Whether ``join`` takes the value. Any other stays an item of its tree."""
    if isinstance(value, Tensor | int | float):
        return True
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc"


def _as_tensor(value: Any) -> Tensor:
    """An array keeps its type, and a Python float its digits."""
    if isinstance(value, np.ndarray):
        # A copy, since torch takes none that is reversed, read-only or in another byte order.
        value = np.array(value, value.dtype.newbyteorder("="))
    return as_numbers(value, "") if type(value) is float else torch.as_tensor(value, device="cpu")
