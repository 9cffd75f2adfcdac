"""Runs each kind of step once on a tiny graph, forwards and backwards, and records it.

Besides the cell's own work, a step reads and writes the buffers that ``buffers.py`` names.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tann_pyg.nn.links import Links
from tann_pyg.nn.ops import Runs
from tann_pyg.nn.sweep.native.lowering import Lowering
from tann_pyg.nn.sweep.native.recorder import NoPeeking, Recorder
from tann_pyg.nn.sweep.native.values import (
    ZERO,
    Index,
    Operand,
    Space,
    Stash,
    Term,
    Unsupported,
    Value,
    View,
    written,
)

NODES, EDGES, SENT, SIBLINGS, READS, OUTPUTS, USES = Space
POSITIONS = {EDGES: Term(), SENT: Term()}
_INDICES = {
    EDGES: (Index.EDGE_COLUMN, Index.EDGE_OWNER),
    SENT: (Index.SENT_COLUMN, Index.SENT_OWNER),
    READS: (Index.READ_GRADIENT, Index.READ_OWNER),
    OUTPUTS: (Index.OUTPUT_ROW, Index.OUTPUT_OWNER),
    USES: (Index.USE_COPY, Index.USE_OWNER),
}
_PRIMES = [n for n in range(5, 200) if all(n % factor for factor in range(2, n))]


class Input(NamedTuple):
    """What a trace depends on of a tensor: the shape of one row, and whether it learns."""

    shape: tuple[int, ...]
    learns: bool


class Signature(NamedTuple):
    """What a trace depends on of a call."""

    x: Input
    attr: Input | None
    sibling_attr: Input | None
    has_siblings: bool
    is_table: bool
    is_grad_enabled: bool


@dataclass
class Step:
    """One kind of step: the buffers that it writes on the way forwards and backwards."""

    receives: bool
    forward: list[Value] = field(default_factory=list)
    backward: list[Value] = field(default_factory=list)
    gradients: dict[int, View] = field(default_factory=dict)
    """By the weight's number."""
    draws: list[Stash] = field(default_factory=list)


