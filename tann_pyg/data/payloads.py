"""Users' values as payload tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data.strings import label_id


def as_numbers(value: Any, name: str) -> Tensor:
    """``value`` as a tensor. Floats that are not in a tensor already take torch's default type."""
    if isinstance(value, Tensor):
        return value
    try:
        tensor = torch.as_tensor(np.array(value))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a number, or numbers of one shape, not {value!r:.80}."
        ) from error
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor


def stack_payloads(values: Any, domain: str, texts: set[str]) -> Tensor:
    """One row for each value. Strings become their ids, and are added to ``texts``."""
    name = f"A payload of domain {domain!r}"
    if isinstance(values, Tensor) or (
        isinstance(values, np.ndarray) and values.dtype.kind in "biufc"
    ):
        return as_numbers(values, name)
    values = list(values)
    is_text = [isinstance(value, str) for value in values]
    if all(is_text):
        texts.update(map(str, values))
        return torch.tensor([label_id(value) for value in values], dtype=torch.long)
    if any(is_text):
        raise ValueError(
            f"The domain {domain!r} holds both text ({values[is_text.index(True)]!r:.40}) and "
            f"numbers ({values[is_text.index(False)]!r:.40}). Give each a domain of its own."
        )
    if all(isinstance(value, int | float) for value in values):
        return as_numbers(values, name)
    return concatenate([as_numbers(value, name)[None] for value in values], f"domain {domain!r}")


def concatenate(parts: Sequence[Tensor], name: str) -> Tensor:
    """``torch.cat``, with an error that names what does not fit."""
    shapes = {part.shape[1:] for part in parts}
    if len(shapes) > 1:
        first, second = sorted(map(list, shapes))[:2]
        raise ValueError(f"The rows of {name} must have one shape, but have {first} and {second}.")
    return torch.cat(list(parts))
