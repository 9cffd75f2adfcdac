"""Targets on nodes: a row for every node, with a mark where a node has none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array
from tann_pyg.data.payloads import stack_payloads
from tann_pyg.data.schema import TARGET

MISSING = torch.iinfo(torch.long).min
"""Marks a node with no label. Floats are marked by NaN."""


def node_targets(
    task: str, values: Any, nodes: Sequence[int] | Array | Tensor, num_nodes: int, texts: set[str]
) -> dict[str, Tensor]:
    """The node attribute that gives ``nodes`` these ``values``. Strings are added to ``texts``."""
    try:
        given = stack_payloads(values, task, texts)
    except (TypeError, ValueError) as error:
        cause = str(error).replace("payload of domain", "target of task").replace("domain", "task")
        raise type(error)(cause.partition(" If sounds")[0]) from None
    given = given if given.is_floating_point() else given.long()
    rows = no_targets(given, num_nodes)
    rows[torch.as_tensor(np.asarray(nodes), dtype=torch.long)] = given
    return {TARGET + task: rows}


def is_missing(value: Any) -> bool:
    """Whether a user's target is ``None`` or NaN."""
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def no_targets(like: Tensor, count: int) -> Tensor:
    """Rows for ``count`` nodes that have no target."""
    mark = torch.nan if like.is_floating_point() else MISSING
    return like.new_full((count, *like.shape[1:]), mark)


def has_target(rows: Tensor) -> Tensor:
    """Whether each row holds a target."""
    lacking = rows.isnan() if rows.is_floating_point() else rows == MISSING
    return ~(lacking if rows.dim() == 1 else lacking.flatten(1).any(dim=1))


def alike(parts: dict[int, Tensor]) -> dict[int, Tensor]:
    """Several trees' targets for one task, all with the same mark."""
    if not any(part.is_floating_point() for part in parts.values()):
        return parts
    return {
        number: part if part.is_floating_point() else part.double().where(part != MISSING, np.nan)
        for number, part in parts.items()
    }
