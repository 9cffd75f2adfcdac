"""Where one graph's rows lie: each space's runs, the indices, and the tasks."""

from typing import Any, NamedTuple

import numba
import numpy as np

from tann_pyg.data.schedule import by_owner
from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.native.tiles import make_tasks, separate_uses
from tann_pyg.nn.sweep.native.values import Index, Space
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.compiled import INT, compiled

NODES, EDGES, SENT, SIBLINGS, READS, OUTPUTS, USES = map(int, Space)
_INDICES = len(Index)
_NONE = np.arange(0)


class Layout(NamedTuple):
    """Of one call. The first three are as in the kernel's ``Job``."""

    tasks: Array
    starts: Array
    room: Array
    spans: Array
    """``[kinds, spaces, 2]``, the first row that each kind of step has, and the end of the last."""
    state_rows: int
    table_copies: int
    addresses: Array
    """Of each ``Index``."""
    indices: tuple[Array, ...]
    """The arrays at those addresses."""


def lay_out(call: Call, kinds: int, learns: bool, cut: tuple[int, int, int]) -> Layout:
    """For a program with that many kinds of step. ``cut`` ends the arguments of ``make_tasks``."""
    plan = call.plan
    siblings: tuple[Array, ...] = (_NONE,) * 4
    if call.edges.siblings is not None:
        pairs, order, ptr = (plan.outgoing or plan.incoming).siblings(call.edges.siblings)
        siblings = order, ptr, *pairs
    rows = plan.bounds, plan.kinds, call.x_rows, call.out_rows, plan.reads
    edges = *plan.incoming, *(plan.outgoing or (_NONE,) * 3), *siblings
    return Layout(*_lay_out((*rows, *edges), call.x.size(0) * call.is_table, kinds, learns, *cut))


@compiled(numba.types.UniTuple(INT[::1], 15), INT, INT, INT, INT, INT, INT)
def _lay_out(
    given: Any, table_rows: int, num_kinds: int, learns: bool, threads: int, least: int, most: int
) -> tuple[Any, ...]:
    bounds, kinds, x_row, out_rows, edge_state, edge_column, first_edge, edge_owner = given[:8]
    sent_column, first_sent, sent_owner, sibling_column, first_sibling, source, target = given[8:]
    size, is_sent = len(x_row), len(first_sent) > 0
    output_row, first_output, output_owner = by_owner(out_rows, size)

    # The gradient that an edge passes back replaces the state that it alone has read.
    state_rows = len(edge_state) if is_sent else size
    read_gradient, first_read, read_owner = by_owner(
        edge_state[: learns * len(edge_state)], state_rows
    )
    edge_gradient = np.empty(len(read_owner), np.int64)
    for place, row in enumerate(read_owner):
        if first_read[row + 1] - first_read[row] > 1:
            row, state_rows = state_rows, state_rows + 1
        edge_gradient[read_gradient[place]] = row
        read_gradient[place] = row

    starts = np.zeros((USES + 1, size + 1), np.int64)
    for node in range(size + 1):
        starts[NODES, node], starts[EDGES, node] = node, first_edge[node]
        starts[SENT, node] = first_sent[node] if is_sent else 0
        starts[SIBLINGS, node] = first_sibling[node] if len(first_sibling) else 0
        starts[READS, node] = first_read[starts[SENT if is_sent else NODES, node]]
        starts[OUTPUTS, node] = first_output[node]

    # The table is made by one more kind of step, before the levels.
    steps = np.empty((len(kinds) + 1, 3), np.int64)
    steps[0, 0], steps[0, 1], steps[0, 2] = num_kinds - 1, 0, table_rows
    for level, kind in enumerate(kinds):
        steps[level + 1, 0] = kind
        steps[level + 1, 1], steps[level + 1, 2] = bounds[level], bounds[level + 1]
    steps = steps[int(table_rows == 0) :]
    tasks, room = make_tasks(steps, starts, threads, least, most)
    table_copy, copied = separate_uses(tasks, x_row, learns * table_rows, threads, num_kinds - 1)
    use_copy, first_use, use_owner = by_owner(copied, table_rows)
    for row, first in enumerate(first_use):
        starts[USES, row] = first

    spans = np.zeros((num_kinds, SIBLINGS + 1, 2), np.int64)
    for step in range(len(steps)):
        kind = steps[step, 0]
        is_first = spans[kind, NODES, 1] == 0
        for space in range(SIBLINGS + 1):
            if is_first:
                spans[kind, space, 0] = starts[space, steps[step, 1]]
            spans[kind, space, 1] = starts[space, steps[step, 2]]
    # In the order of ``Index``.
    of_edges = x_row, first_edge, edge_column, edge_owner, edge_state, sent_column, sent_owner
    of_siblings, of_gradients = (sibling_column, source, target), (table_copy, edge_gradient)
    of_users = read_gradient, read_owner, output_row, output_owner, use_copy, use_owner
    ordered = of_edges + of_siblings + of_gradients + of_users
    addresses = np.empty(_INDICES, np.int64)
    for place, index in enumerate(ordered):
        addresses[place] = index.ctypes.data
    return tasks, starts, room, spans, state_rows, len(copied), addresses, ordered
