"""The processor's kernel. It runs any cell's instructions, tile by tile, and checks no bounds."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from tann_pyg.nn.ops.threads import BARRIER, NUMBER, OPENMP, SIZE, START
from tann_pyg.nn.sweep.native.cpu.pointers import address_of, call, floats_at, value_at
from tann_pyg.nn.sweep.native.cpu.products import PANEL, Matrix, multiply, pack
from tann_pyg.nn.sweep.native.cpu.rows import apply
from tann_pyg.nn.sweep.native.cpu.vectors import FLOAT
from tann_pyg.nn.sweep.native.records import (
    INSTRUCTION,
    OPERAND,
    PACKED,
    PACKING,
    PHASES,
    PRODUCT,
    SCRATCHES,
    TASK,
    TOTALS,
)
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.compiled import compile_now


class Job(NamedTuple):
    """One pass, forwards or backwards."""

    instructions: Array
    operands: Array
    sections: Array
    """``[kinds, PHASES + 1]``, where each phase's instructions start."""
    packings: Array
    tasks: Array
    starts: Array
    """``[spaces, N + 1]``, each node's first row in each space."""
    room: Array
    """``[threads, SCRATCHES]``, the rows that each thread's scratches have."""
    addresses: Array
    """``[threads, buffers]``. Each thread has its own scratches and totals."""
    totals: int
    """Their width. In the end the first thread's are the sum of all."""
    backwards: int


def _array(dtype: Any, dimensions: int) -> Any:
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")


_RECORDS = _array(INSTRUCTION, 1), _array(OPERAND, 2), _array(np.int64, 2), _array(PACKING, 1)
_FIELDS = (*_RECORDS, _array(TASK, 1), *[_array(np.int64, 2)] * 3, numba.int64, numba.int64)
_OPENMP = numba.types.UniTuple(numba.int64, len(OPENMP))
_SHARED = numba.types.Tuple([numba.types.NamedTuple(_FIELDS, Job), _OPENMP])


def run(*fields: Any) -> None:
    """Do the ``Job`` that has these fields."""
    start, worker = _compile()
    start(worker.address, OPENMP, *fields)


@cache
def _compile() -> tuple[Callable[..., None], Any]:
    def worker(shared: int) -> int:
        job, openmp = value_at(shared, _SHARED)
        _work(job, openmp)
        return 0

    def start(worker: int, openmp: Any, *fields: Any) -> None:
        job = Job(*fields)
        shared = address_of((job, openmp))
        if len(job.room) > 1:
            call(openmp[START], (worker, shared, len(job.room), 0))
        else:
            call(worker, (shared,))

    fields = numba.types.Tuple(_FIELDS)
    return (
        compile_now(start, (numba.int64, _OPENMP, fields)),
        compile_now(worker, numba.int64(numba.int64), numba.cfunc, _nrt=False),
    )


# Inlined, since LLVM would optimise all their code again for each function that calls them.
@numba.njit(inline="always")
def _work(job: Job, openmp: Any) -> None:
    """One thread's part. OpenMP may start fewer than were asked for, so each may stand for more."""
    me, team, threads = 0, 1, len(job.room)
    if threads > 1:
        me, team = call(openmp[NUMBER], ()), call(openmp[SIZE], ())
    for thread in range(me, threads, team):
        _prepare(job, thread)
    stage = -1
    for number in range(len(job.tasks)):
        task = job.tasks[len(job.tasks) - 1 - number if job.backwards else number]
        if task.stage != stage and team > 1:
            call(openmp[BARRIER], ())
        stage = task.stage
        if task.thread % team == me:
            first, last = task.first_phase, task.last_phase
            if job.backwards:
                first, last = PHASES - last, PHASES - first
            for place in range(job.sections[task.kind, first], job.sections[task.kind, last]):
                _execute(job, task, place)
    if team > 1:
        call(openmp[BARRIER], ())
    first, last = job.totals * me // team, job.totals * (me + 1) // team
    for thread in range(1, threads):
        total, other = floats_at(job.addresses[0, TOTALS]), floats_at(job.addresses[thread, TOTALS])
        for place in range(first, last):
            total[place] += other[place]


@register_jitable(_nrt=False)
def _prepare(job: Job, thread: int) -> None:
    """Clear the thread's totals, and pack its own weights or its share of everybody's."""
    addresses, totals = job.addresses[thread], floats_at(job.addresses[thread, TOTALS])
    for place in range(job.totals):
        totals[place] = 0
    are_shared = job.addresses[0, PACKED] == job.addresses[-1, PACKED]
    for number, each in enumerate(job.packings):
        if not are_shared or number % len(job.room) == thread:
            source = (addresses[each.buffer] + each.offset, each.stride, each.step)
            pack(addresses[PACKED] + each.place, source, each.depth, each.width)


@numba.njit(inline="always")
def _execute(job: Job, task: Any, place: int) -> None:
    instruction, operands = job.instructions[place], job.operands
    operation, width = instruction.operation, instruction.width
    first = job.starts[instruction.space, task.first]
    rows = job.starts[instruction.space, task.last] - first
    places = operands[place, 0], operands[place, 1], operands[place, 2], operands[place, 3]
    has_index = places[0].index | places[1].index | places[2].index | places[3].index
    bases = (
        _locate(job, task, places[0]),
        _locate(job, task, places[1]),
        _locate(job, task, places[2]),
        _locate(job, task, places[3]),
    )
    at_once = 1 if has_index else max(rows, 1)
    for row in range(first, first + rows, at_once):
        target = _at_row(job, places[0], bases[0], row)
        a = _at_row(job, places[1], bases[1], row)
        b = _at_row(job, places[2], bases[2], row)
        c = _at_row(job, places[3], bases[3], row)
        if operation < PRODUCT:
            apply(operation, at_once, width, target, a, b, c)
            continue
        depth = instruction.depth
        if operation == PRODUCT:
            b = (b[0], PANEL * FLOAT, b[2])
        else:  # outer products, added to a total
            rows, depth, a, b = depth, rows, (a[0], a[2], a[1]), (b[0], b[1], PANEL * FLOAT)
            target = c = (target[0], width * FLOAT, FLOAT)
        multiply(rows, width, depth, target, a, b, c)


@register_jitable(_nrt=False, forceinline=True)
def _locate(job: Job, task: Any, operand: Any) -> int:
    """The address that row 0 would have."""
    buffer = operand.buffer
    address = job.addresses[task.thread, buffer] + operand.offset
    if buffer < SCRATCHES:
        address += operand.slot * job.room[task.thread, buffer]
        address -= job.starts[buffer, task.origin] * operand.stride
    return address


@register_jitable(_nrt=False, forceinline=True)
def _at_row(job: Job, operand: Any, base: int, row: int) -> Matrix:
    if operand.index:
        row = value_at(job.addresses[0, operand.index] + 8 * row, numba.int64)
    return base + row * operand.stride, operand.stride, operand.step
