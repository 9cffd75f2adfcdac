"""How a sweep's levels are cut into tiles that fit the cache, and shared among threads.

A wide level is cut into tiles. Narrow levels are joined into one, so that the work on the inputs
and on the weights' gradients has many rows at a time. The cut depends only on the graph and the
number of threads, so results repeat.
"""

import numpy as np
from numba.extending import register_jitable

from tann_pyg.nn.sweep.native.records import PHASES, SCRATCHES, TASK
from tann_pyg.utils.arrays import Array


@register_jitable
def make_tasks(
    steps: Array, starts: Array, threads: int, least: int, most: int
) -> tuple[Array, Array]:
    """A ``Job``'s tasks and room. A step is a kind, a first node and the end of the last.

    A thread is given a load of ``least`` or nothing, and about ``most`` at a time.
    """
    kinds, firsts, lasts = steps[:, 0], steps[:, 1], steps[:, 2]
    bound = 0
    for step in range(len(steps)):
        bound += PHASES + 2 * _load(starts, firsts[step], lasts[step]) // least
    tasks, room = np.empty(bound, TASK), np.zeros((threads, SCRATCHES), np.int64)
    count = stage = step = 0
    was_shared = False
    while step < len(steps):
        first, end, load = firsts[step], step + 1, _load(starts, firsts[step], lasts[step])
        busy = min(max(load // least, 1), threads)
        parts = busy * -(-load // (most * busy))
        stage += was_shared or busy > 1
        was_shared = busy > 1
        while parts == 1 and end < len(steps) and kinds[end] == kinds[step]:
            is_narrow = threads == 1 or _load(starts, firsts[end], lasts[end]) < 2 * least
            if not is_narrow or _load(starts, first, lasts[end]) > most:
                break
            end += 1
        start, last = first, lasts[end - 1]
        for part in range(parts):
            stop, thread = start if part + 1 < parts else last, part * busy // parts
            while stop < last and _load(starts, first, stop) * parts < load * (part + 1):
                stop += 1
            for space in range(SCRATCHES):
                rows = starts[space, stop] - starts[space, start]
                room[thread, space] = max(room[thread, space], rows)
            # A tile of several levels takes a task before them, one for each, and one after.
            turns = end - step + 2 if end > step + 1 else int(stop > start)
            for turn in range(turns):
                task, count = tasks[count], count + 1
                task.kind, task.origin, task.thread, task.stage = kinds[step], start, thread, stage
                task.first, task.last = start, stop
                if 0 < turn < turns - 1:
                    task.first, task.last = firsts[step + turn - 1], lasts[step + turn - 1]
                task.first_phase = int(turn > 0) + int(0 < turn == turns - 1)
                task.last_phase = PHASES if turns == 1 else task.first_phase + 1
            start = stop
        step = end
    return tasks[:count], room


@register_jitable
def _load(starts: Array, first: int, last: int) -> int:
    """The rows that these nodes have in all scratches. A node counts as two edges."""
    load = last - first
    for space in range(SCRATCHES):
        load += starts[space, last] - starts[space, first]
    return load


@register_jitable
def separate_uses(
    tasks: Array, inputs: Array, size: int, threads: int, skip: int
) -> tuple[Array, Array]:
    """Give each thread its own copy of each row of a table that its nodes add gradients to.

    Returns each node's copy, and each copy's row of the table. Tasks of the kind ``skip`` make
    the table.
    """
    copy_of = np.zeros((threads, size), np.int64)  # counted from 1
    copies, rows = (
        np.empty(size and len(inputs), np.int64),
        np.empty(size and len(inputs), np.int64),
    )
    count = 0
    for task in tasks:
        if size and task.kind != skip and task.first_phase == 0:  # which comes last on the way back
            for node in range(task.first, task.last):
                row = inputs[node]
                if not copy_of[task.thread, row]:
                    copy_of[task.thread, row], rows[count] = count + 1, row
                    count += 1
                copies[node] = copy_of[task.thread, row] - 1
    return copies, rows[:count]