class Tracer:
    """Traces a layer that holds the ``weights``.

    Attributes:
        steps: For each depth with weights of its own, that of nodes without and with messages;
            and last, where rows of ``x`` are shared, the one that projects them into a table.
    """

    def __init__(self, layer: Any, weights: Sequence[Tensor], signature: Signature) -> None:
        self.layer, self.weights, self.signature = layer, weights, signature
        sizes = {size for weight in weights for size in weight.shape}
        sizes |= {layer.out_channels, layer.cell.state_width, *signature.x.shape}
        # No width may pass for a number of rows.
        counts = [n for n in _PRIMES if all(size % n for size in sizes if size)]
        self.low = Lowering(dict(zip((NODES, EDGES, SENT, SIBLINGS), counts, strict=False)))
        self.recorder = Recorder(self.low)
        self.terms = [Term() for _ in weights]
        for weight, term in zip(weights, self.terms, strict=True):
            self.low.set_term(weight, term)
        self._begin(False)
        table = [self._trace_table()] if signature.is_table else []
        cells = map(layer.cell.at_depth, range(layer.cell.depths))
        self.steps = [self._trace(cell, each) for cell in cells for each in (False, True)] + table

    def _begin(self, receives: bool) -> None:
        self.step, self.low.draws = (step := Step(receives)), step.draws
        # Each input that learns, and where its gradient goes.
        self._inputs: list[tuple[Tensor, str, Operand]] = []

    def _trace_table(self) -> Step:
        x = self._input(NODES, "x", self.signature.x, None, "copy")
        with NoPeeking(), self.recorder:
            self._table = projected = self.layer.cell.project(x)
            parts = [projected] if isinstance(projected, Tensor) else projected
            flat = torch.cat([part.reshape(len(x), -1) for part in parts], dim=1)
        self.table_width = width = flat.size(1)
        self.step.forward.append(self._write(flat, Operand(Value(NODES, width, "table"))))
        grad = self._gradient(NODES, width, ("grad_table", USES, width))
        return self._differentiate([(flat, grad)])

    def _trace(self, cell: Any, receives: bool) -> Step:
        self._begin(receives)
        layer, signature = self.layer, self.signature
        width, is_sent = layer.cell.state_width, layer.downward and signature.has_siblings
        links = self._links(EDGES, signature.has_siblings and not is_sent) if receives else None
        leaving = self._links(SENT, True) if is_sent else None
        received = None
        if receives:
            learns = any(each and each.learns for each in signature[:3])
            learns = learns or any(weight.requires_grad for weight in self.weights)
            state = Input((width,), learns and signature.is_grad_enabled)
            received = self._input(
                EDGES, "states", state, Index.EDGE_STATE, "copy", Index.EDGE_GRADIENT
            )
        if signature.is_table:
            projected = self._read_table()
        else:
            x = self._input(NODES, "x", signature.x, Index.X_ROW, "copy")
        with NoPeeking(), self.recorder:
            projected = projected if signature.is_table else cell.project(x)
            state, sent = layer.step(cell, projected, received, links, leaving)

        shown, kept = layer.out_channels, state if sent is None else sent
        space = self.low.space_of(kept)
        self.step.forward.append(self._write(kept, Operand(Value(space, width, "states"))))
        out = Operand(Value(OUTPUTS, shown, "out"), picks=Index.OUTPUT_ROW)
        self.step.forward.append(self._write(state[:, :shown], out, index=Index.OUTPUT_OWNER))
        by_readers, by_outputs = ("grad_states", READS, width), ("grad_out", OUTPUTS, shown)
        if sent is None:
            return self._differentiate(
                [(state, self._gradient(NODES, width, by_readers, by_outputs))]
            )
        grads = self._gradient(NODES, width, by_outputs), self._gradient(SENT, width, by_readers)
        return self._differentiate(list(zip((state, sent), grads, strict=True)))

    def _links(self, space: Space, has_siblings: bool) -> Links:
        signature, counts, (columns, owners) = self.signature, self.low.rows, _INDICES[space]
        nodes, edges = torch.arange(counts[NODES]), torch.arange(counts[space])
        target = edges * len(nodes) // len(edges)
        starts = torch.searchsorted(target, nodes)
        if space == EDGES:  # whose runs are never empty
            self._row_numbers(starts, NODES, EDGES, Index.FIRST_EDGE)
            self._row_numbers(edges, EDGES, EDGES, None)
        runs = Runs(edges, self._row_numbers(target, space, NODES, owners), starts)
        position = Value(space, 1, POSITIONS[space], is_integer=True)
        links = Links(runs, self.low.set_row(torch.zeros_like(edges), [position]))
        if signature.attr is not None:
            links = links._replace(attr=self._input(space, "attr", signature.attr, columns, "add"))
        if has_siblings:
            pairs = torch.zeros(2, counts[SIBLINGS], dtype=torch.long)
            self._row_numbers(pairs[0], SIBLINGS, space, Index.SIBLING_SOURCE)
            self._row_numbers(pairs[1], SIBLINGS, space, Index.SIBLING_TARGET)
            attr = signature.sibling_attr
            given = attr and self._input(
                SIBLINGS, "sibling_attr", attr, Index.SIBLING_COLUMN, "add"
            )
            links = links._replace(sibling_index=pairs, sibling_attr=given)
        return links

    def _row_numbers(self, tensor: Tensor, space: Space, into: Space, name: Index | None) -> Tensor:
        return self.low.set_row(tensor, [Value(space, 1, name, points_into=into, is_integer=True)])

    def _input(
        self, space: Space, name: str, like: Input, index: Hashable, how: str, back: Hashable = None
    ) -> Tensor:
        """Rows that ``index`` picks of a buffer. Their gradient is copied or added to its twin."""
        width = math.prod(like.shape)
        source = Operand(Value(space, width, name), picks=index)
        target = Operand(Value(space, width, f"grad_{name}"), picks=back or index)
        return self._read(source, like, how, target)

    def _read(self, source: Operand, like: Input, how: str, gradient: Operand) -> Tensor:
        space, width = source.value.space, math.prod(like.shape)
        assert space is not None
        tensor = torch.ones(self.low.rows[space], *like.shape, dtype=torch.float32)
        if like.learns:
            self._inputs.append((tensor.requires_grad_(), how, gradient))
        value = written(Operand(Value(space, width)), "copy", space, width, source)
        self.low.set_row(tensor, [value])
        with self.recorder:
            return tensor.clone()  # which the cell may change in place

    def _read_table(self) -> Any:
        table, grad = (Value(NODES, self.table_width, name) for name in ("table", "grad_table"))
        is_one, parts, column = isinstance(self._table, Tensor), [], 0
        for part in [self._table] if is_one else self._table:
            if part.dtype != torch.float32:
                raise Unsupported(f"the cell's projection is {part.dtype}")
            like = Input(tuple(part.shape[1:]), part.requires_grad)
            source, target = (
                Operand(table, column, 1, Index.X_ROW),
                Operand(grad, column, 1, Index.TABLE_COPY),
            )
            parts.append(self._read(source, like, "add", target))
            column += part[0].numel()
        return parts[0] if is_one else tuple(parts)

    def _write(
        self, rows: Tensor, target: Operand, how: str = "copy", index: Hashable = None
    ) -> Value:
        space = target.value.space
        assert space is not None
        for start, width, (source,) in self.low.runs(self.low.row(rows, rows.shape)):
            part = target._replace(column=target.column + start)
            if how == "copy":
                written(part, how, space, width, source._replace(picks=index))
            elif source.value is not ZERO.value:
                written(part, how, space, width, part, source)
        return target.value

    def _gradient(self, space: Space, width: int, *pulls: tuple[str, Space, int]) -> Tensor:
        """Each row adds up what its users left in these buffers, so that threads never race."""
        total = written(Operand(Value(space, width)), "copy", space, width, ZERO)
        for name, users, used in pulls:
            owner = Operand(total, picks=_INDICES[users][1])
            left = Operand(Value(users, used, name), picks=_INDICES[users][0])
            written(owner, "add", users, used, owner, left)
        tensor = torch.ones(self.low.rows[space], width, dtype=torch.float32)
        return self.low.set_row(tensor, [total])

    def _differentiate(self, outputs: list[tuple[Tensor, Tensor]]) -> Step:
        step, low = self.step, self.low
        numbers = [number for number, weight in enumerate(self.weights) if weight.requires_grad]
        inputs = [self.weights[number] for number in numbers] + [each[0] for each in self._inputs]
        grads: Sequence[Tensor | None] = [None] * len(inputs)
        if outputs := [pair for pair in outputs if pair[0].requires_grad]:
            results, given = zip(*outputs, strict=True)
            with self.recorder:
                grads = torch.autograd.grad(results, inputs, given, allow_unused=True)
        for (tensor, how, target), grad in zip(self._inputs, grads[len(numbers) :], strict=True):
            if grad is None:
                grad = low.set_row(torch.zeros_like(tensor), low.row(0, tensor.shape))
            step.backward.append(self._write(grad, target, how))
        for number, grad in zip(numbers, grads, strict=False):
            if grad is not None:
                step.gradients[number] = low.view(grad)
        return step
