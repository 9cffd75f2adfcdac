"""The loops that apply an operation to rows."""

from collections.abc import Callable
from typing import Any

from tann_pyg.nn.sweep.native.cpu.vectors import LANES, VECTOR, Int, Variable, Vector, written_by
from tann_pyg.nn.sweep.native.operations import ARITY, ELEMENTWISE, NAMES, REDUCTIONS


@written_by
def apply(operation: Int, rows: Int, width: Int, *operands: list[Int]) -> None:
    """Run the operation at that place in ``NAMES`` on some rows.

    The operands are the target and three sources. Each is an address, the bytes from row to row,
    and the bytes from column to column: a float's, or none if one number serves the whole row.
    """
    for case in operation.cases(len(NAMES)):
        name = NAMES[case]
        used = operands[: 1 + ARITY.get(name, 1)]
        with rows.times() as row:
            target, *sources = [(address + row * stride, step) for address, stride, step in used]
            if name in ELEMENTWISE:
                _map_row(ELEMENTWISE[name], width, target[0], sources)
            else:
                _reduce_row(*REDUCTIONS[name], width, target[0], sources[0][0])


def _map_row(
    function: Callable[..., Vector], width: Int, target: Int, sources: list[tuple[Int, Int]]
) -> None:
    builder, streams = width.builder, []
    for address, step in sources:
        repeated = Variable(address.broadcast()).address()
        streams.append((repeated.choose(step.equals(0), address), step * LANES))

    def run(place: Int, mask: Any = None) -> None:
        given = [(address + place * step).load(mask) for address, step in streams]
        (target + place * VECTOR).store(function(*given), mask)

    with (width // LANES).times() as place:
        run(place)
    with builder.if_then(width % LANES > 0):
        run(width // LANES, (width % LANES).mask())


def _reduce_row(name: str, neutral: float, width: Int, target: Int, source: Int) -> None:
    join, whole = ELEMENTWISE[name], width // LANES
    running = Variable((source + whole * VECTOR).load((width % LANES).mask(), neutral))
    with whole.times() as place:
        running.set(join(running.get(), (source + place * VECTOR).load()))
    total = running.get()
    for bit in range(LANES.bit_length() - 1):
        total = join(total, total.shuffle(total, [lane ^ (1 << bit) for lane in range(LANES)]))
    target.store(total, width.like(1).mask())
