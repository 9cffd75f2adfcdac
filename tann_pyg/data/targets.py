"""Targets on nodes: a row for every node, with a mark where a node has none."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.payloads import has_ids, stack_payloads
from tann_pyg.data.schema import TARGET
from tann_pyg.utils.arrays import Array

MISSING = torch.iinfo(torch.long).min
"""Marks a node with no label. Floats are marked by NaN."""
FLAG = torch.int8
"""The type of boolean targets: 0, 1, or its own least value for none."""
_BLANKS = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})  # pandas is optional


def node_targets(
    task: str, values: Any, nodes: Sequence[int] | Array | Tensor, num_nodes: int, texts: set[str]
) -> dict[str, Tensor]:
    """The node attribute that gives ``nodes`` these ``values``. Strings are added to ``texts``."""
    given = stack_payloads(values, task, texts, kind="task")
    if not given.is_floating_point():
        given = given.to(FLAG if given.dtype == torch.bool else torch.long)
    rows = no_targets(given, num_nodes)
    rows[torch.as_tensor(np.asarray(nodes), dtype=torch.long, device="cpu")] = given
    return {TARGET + task: rows}


def is_missing(value: Any) -> bool:
    """Whether a value is ``None``, NaN, NaT, masked or pandas' ``NA``. Text never is."""
    if type(value).__name__ in _BLANKS:
        return True
    is_scalar = isinstance(value, float | Decimal) or getattr(value, "ndim", None) == 0
    return is_scalar and bool(value != value)


def no_targets(like: Tensor, count: int) -> Tensor:
    """Rows for ``count`` nodes that have no target."""
    return like.new_full((count, *like.shape[1:]), _mark(like.dtype))


def has_target(rows: Tensor) -> Tensor:
    """Whether each row holds a target."""
    lacking = rows.isnan() if rows.is_floating_point() else rows == _mark(rows.dtype)
    return ~(lacking if rows.dim() == 1 else lacking.flatten(1).any(dim=1))


def alike(name: str, parts: dict[int, Tensor]) -> dict[int, Tensor]:
    """Several trees' targets under one attribute, of one type. Trees with none are left out."""
    task = name.removeprefix(TARGET)
    if len({(part.dtype, part.shape[1:]) for part in parts.values()}) == 1:
        return parts
    parts = {number: part for number, part in parts.items() if has_target(part).any()} or parts
    if len(shapes := {tuple(part.shape[1:]) for part in parts.values()}) > 1:
        raise ValueError(f"The targets of task {task!r} must have one shape, not {sorted(shapes)}.")
    if len({part.dtype for part in parts.values()}) == 1:
        return parts
    dtype = torch.double if any(part.is_floating_point() for part in parts.values()) else torch.long
    for number, part in parts.items():
        if dtype == torch.double and has_ids(part):
            raise ValueError(
                f"The task {task!r} has text as a target in tree {number}, and floats in others. "
                "For a missing target, use None."
            )
    return {
        number: part
        if part.is_floating_point()
        else part.to(dtype).where(part != _mark(part.dtype), _mark(dtype))
        for number, part in parts.items()
    }


def _mark(dtype: torch.dtype) -> float:
    if dtype.is_floating_point:
        return torch.nan
    return torch.iinfo(FLAG).min if dtype == FLAG else MISSING
