"""The kernel's matrix product.

BLAS would pack the weights anew for every level, and bring threads of its own. Here they are
packed once for a sweep, into panels of as many columns as the registers hold.
"""

from typing import Any

import numba
from numba.extending import register_jitable

from tann_pyg.nn.ops.weighted_sums import CACHE_LINE
from tann_pyg.nn.sweep.native.cpu.vectors import (
    FLOAT,
    LANES,
    REGISTERS,
    VECTOR,
    Int,
    Variable,
    Vector,
    written_by,
)

# A block of the result takes three quarters of the registers.
_ROWS, _VECTORS = 6, REGISTERS // 8
PANEL = _VECTORS * LANES
_DEPTH = max(6144 // PANEL, 128)  # rows of a panel that stay in the fastest cache
_BAND = 32 * _ROWS  # and rows of the left factor that stay in the next

Matrix = tuple[int, int, int]
"""An address, the bytes from row to row, and those from column to column or panel to panel."""


def panel_size(depth: int) -> int:
    """The floats in a panel with that many rows."""
    return -(-depth // LANES) * LANES * PANEL


@register_jitable(_nrt=False)
def pack(target: int, source: Matrix, depth: int, width: int) -> None:
    """Copy ``[depth, width]``, whose rows or columns are contiguous, into one panel."""
    address, stride, step = source
    for column in range(0, width, LANES):
        for row in range(0, depth, LANES):
            corner = address + row * stride + column * step
            into = target + (row * PANEL + column) * FLOAT
            if step == FLOAT:
                _copy_square(into, corner, stride, depth - row, width - column)
            else:
                _turn_square(into, corner, step, width - column, depth - row)


@numba.njit(inline="always")
def multiply(
    rows: int, width: int, depth: int, target: Matrix, left: Matrix, right: Matrix, plus: Matrix
) -> None:
    """``target = left @ right + plus``. Rows of ``right`` are read up to a whole vector."""
    bands = -(-rows // _BAND)
    for turn in range(bands * -(-depth // _DEPTH)):
        top, start = turn % bands * _BAND, turn // bands * _DEPTH
        addend = target if start else plus
        for column in range(0, width, PANEL):
            panel = right[0] + start * right[1] + column // PANEL * right[2]
            for row in range(top, min(top + _BAND, rows), _ROWS):
                _block(
                    min(rows - row, _ROWS),
                    min(width - column, PANEL),
                    min(depth - start, _DEPTH),
                    (target[0] + row * target[1] + column * FLOAT, target[1]),
                    (left[0] + row * left[1] + start * left[2], left[1], left[2]),
                    (panel, right[1]),
                    (addend[0] + row * addend[1] + column * FLOAT, addend[1]),
                )


@written_by
def _block(rows: Int, width: Int, depth: Int, *matrices: list[Int]) -> None:
    shape = (rows - 1) * _VECTORS + (width - 1) // LANES
    for case in shape.cases(_ROWS * _VECTORS):
        _write_block(case // _VECTORS + 1, case % _VECTORS + 1, width, depth, *matrices)


def _write_block(rows: int, vectors: int, width: Int, depth: Int, *matrices: list[Int]) -> None:
    target, left, right, plus = matrices
    zero = Vector.full(width.builder, 0)
    sums = [[Variable(zero) for _ in range(vectors)] for _ in range(rows)]
    for row in range(rows):  # the block's place arrives from memory while it is computed
        for offset in range(0, vectors * VECTOR, CACHE_LINE):
            (target[0] + target[1] * row + offset).prefetch()
    with depth.times() as k:
        factors = [(right[0] + k * right[1] + place * VECTOR).load() for place in range(vectors)]
        for row, totals in enumerate(sums):
            number = (left[0] + left[1] * row + k * left[2]).broadcast()
            for total, factor in zip(totals, factors, strict=True):
                total.set(number.times_plus(factor, total.get()))

    def finish(last: Any) -> None:
        for row, totals in enumerate(sums):
            for place, total in enumerate(totals):
                mask = last if place == vectors - 1 else None
                addend = (plus[0] + plus[1] * row + place * VECTOR).load(mask)
                (target[0] + target[1] * row + place * VECTOR).store(total.get() + addend, mask)

    # Some processors are slow to store under a mask, even a full one.
    with width.builder.if_else(width % LANES > 0) as (ragged, whole):
        with ragged:
            finish((width % LANES).mask())
        with whole:
            finish(None)


def _square(source: Int, stride: Int, count: Int, length: Int) -> list[Vector]:
    """``LANES`` vectors, with zeros past the first ``count`` and past the ``length`` of each."""
    lengths = [length.choose(count > line, 0) for line in range(LANES)]
    return [(source + stride * line).load(each.mask()) for line, each in enumerate(lengths)]


@written_by
def _copy_square(target: Int, *source: Int) -> None:
    for row, vector in enumerate(_square(*source)):
        (target + row * PANEL * FLOAT).store(vector)


@written_by
def _turn_square(target: Int, *source: Int) -> None:
    lines, half = _square(*source), LANES // 2
    zipped = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    for _ in range(half.bit_length()):  # interleaving the halves this often transposes
        lines = [
            first.shuffle(second, [lane + offset for lane in zipped])
            for first, second in zip(lines[:half], lines[half:], strict=True)
            for offset in (0, half)
        ]
    for row, vector in enumerate(lines):
        (target + row * PANEL * FLOAT).store(vector)
