"""Payloads of any length, such as sounds and texts.

Such a domain's ``x`` holds each payload's length, and its ``ragged_steps`` all, end to end.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tann_pyg.data.payloads import concatenate, stack_payloads
from tann_pyg.utils.arrays import is_identity, offsets, ranges, take_rows, to_array, to_tensor


class Ragged:
    """Marks a payload whose first dimension may differ from node to node.

    Args:
        steps: Words, token ids, samples of a sound ``[T]``, or frames ``[T, ...]``.
    """

    def __init__(self, steps: Any) -> None:
        if isinstance(steps, str) or not hasattr(steps, "__len__"):
            raise TypeError(
                f"Ragged takes a list or an array of steps, not {steps!r:.40}. Split a text into "
                "words or tokens first."
            )
        self.steps = steps

    def __repr__(self) -> str:
        return f"Ragged({len(self.steps)} steps)"


def stack_domains(
    domains: Mapping[str, Any], texts: set[str]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Each domain's ``x``, by ``stack_payloads``, and the steps of those that are ``Ragged``."""
    rows, steps = {}, {}
    for name, values in domains.items():
        if not isinstance(values, Sequence) or not any(isinstance(v, Ragged) for v in values):
            rows[name] = stack_payloads(values, name, texts)
            continue
        if not all(isinstance(each, Ragged) for each in values):
            raise ValueError(f"Only some payloads of domain {name!r} are Ragged. Mark all or none.")
        parts = [stack_payloads(each.steps, name, texts) for each in values]
        rows[name] = torch.tensor([len(part) for part in parts], device="cpu")
        steps[name] = concatenate(
            [part for part in parts if len(part)] or parts, f"domain {name!r}"
        )
    return rows, steps


def are_tokens(steps: Tensor) -> bool:
    """Single integers are tokens, unless they are as narrow as a sound file's samples."""
    return steps.dim() == 1 and steps.dtype in (torch.long, torch.int)


def steps_of(lengths: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
    """The steps of some payloads, end to end."""
    counts, chosen = to_array(lengths), to_array(rows)
    if is_identity(chosen, len(counts)):
        return steps
    return take_rows(steps, ranges(offsets(counts)[chosen], counts[chosen]))


def padded(lengths: Tensor, steps: Tensor) -> Tensor:
    """``[rows, T, ...]``, filled up with zeros. ``T`` is at least 1."""
    if not len(steps):
        return steps.new_zeros(len(lengths), 1, *steps.shape[1:])
    counts = to_array(lengths)
    if steps.is_cpu:
        return pad_sequence(list(steps.split(counts.tolist())), batch_first=True)
    # That would be a launch for each row.
    size = int(counts.max())
    places = to_tensor(ranges(np.arange(len(counts)) * size, counts), steps.device)
    rows = steps.new_zeros(len(counts) * size, *steps.shape[1:]).index_copy(0, places, steps)
    return rows.unflatten(0, (len(counts), size))


def step_mask(lengths: Tensor, size: int) -> Tensor:
    """``[rows, size]``, true where a step is no padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]
