"""The layer: it checks a call, says what a step is, and hands both to one of the two sweeps."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from tann_pyg.data.checks import check_rows, checked_siblings
from tann_pyg.data.schedule import Schedule
from tann_pyg.nn.cells import Cell, Dimensions, Projection, make_cell
from tann_pyg.nn.distributed import involve_idle
from tann_pyg.nn.links import Edges, Links
from tann_pyg.nn.sweep import eager
from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.native.runner import Runner
from tann_pyg.nn.sweep.native.values import Unsupported
from tann_pyg.utils.arrays import Array, take_rows, to_array

_STAGES = ("propagate", "message", "aggregate", "update")
_OF_STAGES = attrgetter(*_STAGES)
_OF_HOOKS = attrgetter(
    *(f"_{stage}_forward{when}_hooks" for stage in _STAGES[:3] for when in ("", "_pre"))
)


class Path(NamedTuple):
    """Which sweep a call took."""

    name: str
    """``"native"`` or ``"eager"``."""
    reason: str


_NATIVE = Path("native", "the kernel has every operation of the cell")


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
            children's order (``"position_mean"`` is its mean). By default the cell chooses.
        edge_dim: The width of ``edge_attr``, or ``-1`` to take it from the first input.
        sibling_dim: The width of ``sibling_attr``, where that is E_c.
        flow: ``"target_to_source"`` reads parents from row 0 of ``edge_index``.
        aggr_kwargs: Arguments for an aggregation that is given by name.
        recompute: Keep only the states for the backward pass, which then computes each step again.
        native: ``False`` always takes the eager sweep. It is also an attribute that may be set.
        **cell_kwargs: Arguments for a built-in cell: ``max_depth`` or ``widths`` for ``lan`` and
            ``laan``, ``arity`` for ``nary_treelstm``.
    """

    downward = False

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
        native: bool = True,
        **cell_kwargs: Any,
    ) -> None:
        super().__init__(aggr=None, flow=flow, node_dim=0)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.recompute = recompute
        self.native = native
        self._runner = Runner()
        self.cell_name = cell if isinstance(cell, str) else type(cell).__name__
        self.cell = make_cell(cell, **cell_kwargs)
        self.cell.build(
            Dimensions(in_channels, out_channels, edge_dim, sibling_dim, self.downward),
            aggr,
            aggr_kwargs,
        )

    @property
    def last_path(self) -> Path | None:
        """Which sweep the last call took, and why; ``None`` before the first."""
        return self._runner.outcome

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
        plan = schedule.plan(self.downward, self.cell.depths, store_edges)
        x_rows, out_rows, is_table = plan.order, plan.row, False
        if out_index is not None:
            out_rows = out_rows[_checked_rows("out_index", out_index, num_nodes)]
        if x_index is not None:
            shared = _checked_rows("x_index", x_index, x.size(0))
            if is_table := x.size(0) < 0.8 * num_nodes and not self.cell.by_depth:
                x_rows = shared[x_rows]
            else:
                x = take_rows(x, shared)
        h = self._run(Call(plan, edges, x, x_rows, out_rows, is_table))
        if self.in_channels == -1:
            self.cell.initialize(x)
            self.in_channels = x.size(1)
        return involve_idle(self, h)

    def _run(self, call: Call) -> Tensor:
        if not self.native:
            reason = "native is False"
        elif not self._is_plain():
            reason = "a subclass, a hook or an explainer takes part in propagate"
        else:
            try:
                h = self._runner(self, call)
                self._runner.outcome = _NATIVE
                return h
            except Unsupported as obstacle:
                reason = str(obstacle)
        self._runner.outcome = Path("eager", reason)
        return eager.run(self, call)

    def step(
        self,
        cell: Cell,
        projected: Projection,
        received: Tensor | None,
        links: Links,
        leaving: Links | None,
    ) -> tuple[Tensor, Tensor | None]:
        """What both sweeps compute for some nodes: their states, and what they send.

        Args:
            cell: That of the nodes' depth.
            projected: Its projection of their inputs.
            received: ``[E, state]``, from the senders along ``links``, if there are any.
            links: The edges into the nodes.
            leaving: The edges out of them, if the senders and not the receivers apply ``send``.
        """
        if received is None:
            state = cell.leaf(projected)
        else:
            received = self.send(received, links) if leaving is None else received
            receive = self._receive if self._is_plain() else self._propagate
            state = receive(received, _Step(links, projected, cell))
        like = projected if isinstance(projected, Tensor) else projected[0]
        if state.shape != (shape := (like.size(0), self.cell.state_width)):
            raise ValueError(
                f"{self.cell_name} must return states of shape {list(shape)}, but "
                f"returned {list(state.shape)}. Its state_channels say how wide a state is."
            )
        if leaving is None or not leaving.target.size(0):
            return state, None
        return state, self.send(state.index_select(0, leaving.target), leaving)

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
            self.explain or _OF_STAGES(type(self)) != _OF_STAGES(Sweep) or any(_OF_HOOKS(self))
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
    return rows.astype(np.int64, copy=False)
