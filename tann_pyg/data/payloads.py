"""Users' values as payload tensors."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.strings import label_id
from tann_pyg.utils.arrays import to_array

_LARGE = 2**20  # from here on, single precision cannot tell tenths apart
_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)  # which torch can hardly compute with


def as_numbers(value: Any, name: str) -> Tensor:
    """``value`` as a tensor. Floats that are not in a tensor already take torch's default type.

    Large ones that it would round, such as time stamps, stay in double precision.
    """
    if isinstance(value, Tensor):
        return value.long() if value.dtype in _UNSIGNED else value
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries. Fill them, or leave the value out.")
    try:
        tensor = torch.as_tensor(np.array(value), device="cpu")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a number, or numbers of one shape, not {value!r:.80}."
        ) from error
    if not tensor.is_floating_point():
        return as_numbers(tensor, name)
    return tensor.to(_keeping(tensor, torch.get_default_dtype()))


def stack_payloads(values: Any, domain: str, texts: set[str], kind: str = "domain") -> Tensor:
    """One row for each value. Strings become their ids, and are added to ``texts``.

    With ``kind="task"``, errors speak of a task's targets.
    """
    name = f"A {'payload' if kind == 'domain' else 'target'} of {kind} {domain!r}"
    if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(
            f"The {kind} {domain!r} needs a list or an array with a row for each node, in the "
            f"nodes' order, not {values!r:.80}."
        )
    if hasattr(values, "__array__") and not isinstance(values, Tensor):
        values = np.asanyarray(values)  # iterating over a data frame would give its header
    if isinstance(values, Tensor) or (
        isinstance(values, np.ndarray) and values.dtype.kind in "biufc"
    ):
        return as_numbers(values, name)
    values = list(values)
    is_text = [isinstance(value, str) for value in values]
    if all(is_text):
        texts.update(map(str, values))
        return torch.tensor([label_id(value) for value in values], dtype=torch.long, device="cpu")
    if any(is_text):
        other = values[is_text.index(False)]
        if other is None or (isinstance(other, float) and np.isnan(other)):
            raise ValueError(
                f"The {kind} {domain!r} lacks a value in row {is_text.index(False)}: it holds "
                f"{other!r}. Fill it in, for example with an empty string."
            )
        raise ValueError(
            f"The {kind} {domain!r} holds both text ({values[is_text.index(True)]!r:.40}) and "
            f"numbers ({other!r:.40}). Give each a {kind} of its own."
        )
    if all(isinstance(value, int | float) for value in values):
        return as_numbers(values, name)
    rows = [as_numbers(value, name)[None] for value in values]
    return concatenate(rows, f"{kind} {domain!r}", may_be_ragged=kind == "domain")


def concatenate(parts: Sequence[Tensor], name: str, may_be_ragged: bool = False) -> Tensor:
    """``torch.cat``, with an error that names what does not fit."""
    shapes = {part.shape[1:] for part in parts}
    if len(shapes) > 1:
        first, second = sorted(map(list, shapes))[:2]
        advice = " If sounds or texts differ in length, mark each as Ragged(...)." * may_be_ragged
        if len({part.is_floating_point() for part in parts}) > 1:
            advice = " Some hold integers and others floats. Give all one type, as with x.float()."
        raise ValueError(
            f"The rows of {name} must have one shape, but have {first} and {second}.{advice}"
        )
    if len({part.device for part in parts}) > 1:
        parts = [part.cpu() for part in parts]
    joined = torch.cat(list(parts))
    if joined.is_floating_point() and any(
        not part.is_floating_point() and _keeping(part, joined.dtype) != joined.dtype
        for part in parts
    ):
        return torch.cat([part.double() for part in parts])
    return joined


def _keeping(values: Tensor, dtype: torch.dtype) -> torch.dtype:
    """``dtype``, or double precision if it would round large ``values``."""
    if float(np.abs(values.numpy(force=True)).max(initial=0)) < _LARGE:
        return dtype
    return dtype if torch.equal(values.to(dtype).double(), values.double()) else torch.double


def has_ids(part: Tensor) -> bool:
    """Whether ``part`` holds integers that no float can: the ids of texts."""
    return part.dtype == torch.long and bool((part > 2**53).any())


def whole_rows(x: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The payload rows that are single whole numbers, and those numbers.

    It goes by value, since a batch turns one tree's integers into floats if another has floats.
    """
    if x.dim() != 1 or x.is_complex():
        return np.arange(0), np.arange(0)
    if not x.is_floating_point():
        return np.arange(len(x)), to_array(x.long())
    values = to_array(x.double())
    rows = ((values == values.round()) & (np.abs(values) < 2**53)).nonzero()[0]
    return rows, values[rows].astype(np.int64)
