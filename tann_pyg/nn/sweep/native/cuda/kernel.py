# mypy: ignore-errors
# Triton would read annotations as its own types.
"""The GPU's kernel. A launch runs one task, and each of its blocks takes a few of the nodes.

A block runs the instructions one after the other, on tiles of rows and columns. Blocks share only
sums, which they add to atomically.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice  # noqa: F401 (the formulas call it)

from tann_pyg.nn.sweep.native import records
from tann_pyg.nn.sweep.native.cpu import products
from tann_pyg.nn.sweep.native.cuda.formulas import elementwise

ROWS, COLUMNS, DEPTH = map(tl.constexpr, (16, 128, 64))
PANEL = tl.constexpr(products.PANEL)
COPY, ADD, MINIMUM, SUM, AMIN, PRODUCT = (
    tl.constexpr(records.OPERATIONS.index(name))
    for name in ("copy", "add", "minimum", "sum", "amin", "product")
)
# An instruction is five rows of this many integers. Its own row has its operation, space, width,
# depth, number of sources, and whether it joins its result to the target. An operand's has its
# address, stride and step in floats, the address of its index or 0, and for a scratch its space
# and 1.
FIELDS = tl.constexpr(6)

apply = triton.jit(elementwise(globals()))


@triton.jit
def pack(panels):
    """A panel is its source's address, stride and step, its depth and width, and its address."""
    panel = panels + tl.program_id(0) * FIELDS
    source, stride, step = _floats(tl.load(panel)), tl.load(panel + 1), tl.load(panel + 2)
    depth, width, target = tl.load(panel + 3), tl.load(panel + 4), _floats(tl.load(panel + 5))
    columns = tl.arange(0, PANEL)[None, :]
    for start in range(tl.program_id(1) * DEPTH, depth.to(tl.int32), tl.num_programs(1) * DEPTH):
        rows = start + tl.arange(0, DEPTH)[:, None]
        mask = (rows < depth) & (columns < width)
        tile = tl.load(source + rows * stride + columns * step, mask, 0.0)
        tl.store(target + rows * PANEL + columns, tile, rows < depth)


@triton.jit(do_not_specialize=["pitch", "begin", "end", "first", "last", "origin", "share"])
def run(code, starts, pitch, begin, end, first, last, origin, share, precision: tl.constexpr):
    """The instructions from ``begin`` up to ``end``, on a ``share`` of the nodes for each block."""
    low = first + tl.program_id(0) * share
    high = tl.minimum(low + share, last)
    for place in range(begin, end):
        record = code + place * 5 * FIELDS
        operation, owners = tl.load(record).to(tl.int32), starts + tl.load(record + 1) * pitch
        width, depth = tl.load(record + 2).to(tl.int32), tl.load(record + 3).to(tl.int32)
        top, bottom = tl.load(owners + low).to(tl.int32), tl.load(owners + high).to(tl.int32)
        target = _operand(record + FIELDS, starts + origin, pitch)
        a = _operand(record + 2 * FIELDS, starts + origin, pitch)
        b = _operand(record + 3 * FIELDS, starts + origin, pitch)
        c = _operand(record + 4 * FIELDS, starts + origin, pitch)
        if tl.load(record + 5) != 0:
            _join(operation, top, bottom, width, target, b)
        elif operation < SUM:
            _map(operation, tl.load(record + 4), top, bottom, width, target, a, b, c)
        elif operation < PRODUCT:
            _reduce(operation, top, bottom, width, target, a)
        elif operation == PRODUCT:
            _multiply(top, bottom, width, depth, target, a, b, c, precision)
        else:
            _add_outer_products(top, bottom, width, depth, target, a, b, precision)
        tl.debug_barrier()


@triton.jit
def _floats(address):
    return address.to(tl.pointer_type(tl.float32))


@triton.jit
def _operand(record, origins, pitch):
    """Where row 0 would start, the stride, the step and the index."""
    stride, skipped = tl.load(record + 1), tl.load(origins + tl.load(record + 4) * pitch)
    start = _floats(tl.load(record)) - skipped * stride * tl.load(record + 5)
    return start, stride, tl.load(record + 2).to(tl.int32), tl.load(record + 3)


@triton.jit
def _starts(operand, rows, present):
    """``[rows, 1]``, where each of these rows starts."""
    start, stride, _, index = operand
    picked = rows.to(tl.int64)
    if index != 0:
        picked = tl.load(index.to(tl.pointer_type(tl.int64)) + rows, present, 0)
    return start + picked * stride


@triton.jit
def _load(operand, rows, columns, bottom, width):
    places = _starts(operand, rows, rows < bottom) + columns * operand[2]
    return tl.load(places, (rows < bottom) & (columns < width), 0.0)


@triton.jit
def _map(operation, arity, top, bottom, width, target, a, b, c):
    for row in range(top, bottom, ROWS):
        rows = row + tl.arange(0, ROWS)[:, None]
        for column in range(0, width, COLUMNS):
            columns = column + tl.arange(0, COLUMNS)[None, :]
            tile = _load(a, rows, columns, bottom, width)
            if operation != COPY:
                second = _load(b, rows, columns, bottom, tl.where(arity > 1, width, 0))
                third = _load(c, rows, columns, bottom, tl.where(arity > 2, width, 0))
                tile = apply(operation, tile, second, third)
            places = _starts(target, rows, rows < bottom) + columns
            tl.store(places, tile, (rows < bottom) & (columns < width))


