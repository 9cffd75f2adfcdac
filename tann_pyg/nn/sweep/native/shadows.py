"""Where each element of a traced tensor comes from.

A tensor with rows has a shadow of the same layout, whose elements each name a value, a row and a
column. A view of the tensor is that view of the shadow, and ``cat`` or ``pad`` can be run on the
shadows, so that none of these needs an instruction. An operation that mixed rows shows in them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.nn.sweep.native.values import (
    ZERO,
    Operand,
    Space,
    Term,
    Unsupported,
    Value,
    View,
    written,
)
from tann_pyg.utils.arrays import Array

# An element's id holds its column, and from these bits on its row, its value and its space.
_ROW, _VALUE, _SPACE = 28, 38, 58
_ROW_BITS = (1 << _VALUE) - (1 << _ROW)
_MOST_RUNS = 256
MIXES_ROWS = "the cell mixes the rows of different nodes"


class Shadows:
    """The tensors of one trace, by their storage. ``rows`` tells the spaces apart."""

    def __init__(self, rows: dict[Space, int]) -> None:
        self.rows = rows
        self.spaces = {count: space for space, count in rows.items()}
        self._values = [ZERO.value]  # so that padding with zeros works on ids too
        self._numbers = {ZERO.value: 0}
        self._shadows: dict[Any, Tensor] = {}
        self._terms: dict[Any, Term] = {}
        self._fills: dict[Any, float] = {}
        self._made: dict[Any, Value] = {}

    def has_rows(self, tensor: Any) -> bool:
        return isinstance(tensor, Tensor) and tensor.untyped_storage() in self._shadows

    def space_of(self, tensor: Tensor) -> Space:
        if not tensor.dim() or tensor.size(0) not in self.spaces:
            raise Unsupported(MIXES_ROWS)
        return self.spaces[tensor.size(0)]

    def is_stack(self, tensor: Tensor) -> bool:
        """Whether its rows lie along its second dimension, as after ``torch.stack``."""
        return [size in self.spaces for size in tensor.shape[:2]] == [False, True]

    def view(self, tensor: Tensor) -> View:
        """A tensor without rows, as part of its term."""
        if (term := self._terms.get(tensor.untyped_storage())) is None:
            raise Unsupported("the cell reads a tensor that it does not hold")
        return View(term, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def set_term(self, tensor: Tensor, term: Term, fill: float | None = None) -> Tensor:
        """``fill`` is the one number that it holds, if it is known to."""
        self._terms[storage := tensor.untyped_storage()] = term
        self._fills.pop(storage, None)
        if fill is not None:
            self._fills[storage] = fill
        return tensor

    def shadow(self, tensor: Tensor) -> Tensor:
        """The ids of the tensor's elements."""
        flat = self._flat_shadow(tensor)
        return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _flat_shadow(self, tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage in self._shadows:
            return self._shadows[storage]
        if storage in self._fills:
            ids = self.ids(self.constant(self._fills[storage])).repeat(_storage_size(tensor))
            return torch.from_numpy(ids)
        return torch.from_numpy(self.ids(self.fixed(tensor)))

    def fixed(self, tensor: Tensor) -> Value:
        """The term of a tensor without rows, as the kernel reads it."""
        if (term := self.view(tensor).term).is_late:
            raise Unsupported(MIXES_ROWS)
        if tensor.dtype != torch.float32:
            term = Term(Tensor.float, (term,))
        return self._made.setdefault(term, Value(None, _storage_size(tensor), term))

    def set_shadow(self, tensor: Tensor, ids: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage not in self._terms:  # it is new, or has rows already
            self._fills.setdefault(storage, 0)
        self._shadows[storage] = self._flat_shadow(tensor)
        self.shadow(tensor).copy_(ids)
        return tensor

    def ids(self, value: Value) -> Array:
        """Those of the value's first row."""
        if value not in self._numbers:
            self._numbers[value] = len(self._values)
            self._values.append(value)
        space = 0 if value.space is None else value.space + 1
        return (space << _SPACE) + (self._numbers[value] << _VALUE) + np.arange(value.width)

    def constant(self, number: float) -> Value:
        if number == 0:
            return ZERO.value
        return self._made.setdefault(float(number), Value(None, 1, float(number)))

    def set_row(self, tensor: Tensor, row: Array | Sequence[Value]) -> Tensor:
        """Say what the first row holds, as ids or as whole values. The others follow from it."""
        row = row if isinstance(row, Array) else np.concatenate([self.ids(each) for each in row])
        ids = _all_rows(row, tensor.size(0))
        return self.set_shadow(tensor, torch.from_numpy(ids).view(tensor.shape))

    def row(self, operand: Any, shape: Sequence[int]) -> Array:
        """The ids in the first row of a tensor or number, once broadcast to the shape."""
        if not isinstance(operand, Tensor):
            return self.ids(self.constant(operand)).repeat(np.prod(shape[1:], dtype=int))
        ids = self.shadow(operand).expand(*shape).reshape(shape[0], -1).numpy()
        spaces = ids[0] >> _SPACE
        is_foreign = (spaces != 0) & (spaces != self.spaces.get(shape[0], -1) + 1)
        if is_foreign.any() or (ids != _all_rows(ids[0] & ~_ROW_BITS, shape[0])).any():
            raise Unsupported(MIXES_ROWS)
        return ids[0]

    def value(self, row: Array) -> Value | None:
        """The value of which this row only repeats one column, if there is one."""
        return self._value(row[0]) if len(row) and (row == row[0]).all() else None

    def runs(self, *rows: Array) -> Iterator[tuple[int, int, list[Operand]]]:
        """The runs of columns in which each row is one operand: start, width and operands."""
        steps = np.diff(rows)
        jumps = ((steps < 0) | (steps > 1)).any(axis=0)
        turns = np.diff(steps, prepend=steps[:, :1]).any(axis=0)
        cuts = [0]
        for place in (jumps | turns).nonzero()[0].tolist():
            if jumps[place] or cuts[-1] != place:
                cuts.append(place + 1)
        if len(cuts) > _MOST_RUNS:
            raise Unsupported("the cell interleaves its columns")
        for start, stop in pairwise([*cuts, len(rows[0])]):
            yield start, stop - start, [self._operand(row[start:stop]) for row in rows]

    def contiguous(self, row: Array, space: Space) -> Operand:
        """The row in one piece of a scratch, by copying if need be."""
        runs = list(self.runs(row))
        if len(runs) == 1 and (only := runs[0][2][0]).step and only.value.buffer is None:
            return only
        key = (space, row.tobytes())
        if key not in self._made:
            self._made[key] = whole = Value(space, len(row))
            for start, width, (source,) in runs:
                written(Operand(whole, start), "copy", space, width, source)
        return Operand(self._made[key])

    def _value(self, element: int) -> Value:
        return self._values[(element & ((1 << _SPACE) - 1)) >> _VALUE]

    def _operand(self, run: Array) -> Operand:
        value = self._value(run[0])
        if value.points_into is not None:
            raise Unsupported("the cell computes with row numbers")
        if value.is_integer:
            floats = Value(value.space, 1, Term(Tensor.float, (value.buffer,)))
            value = self._made.setdefault(value, floats)
        step = int(len(run) == 1 or run[1] != run[0])
        return Operand(value, int(run[0] & ((1 << _ROW) - 1)), step)


def _storage_size(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def _all_rows(row: Array, count: int) -> Array:
    return row + (np.arange(count)[:, None] << _ROW) * (row >> _SPACE != 0)
