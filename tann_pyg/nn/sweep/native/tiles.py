"""How a sweep's levels are cut into tiles that fit the cache, and shared among threads.

A wide level is cut into tiles. Narrow levels are joined into one, so that the work on the inputs
and on the weights' gradients has many rows at a time. The cut depends only on the graph and the
number of threads, so results repeat.
"""

import numpy as np
from numba.extending import register_jitable

from tann_pyg.data.arrays import Array
from tann_pyg.nn.sweep.native.kernel import PHASES, SCRATCHES, TASK


@register_jitable
def make_tasks(
    steps: Array, starts: Array, threads: int, least: int, most: int
) -> tuple[Array, Array]:
    """A ``Job``'s tasks and room. A step is a kind, a first node and the end of the last.

    A thread is given a load of ``least`` or nothing, and about ``most`` at a time.
    """
    kinds, firsts, lasts = steps[:, 0], steps[:, 1], steps[:, 2]
    bound = 0
    for step in range(len(kinds)):
        bound += PHASES * (1 + _load(starts, firsts[step], lasts[step]) // least)
    tasks = np.empty(bound, TASK)
    # Each thread's most rows, in the tiles that it has to itself; and last, those of shared tiles.
    needs = np.zeros((threads + 1, SCRATCHES), np.int64)
    count = stage = step = 0
    was_shared_out = False
    while step < len(kinds):
        origin, end = firsts[step], step + 1
        while (
            end < len(kinds)
            and kinds[end] == kinds[step]
            and _load(starts, origin, lasts[end]) <= most * threads
        ):
            end += 1
        levels = end - step
        for turn in range(1 if levels == 1 else levels + 2):
            first, last, phase = origin, lasts[end - 1], 0 if turn == 0 else PHASES - 1
            if 0 < turn <= levels:
                first, last, phase = firsts[step + turn - 1], lasts[step + turn - 1], 1
            load = _load(starts, first, last)
            parts = min(max(load // least, 1), threads) * -(-load // (most * threads))
            stage += was_shared_out or parts > 1
            was_shared_out, start = parts > 1, first
            for part in range(parts):
                stop = start
                while stop < last and _load(starts, first, stop) * parts < load * (part + 1):
                    stop += 1
                task, thread = tasks[count], part % threads
                task.kind, task.first, task.last = kinds[step], start, stop
                task.thread, task.stage, task.first_phase = thread, stage, phase
                task.last_phase = PHASES if levels == 1 else phase + 1
                task.origin, task.share = (start, thread) if levels == 1 else (origin, 0)
                owner = thread if levels == 1 else threads
                for space in range(SCRATCHES):
                    rows = starts[space, stop] - starts[space, task.origin]
                    needs[owner, space] = max(needs[owner, space], rows)
                count += stop > start
                start = stop
        step = end
    room = np.zeros((threads + 1, SCRATCHES), np.int64)
    for space in range(SCRATCHES):
        for thread in range(threads):
            room[thread + 1, space] = room[thread, space] + needs[thread, space]
        room[threads, space] = max(room[threads, space], needs[threads, space])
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