@triton.jit
def _join(operation, top, bottom, width, target, source):
    """Add, maximise or minimise into rows that several may pick."""
    for column in range(0, width, COLUMNS):
        columns = column + tl.arange(0, COLUMNS)[None, :]
        total = tl.zeros((ROWS, COLUMNS), tl.float32)
        for row in range(top, bottom, ROWS):
            rows = row + tl.arange(0, ROWS)[:, None]
            tile = _load(source, rows, columns, bottom, width)
            places = _starts(target, rows, rows < bottom) + columns
            mask = (rows < bottom) & (columns < width)
            # The bits are compared as integers, so a NaN wins if it has the right sign.
            bits = tl.where(operation == MINIMUM, -1, 0x7FFFFFFF).to(tl.float32, bitcast=True)
            if target[1] == 0:
                total += tile
            elif operation == ADD:
                tl.atomic_add(places, tile, mask, sem="relaxed")
            elif operation == MINIMUM:
                tl.atomic_min(places, tl.where(tile != tile, bits, tile), mask, sem="relaxed")
            else:
                tl.atomic_max(places, tl.where(tile != tile, bits, tile), mask, sem="relaxed")
        if target[1] == 0:
            summed = tl.sum(total, 0, keep_dims=True)
            tl.atomic_add(target[0] + columns, summed, columns < width, sem="relaxed")


@triton.jit
def _reduce(operation, top, bottom, width, target, source):
    sign = tl.where(operation == AMIN, -1.0, 1.0)
    for row in range(top, bottom, ROWS):
        rows = row + tl.arange(0, ROWS)[:, None]
        total = tl.zeros((ROWS, 1), tl.float32)
        highest = tl.full((ROWS, 1), float("-inf"), tl.float32)
        for column in range(0, width, COLUMNS):
            columns = column + tl.arange(0, COLUMNS)[None, :]
            tile = _load(source, rows, columns, bottom, width)
            if operation != SUM:
                signed = tl.where(columns < width, sign * tile, float("-inf"))
                highest = tl.maximum(highest, tl.max(signed, 1, keep_dims=True))
                tile = tl.where(tile != tile, tile, 0.0)  # the maximum has passed over these
            total += tl.sum(tile, 1, keep_dims=True)
        result = tl.where(operation == SUM, total, total + sign * highest)
        tl.store(target[0] + rows * target[1], result, rows < bottom)


@triton.jit
def _multiply(top, bottom, width, depth, target, left, right, plus, precision: tl.constexpr):
    # Panels are aligned and padded. Saying so lets them be read several floats at a time.
    panels, panel_size = tl.multiple_of(right[0], 16), right[2] // PANEL * PANEL
    padded = tl.cdiv(width, PANEL) * PANEL
    for row in range(top, bottom, ROWS):
        rows = row + tl.arange(0, ROWS)[:, None]
        for column in range(0, width, COLUMNS):
            columns = column + tl.arange(0, COLUMNS)[None, :]
            weights = panels + columns // PANEL * panel_size + columns % PANEL
            total = tl.zeros((ROWS, COLUMNS), tl.float32)
            for start in range(0, depth, DEPTH):
                inner = start + tl.arange(0, DEPTH)
                mask = (rows < bottom) & (inner[None, :] < depth)
                a = tl.load(left[0] + rows * left[1] + inner[None, :], mask, 0.0)
                mask = (inner[:, None] < depth) & (columns < padded)
                b = tl.load(weights + inner[:, None] * PANEL, mask, 0.0)
                total = tl.dot(a, b, total, input_precision=precision)
            mask = (rows < bottom) & (columns < width)
            total += tl.load(plus[0] + rows * plus[1] + columns, mask, 0.0)
            tl.store(target[0] + rows * target[1] + columns, total, mask)


@triton.jit
def _add_outer_products(top, bottom, width, depth, target, left, right, precision: tl.constexpr):
    for start in range(0, depth, DEPTH):
        outer = start + tl.arange(0, DEPTH)
        for column in range(0, width, COLUMNS):
            columns = column + tl.arange(0, COLUMNS)[None, :]
            total = tl.zeros((DEPTH, COLUMNS), tl.float32)
            for row in range(top, bottom, ROWS):
                rows = row + tl.arange(0, ROWS)[:, None]
                mask = (rows < bottom) & (outer[None, :] < depth)
                a = tl.load(left[0] + rows * left[1] + outer[None, :], mask, 0.0)
                b = tl.load(
                    right[0] + rows * right[1] + columns, (rows < bottom) & (columns < width), 0.0
                )
                total = tl.dot(tl.trans(a), b, total, input_precision=precision)
            mask = (outer[:, None] < depth) & (columns < width)
            tl.atomic_add(target[0] + outer[:, None] * width + columns, total, mask, sem="relaxed")
