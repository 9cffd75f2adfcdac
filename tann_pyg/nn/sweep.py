"""The one sweep, which serves every cell and both directions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch_geometric.nn import MessagePassing

from tann_pyg.data.arrays import Array, to_array
from tann_pyg.data.checks import check_rows, checked_siblings
from tann_pyg.nn.blocks import Block, PlannedStep, make_blocks
from tann_pyg.nn.cells import Cell, Dimensions, Projection, make_cell
from tann_pyg.nn.idle import involve_idle
from tann_pyg.nn.links import Edges, Links
from tann_pyg.nn.schedule import Plan, Schedule
from tann_pyg.nn.tape import Tape, recomputed

_STAGES = ("propagate", "message", "aggregate", "update")
_HOOKS = [f"_{stage}_forward{when}_hooks" for stage in _STAGES[:3] for when in ("", "_pre")]


class _Step(NamedTuple):
    """What follows ``message`` takes this one argument, since PyG insists that a subclass's
    ``message`` annotates a shared argument exactly as the other methods do."""

    links: Links
    projected: Projection
    cell: Cell


class Sweep(MessagePassing):
    """The base of ``DFCConv`` and ``DFDConv``: messages pass once for each step of a ``Schedule``.

    Args:
        in_channels: The width of ``x``, or ``-1`` to take it from the first input.
        out_channels: The width of the result.
        cell: A ``Cell``, or the name of a built-in one.
        aggr: Any PyG aggregation, a list of them, or ``"position"``, a sum that sees the
            children's order. By default the cell chooses.
        edge_dim: The width of ``edge_attr``, or ``-1`` to take it from the first input.
        sibling_dim: The width of ``sibling_attr``, where that is E_c.
        flow: ``"target_to_source"`` reads parents from row 0 of ``edge_index``.
        aggr_kwargs: Arguments for an aggregation that is given by name.
        recompute: Keep only the states for the backward pass, which then computes each step again.
        **cell_kwargs: Arguments for a built-in cell: ``max_depth`` or ``widths`` for ``lan`` and
            ``laan``, ``arity`` for ``nary_treelstm``.
    """

    downward = False
    recompute = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        cell: str | Cell = "gau",
        *,
        aggr: Any = None,
        edge_dim: int | None = None,
        sibling_dim: int | None = None,
        flow: str = "source_to_target",
        aggr_kwargs: dict[str, Any] | None = None,
        recompute: bool = False,
        **cell_kwargs: Any,
    ) -> None:
        super().__init__(aggr=None, flow=flow, node_dim=0)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.recompute = recompute
        self.cell_name = cell if isinstance(cell, str) else type(cell).__name__
        self.cell = make_cell(cell, **cell_kwargs)
        self.cell.build(
            Dimensions(in_channels, out_channels, edge_dim, sibling_dim, self.downward),
            aggr,
            aggr_kwargs,
        )

    def reset_parameters(self) -> None:
        """Draw all weights anew."""
        self.cell.reset_parameters()

    # The steps depend on the graph, so a compiled model would recompile for every batch.
    @torch.compiler.disable
    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        sibling_index: Tensor | None = None,
        sibling_attr: Tensor | None = None,
        schedule: Schedule | None = None,
        *,
        position: Tensor | None = None,
        x_index: Tensor | None = None,
        out_index: Tensor | None = None,
    ) -> Tensor:
        """Sweep once, and return each node's state, ``[N, out_channels]``.

        Args:
            x: ``[N, in_channels]``, nodes in any order.
            edge_index: ``[2, E]``, children in row 0 and parents in row 1. A parent's children
                are ordered as its columns are.
            edge_attr: ``[E]`` weights, or ``[E, edge_dim]`` features.
            sibling_index: A_c, ``[2, S]``, as pairs of columns of ``edge_index``.
            sibling_attr: ``[S]`` weights of A_c, or E_c as ``[S, sibling_dim]``.
            schedule: Of this graph, to share among layers.
            position: ``[E]``, each child's place, in place of the columns' order.
            x_index: ``[N]``, each node's row of ``x``. Shared rows are projected once.
            out_index: The nodes to return, in place of all.
        """
        self._check_x(x)
        num_nodes = x.size(0) if x_index is None else x_index.size(0)
        if schedule is None:
            schedule = Schedule(edge_index, num_nodes, self.flow)
        else:
            schedule.check(edge_index, num_nodes, self.flow)
        edges = self._edges(schedule, edge_attr, sibling_index, sibling_attr, position)
        if not num_nodes:
            return involve_idle(self, x.new_zeros(0, self.out_channels))

        # Going down, A_c joins edges whose children may be due in different steps.
        store_edges = self.downward and edges.siblings is not None
        plan = schedule.plan(self.downward, self.cell.by_depth, store_edges)
        inputs, rows = plan.order, plan.row
        if x_index is not None:
            inputs = _checked_rows("x_index", x_index, x.size(0))[inputs]
        if out_index is not None:
            rows = rows[_checked_rows("out_index", out_index, num_nodes)]
        tape = self._run(plan, edges, x, inputs)
        if self.in_channels == -1:
            self.cell.initialize(x)
            self.in_channels = x.size(1)
        h = tape.read(torch.as_tensor(rows, device=x.device), self.out_channels)
        return involve_idle(self, h)

    def _run(self, plan: Plan, edges: Edges, x: Tensor, inputs: Array) -> Tape:
        stored_edges = 0 if plan.outgoing is None else len(edges.position)
        # Rows of x that many nodes share are projected once, as a table.
        is_table = x.size(0) < 0.8 * len(inputs) and not self.cell.by_depth
        source = self.cell.project(x) if is_table else x
        is_one = isinstance(source, Tensor)
        tapes = [Tape(x.new_empty(len(inputs) + stored_edges, self.cell.state_width))]
        tapes += map(Tape.holding, [source] if isinstance(source, Tensor) else source)
        receive = self._receive if self._is_plain() else self._propagate

        def run(block: Block, tapes: list[Tape]) -> None:
            read = tuple(tape.read(block.inputs) for tape in tapes[1:])
            projections: Iterator[Projection]
            if self.cell.by_depth:
                parts = zip(block.steps, read[0].split_with_sizes(block.sizes), strict=True)
                projections = (self.cell.at_depth(step.depth).project(x) for step, x in parts)
            elif is_table:
                projections = block.split(read[0] if is_one else read)
            else:
                projections = block.split(self.cell.project(read[0]))
            for step, projected in zip(block.steps, projections, strict=True):
                self._step(step, projected, tapes[0], receive)

        # Lazy weights draw random numbers in their first pass alone.
        recompute = self.recompute and torch.is_grad_enabled()
        recompute = recompute and not any(map(is_lazy, self.parameters()))
        for block in make_blocks(plan, edges, torch.as_tensor(inputs, device=x.device)):
            if recompute:
                tapes = recomputed(partial(run, block), tapes)
            else:
                run(block, tapes)
        return tapes[0]

    def _step(
        self, step: PlannedStep, projected: Projection, tape: Tape, receive: Callable[..., Tensor]
    ) -> None:
        cell = self.cell
        width, cell = cell.state_width, cell.at_depth(step.depth)
        if step.reads.size(0):
            state = tape.read(step.reads)
            if step.sent is None:
                state = self.send(state, step.links)
            state = receive(state, _Step(step.links, projected, cell))
        else:
            state = cell.leaf(projected)
        if state.shape != (step.size, width):
            raise ValueError(
                f"{self.cell_name} must return states of shape {[step.size, width]}, but "
                f"returned {list(state.shape)}. Its state_channels say how wide a state is."
            )
        tape.write(state, step.start)
        if step.sent is not None and step.sent.target.size(0):
            sent = self.send(state.index_select(0, step.sent.target), step.sent)
            tape.write(sent, step.sent_start)

    def _propagate(self, state: Tensor, step: _Step) -> Tensor:
        flip = -1 if self.flow == "target_to_source" else 1
        return self.propagate(
            torch.stack([step.links.runs.rows, step.links.target][::flip]),
            size=(state.size(0), step.links.size)[::flip],
            x=(state, None)[::flip],
            state=state,
            projected=step.projected,
            links=step.links,
            step=step,
        )

    def _receive(self, state: Tensor, step: _Step) -> Tensor:
        """What ``propagate`` comes to in a plain layer, without its search for arguments."""
        message = self.message(state, step.projected, step.links)
        return self.update(self.aggregate(message, step), step)

    def _is_plain(self) -> bool:
        """Whether no subclass, hook or explainer has a say in ``propagate``."""
        return not (
            self.explain
            or any(getattr(type(self), name) is not getattr(Sweep, name) for name in _STAGES)
            or any(getattr(self, name) for name in _HOOKS)
        )

    def send(self, state: Tensor, links: Links) -> Tensor:
        """What travels along each edge, from its sender's state; both are ``[E, state]``."""
        return self.cell.mix(state, links)

    def message(self, state: Tensor, projected: Any, links: Links) -> Tensor:
        """Each edge's message. A subclass may take any of these arguments.

        Args:
            state: ``[E, state]``, what was sent along each edge; also available as ``x_j``.
            projected: The cell's projection of the ``n`` receivers' inputs.
            links: The step's edges.
        """
        return self.cell.message(state, projected, links)

    def explain_message(self, inputs: Tensor, step: _Step) -> Tensor:
        assert step.links.mask is not None
        return inputs * step.links.mask[:, None]

    def aggregate(self, inputs: Tensor, step: _Step) -> Tensor:
        return self.cell.aggregate(inputs, step.links)

    def update(self, inputs: Tensor, step: _Step) -> Tensor:
        return step.cell.update(step.projected, inputs)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """Keep the plain ``propagate``: a subclass of a generated one loses the edge masks."""

    def _check_x(self, x: Tensor) -> None:
        if not isinstance(x, Tensor) or not x.is_floating_point():
            found = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"x must be a tensor of floats, not {found}. Embed tokens first.")
        if x.dim() != 2 or self.in_channels not in (-1, x.size(1)):
            raise ValueError(f"x must have shape [N, {self.in_channels}], not {list(x.shape)}.")

    def _edges(
        self,
        schedule: Schedule,
        edge_attr: Tensor | None,
        sibling_index: Tensor | None,
        sibling_attr: Tensor | None,
        position: Tensor | None,
    ) -> Edges:
        mask = self._edge_mask if self.explain else None
        if self.explain and mask is None:
            raise ValueError("explain is set, but the layer has been given no edge mask.")
        if mask is not None and self._apply_sigmoid:
            mask = mask.sigmoid()
        for name, value in (("edge_attr", edge_attr), ("position", position), ("The mask", mask)):
            check_rows(name, value, len(schedule.parent), "child edges")
        siblings = None
        if sibling_index is not None and (sibling_index.numel() or sibling_index.dim() != 2):
            siblings = checked_siblings(sibling_index, schedule.parent)
        num_siblings = 0 if siblings is None else siblings.shape[1]
        check_rows("sibling_attr", sibling_attr, num_siblings, "columns of sibling_index")
        places = schedule.position if position is None else to_array(position)
        edges = Edges(places, edge_attr, siblings, sibling_attr if num_siblings else None, mask)
        self.cell.check(edges)
        return edges

    def __repr__(self) -> str:
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{type(self).__name__}({channels}, cell={self.cell_name})"


def _checked_rows(name: str, index: Tensor, size: int) -> Array:
    rows = to_array(index)
    if rows.ndim != 1 or rows.dtype.kind != "i":
        raise ValueError(f"{name} must be a vector of integers, not {index.dtype} {rows.shape}.")
    if len(rows) and not 0 <= rows.min() <= rows.max() < size:
        raise ValueError(f"{name} is out of range: it must lie between 0 and {size - 1}.")
    return rows
