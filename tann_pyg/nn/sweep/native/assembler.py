"""Writes instructions as the kernel's records, and gives their values room in the scratches."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tann_pyg.nn.sweep.native.cpu.products import PANEL, panel_size
from tann_pyg.nn.sweep.native.cpu.vectors import FLOAT, LANES
from tann_pyg.nn.sweep.native.operations import ELEMENTWISE
from tann_pyg.nn.sweep.native.records import (
    CONSTANTS,
    INDICES,
    INSTRUCTION,
    OPERAND,
    OPERATIONS,
    PACKED,
    PACKING,
    SCRATCHES,
    TOTALS,
)
from tann_pyg.nn.sweep.native.values import ZERO, Index, Instruction, Operand, Term, Value
from tann_pyg.utils.arrays import Array

TOTAL = Term(is_late=True)
"""All sums over rows, end to end."""


class Code(NamedTuple):
    """The parts of a ``Job`` that are the same for every graph."""

    records: tuple[Array, Array, Array, Array]
    buffers: list[Hashable]
    """Those that follow the indices."""
    terms: list[Term]
    """Those among them that have to be computed."""
    constants: Array
    scratch_widths: list[int]
    packed_size: int


class Assembler:
    """One pass. ``totals`` says where in ``TOTAL`` each sum over rows stands."""

    def __init__(self, totals: dict[Hashable, int]) -> None:
        self._totals = totals
        self._instructions: list[tuple[int, ...]] = []
        self._operands: list[list[tuple[int, ...]]] = []
        self._sections: list[list[int]] = []
        self._packings: list[tuple[int, ...]] = []
        self._packed: dict[Hashable, int] = {}
        self._buffers: dict[Hashable, int] = {}
        self._constants: dict[float, int] = {}
        self._slots: dict[Value, int] = {}
        self._widths = [0] * SCRATCHES
        self._packed_size = 0

    def add(self, phases: list[list[Value]]) -> None:
        """The next kind of step."""
        self._allot([value for values in phases for value in values if value.instructions])
        self._sections.append([len(self._instructions)])
        for values in phases:
            for value in values:
                for instruction in value.instructions:
                    self._write(instruction)
            self._sections[-1].append(len(self._instructions))

    def finish(self) -> Code:
        records = (
            np.array(self._instructions, INSTRUCTION),
            np.array(self._operands, OPERAND).reshape(-1, 4),
            np.array(self._sections, np.int64),
            np.array(self._packings, PACKING),
        )
        # A product that adds to nothing reads a row of zeros, which stands before the numbers.
        zeros = [0.0] * records[0]["width"].max(initial=1)
        operands = records[1]
        is_number = (operands["buffer"] == CONSTANTS) & (operands["slot"] != 0)
        operands["offset"][is_number] += len(zeros) * FLOAT
        with np.errstate(over="ignore"):
            constants = np.array([*zeros, *self._constants], np.float32)
        terms = [each for each in self._buffers if isinstance(each, Term) and each.function]
        return Code(records, list(self._buffers), terms, constants, self._widths, self._packed_size)

    def _allot(self, values: list[Value]) -> None:
        """A slot serves the next value of its size once its own has been read for the last time."""
        last_reader = {source: value for value in values for source in value.sources()}
        free, widths = defaultdict[Hashable, list[int]](list), [0] * SCRATCHES
        for value in values:
            sources = dict.fromkeys(value.sources())
            spent = [each for each in sources if each.buffer is None and last_reader[each] is value]
            early = [each for each in spent if _may_overwrite(value, each)]
            for each in dict.fromkeys((*early, value, *spent)):
                slots = free[each.space, _stride(each)]
                if each is not value:
                    slots.append(self._slots[each])
                elif value.buffer is None and value.space is not None:
                    self._slots[value] = slots.pop() if slots else widths[value.space]
                    end = self._slots[value] + _stride(value)
                    widths[value.space] = max(widths[value.space], end)
        self._widths = list(map(max, self._widths, widths))

    def _write(self, instruction: Instruction) -> None:
        operation, space, width, target, sources, depth = instruction
        operands = [self._operand(each) for each in (target, *sources, ZERO, ZERO)[:4]]
        if operation == "product":
            operands[2] = self._pack(sources[1], depth, width)
        self._instructions.append((OPERATIONS.index(operation), space, width, depth))
        self._operands.append(operands)

    def _operand(self, operand: Operand) -> tuple[int, ...]:
        value, column, step, index, stride = operand
        slot, place = 0, value.buffer
        if stride is None:
            stride = 0 if value.space is None else _stride(value)
        if place is None:
            assert value.space is not None
            buffer, slot = int(value.space), self._slots[value]
        elif isinstance(place, float):
            buffer, slot = CONSTANTS, int(place != 0)
            column = slot and self._constants.setdefault(place, len(self._constants))
        elif place in self._totals:
            buffer, column = TOTALS, column + self._totals[place]
        else:
            buffer = self._buffer(place)
        sizes = (FLOAT * each for each in (slot, column, stride, step))
        return buffer, *sizes, 0 if index is None else self._buffer(index)

    def _pack(self, weights: Operand, depth: int, width: int) -> tuple[int, ...]:
        size, key = panel_size(depth), (weights, depth, width)
        if key not in self._packed:
            self._packed[key] = self._packed_size
            buffer, _, offset, stride, step, _ = self._operand(weights)
            for first in range(0, width, PANEL):
                source = (buffer, offset + first * step, stride, step)
                shape = (depth, min(width - first, PANEL))
                self._packings.append((*source, *shape, self._packed_size * FLOAT))
                self._packed_size += size
        return PACKED, 0, self._packed[key] * FLOAT, 0, size * FLOAT, 0

    def _buffer(self, name: Hashable) -> int:
        if isinstance(name, Index):
            return INDICES + name.value
        return self._buffers.setdefault(name, INDICES + len(Index) + len(self._buffers))


def _stride(value: Value) -> int:
    """In a scratch it is an odd number of vectors, so that a column spreads over the cache."""
    return value.width if value.buffer is not None else (-(-value.width // LANES) | 1) * LANES


def _may_overwrite(value: Value, source: Value) -> bool:
    """Whether each element of the source is read only for the element that would take its place."""
    first, *others = value.instructions
    reads = [each for each in first.sources if each.value is source]
    is_in_step = all(each == Operand(source) for each in reads)
    return first.operation in ELEMENTWISE and not others and is_in_step
