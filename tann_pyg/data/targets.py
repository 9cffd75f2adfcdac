"""Targets on nodes: a row for every node, with a mark where a node has none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.arrays import Array
from tann_pyg.data.payloads import has_ids, stack_payloads
from tann_pyg.data.schema import TARGET

MISSING = torch.iinfo(torch.long).min
"""Marks a node with no label. Floats are marked by NaN."""


def node_targets(
    task: str, values: Any, nodes: Sequence[int] | Array | Tensor, num_nodes: int, texts: set[str]
) -> dict[str, Tensor]:
    """The node attribute that gives ``nodes`` these ``values``. Strings are added to ``texts``."""
    given = stack_payloads(values, task, texts, kind="task")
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


def alike(name: str, parts: dict[int, Tensor]) -> dict[int, Tensor]:
    """Several trees' targets under one attribute, of one type. Trees with none are left out."""
    task = name.removeprefix(TARGET)
    if len({(part.dtype, part.shape[1:]) for part in parts.values()}) == 1:
        return parts
    parts = {number: part for number, part in parts.items() if has_target(part).any()} or parts
    if len(shapes := {tuple(part.shape[1:]) for part in parts.values()}) > 1:
        raise ValueError(f"The targets of task {task!r} must have one shape, not {sorted(shapes)}.")
    if not any(part.is_floating_point() for part in parts.values()):
        return parts
    for number, part in parts.items():
        if has_ids(part):
            raise ValueError(
                f"The task {task!r} has text as a target in tree {number}, and floats in others. "
                "For a missing target, use None."
            )
    return {
        number: part if part.is_floating_point() else part.double().where(part != MISSING, np.nan)
        for number, part in parts.items()
    }
