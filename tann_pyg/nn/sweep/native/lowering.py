"""From torch's operators on rows to the kernel's instructions.

A rule gets the operator, its real result and its arguments. It says what the result holds, or
returns ``NotImplemented``.
"""

import math
from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from tann_pyg.nn.sweep.native.operations import ARITY, ELEMENTWISE, REDUCTIONS
from tann_pyg.nn.sweep.native.shadows import MIXES_ROWS, Shadows
from tann_pyg.nn.sweep.native.values import (
    ZERO,
    Index,
    Instruction,
    Operand,
    Space,
    Stash,
    Term,
    Unsupported,
    Value,
    written,
)
from tann_pyg.utils.arrays import Array

FILLS = {
    form.format(stem)
    for stem in ("zeros", "ones", "full", "empty")
    for form in ("{}", "new_{}", "{}_like")
} | {"zero", "fill", "new_empty_strided", "empty_strided", "scalar_tensor"}
_DRAWS = {"bernoulli_", "normal_", "uniform_", "rand_like", "randn_like"}
RULES: dict[str, Callable[..., Any]] = {}


class Lowering(Shadows):
    """What the rules share.

    Attributes:
        totals: For each term that is a sum over rows, the value that adds to it.
        limits: For each term that picks rows of a weight, how many there are.
        draws: The random numbers, in the order in which the cell asks for them.
    """

    def __init__(self, rows: dict[Space, int]) -> None:
        super().__init__(rows)
        self.totals: dict[Term, Value] = {}
        self.limits: dict[Term, int] = {}
        self.draws: list[Stash] = []

    def computed(self, operation: str, space: Space, width: int, *sources: Operand) -> Value:
        """The result of one instruction. Asking twice gives one value."""
        key = (operation, space, width, sources)
        if key not in self._made:
            target = Operand(Value(space, 1 if operation in REDUCTIONS else width))
            self._made[key] = written(target, operation, space, width, *sources)
        return self._made[key]

    def mapped(self, operation: str, space: Space, *rows: Array, index: Hashable = None) -> Array:
        """An element-wise operation on rows of ids, which ``index`` may pick."""
        parts = []
        for start, width, operands in self.runs(*rows):
            others = [each.value is not ZERO.value for each in operands]
            if operation == "add" and not all(others):
                parts.append(rows[others[1]][start : start + width])
                continue
            # What is the same in every column is computed for one.
            distinct = width if any(each.step for each in operands) else 1
            sources = [each._replace(picks=index) for each in operands]
            ids = self.ids(self.computed(operation, space, distinct, *sources))
            parts.append(ids.repeat(width // distinct))
        return np.concatenate(parts)

    def total(self, result: Tensor) -> Value:
        """Make the result a sum over rows, and return the value to which they are to be added."""
        if not result.is_contiguous():
            raise Unsupported(MIXES_ROWS)
        self.set_term(result, term := Term(is_late=True))
        self.totals[term] = Value(None, result.numel(), term)
        return self.totals[term]

    def index(self, index: Tensor) -> Value:
        """The row numbers or positions that the tensor holds in each of its columns."""
        value = self.value(self.row(index, index.shape))
        if value is None or not value.is_integer:
            raise Unsupported("the cell makes an index of its own")
        return value

    def table_index(self, index: Value, table: Tensor) -> Term:
        """The positions that pick rows of a weight."""
        if not isinstance(term := index.buffer, Term):
            raise Unsupported(MIXES_ROWS)
        self.limits[term] = min(table.size(0), self.limits.get(term, table.size(0)))
        return term

    def on_positions(self, operator: Any, args: Any, kwargs: Any) -> Tensor | None:
        """Integer arithmetic on the children's positions is torch's, for all edges at once."""
        first, *others = args
        if torch.Tag.pointwise not in operator.tags or not self.has_rows(first):
            return None
        if first.dtype != torch.long or any(isinstance(each, Tensor) for each in others):
            return None
        value = self.value(self.row(first, first.shape))
        if value is None or not isinstance(value.buffer, Term):
            return None
        if (result := operator(*args, **kwargs)).dtype != torch.long:
            return None
        term = Term(operator, (value.buffer, *others), kwargs)
        ids = self.ids(Value(value.space, 1, term, is_integer=True))
        return self.set_row(result, ids.repeat(result[0].numel()))

    def fill(self, operator: Any, *args: Any, **kwargs: Any) -> Tensor:
        """A new tensor that holds one number."""
        result = operator(*args, **kwargs)
        if isinstance(args[-1], Tensor) and operator.overloadpacket.__name__ == "fill":
            raise Unsupported(f"the kernel lacks {operator}")
        if "empty" in operator.overloadpacket.__name__:
            result.zero_()
        number = result.flatten()[0].item() if result.numel() else 0
        if result.numel() and result.dim() and result.size(0) in self.spaces:
            return self.set_row(result, self.row(number, result.shape))
        return self.set_term(result, Term(Tensor.detach, (result.clone(),)), number)

    def draw(self, operator: Any, like: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Random numbers are drawn by torch before the sweep, and not at all while tracing."""
        name, options = operator.overloadpacket.__name__, [*args, *kwargs.values()]
        is_plain = not any(isinstance(each, Tensor | torch.Generator) for each in options)
        if name not in _DRAWS or not (is_plain and self.has_rows(like)):
            raise Unsupported(f"the kernel lacks {operator}")
        if like.dtype != torch.float32 or kwargs.get("dtype", like.dtype) != like.dtype:
            raise Unsupported("the cell draws numbers that are not float32")
        space, width = self.space_of(like), like[0].numel()
        self.draws.append(Stash(space, width, lambda empty: operator(empty, *args, **kwargs)))
        result = like.fill_(1) if operator._schema.is_mutable else torch.ones_like(like)
        return self.set_row(result, [Value(space, width, self.draws[-1])])


def _lowers(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


@_lowers("clone", "cat", "stack", "repeat", "flip", "roll", "slice_backward", "select_backward")
def _move(low: Lowering, operator: Any, result: Tensor, *args: Any, **kwargs: Any) -> Any:
    return low.set_shadow(result, operator(*tree_map_only(Tensor, low.shadow, args), **kwargs))


@_lowers("constant_pad_nd")
def _pad(low: Lowering, operator: Any, result: Tensor, a: Tensor, pad: Any, fill: Any = 0) -> Any:
    return _move(low, operator, result, a, pad, int(low.ids(low.constant(fill))[0]))


@_lowers("_to_copy")
def _convert(low: Lowering, _: Any, result: Tensor, a: Tensor, **__: Any) -> Any:
    if a.is_floating_point() and not result.is_floating_point():
        return NotImplemented
    return low.set_shadow(result, low.shadow(a))


@_lowers(*ELEMENTWISE)
def _map(low: Lowering, operator: Any, result: Tensor, *args: Any, **kwargs: Any) -> Any:
    name = operator.overloadpacket.__name__
    adds_truths = name == "add" and result.dtype == torch.bool
    if name == "copy" or adds_truths or kwargs.get("rounding_mode"):
        return NotImplemented
    if low.is_stack(result):
        whole = tree_map_only(Tensor, lambda each: each.expand_as(result).transpose(0, 1), args)
        return _map(low, operator, result.transpose(0, 1), *whole)
    rows = [low.row(each, result.shape) for each in args[: ARITY[name]]]
    return low.set_row(result, low.mapped(name, low.space_of(result), *rows))


@_lowers(*REDUCTIONS)
def _reduce(
    low: Lowering, operator: Any, result: Tensor, a: Tensor, dims: Any = None, *_: Any, **__: Any
) -> Any:
    if list(dims or ()) == [0] and low.is_stack(a):
        return _reduce(low, operator, result.view(a.shape[1:]), a.transpose(0, 1), [1])
    name, space = operator.overloadpacket.__name__, low.space_of(a)
    dims = sorted(dim % a.dim() for dim in dims or range(a.dim()))
    inner = [dim - 1 for dim in dims if dim]
    ids = np.moveaxis(low.row(a, a.shape).reshape(a.shape[1:]), inner, range(len(inner)))
    ids = ids.reshape(math.prod(ids.shape[: len(inner)]), -1)  # [reduced, kept]
    if len(ids) <= ids.shape[1]:
        row = reduce(lambda x, y: low.mapped(REDUCTIONS[name][0], space, x, y), ids)
    else:
        parts = [low.computed(name, space, len(ids), low.contiguous(each, space)) for each in ids.T]
        row = np.concatenate([low.ids(part) for part in parts])
    if dims[0]:
        return low.set_row(result, row)
    if name != "sum":
        raise Unsupported(MIXES_ROWS)
    return _add_rows(low, Operand(low.total(result)), space, row)


def _add_rows(low: Lowering, total: Operand, space: Space, row: Array) -> None:
    for start, width, (source,) in low.runs(row):
        part = total._replace(column=start)
        written(part, "add", space, width, part, source)


@_lowers("mm")
def _product(low: Lowering, _: Any, result: Tensor, a: Tensor, b: Tensor, plus: Any = 0) -> Any:
    if not low.has_rows(a):
        return _product(low, _, result.t(), b.t(), a.t(), plus)
    if low.has_rows(b):
        space, total = low.space_of(b), low.total(result)
        sources = tuple(low.contiguous(low.row(each, each.shape), space) for each in (a.t(), b))
        add = Instruction("outer_products", space, b.size(1), Operand(total), sources, a.size(0))
        return total.instructions.append(add)
    space, (depth, width) = low.space_of(a), b.shape
    if 1 not in b.stride():
        return NotImplemented
    weights = Operand(low.fixed(b), int(b.storage_offset()), b.stride(1), stride=b.stride(0))
    (_, covered, (addend,)), *_ = low.runs(plus := low.row(plus, result.shape))
    if covered < width or not (addend.step or addend.value is ZERO.value):
        addend = low.contiguous(plus, space)
    sources = (low.contiguous(low.row(a, a.shape), space), weights, addend)
    value = Value(space, width)
    value.instructions.append(Instruction("product", space, width, Operand(value), sources, depth))
    return low.set_row(result, [value])


@_lowers("addmm")
def _affine(low: Lowering, _: Any, result: Tensor, plus: Any, a: Any, b: Any, **scales: Any) -> Any:
    is_plain = low.has_rows(a) and not low.has_rows(b) and not scales
    return _product(low, _, result, a, b, plus) if is_plain else NotImplemented


@_lowers("index_select", "gather")
def _gather(low: Lowering, _: Any, result: Tensor, a: Any, dim: int, index: Any, **__: Any) -> Any:
    if dim % a.dim() or result.shape[1:] != a.shape[1:]:
        return NotImplemented
    space, picks = low.space_of(result), low.index(index)
    if low.has_rows(a):
        if picks.points_into != low.space_of(a):
            raise Unsupported(MIXES_ROWS)
        return low.set_row(
            result, low.mapped("copy", space, low.row(a, a.shape), index=picks.buffer)
        )
    if not a[0].is_contiguous():
        return NotImplemented
    rows = Operand(low.fixed(a), a.storage_offset(), 1, low.table_index(picks, a), a.stride(0))
    return low.set_row(result, [low.computed("copy", space, a[0].numel(), rows)])


@_lowers("index_add", "scatter_add", "scatter_reduce")
def _scatter(
    low: Lowering,
    _: Any,
    result: Tensor,
    initial: Tensor,
    dim: int,
    index: Tensor,
    rows: Tensor,
    how: str = "sum",
    include_self: bool = True,
    alpha: float = 1,
) -> Any:
    is_whole = rows.shape[1:] == result.shape[1:] and index.shape in (rows.shape, rows.shape[:1])
    if dim % result.dim() or not is_whole or how not in REDUCTIONS or alpha != 1:
        return NotImplemented
    if not index.numel():
        return low.set_shadow(result, low.shadow(initial))
    picks, row = low.index(index), low.row(rows, rows.shape)
    if low.has_rows(initial):
        first = low.row(initial, initial.shape)
        return _join_rows(low, result, first, picks, row, how, include_self)
    if how != "sum" or not include_self:
        return NotImplemented
    total = low.total(result)
    table = Operand(total, picks=low.table_index(picks, result), stride=len(row))
    _add_rows(low, table, low.space_of(rows), row)
    arguments = (low.view(initial), low.view(result))
    return low.set_term(result, Term(_plus, arguments, is_late=True))


def _plus(initial: Tensor, total: Tensor) -> Tensor:
    return (total + initial).contiguous()


def _join_rows(
    low: Lowering, result: Tensor, first: Array, picks: Value, row: Array, how: str, keeps: bool
) -> Tensor:
    """Join each ``row`` to the one that it picks, which starts as ``first``."""
    (operation, neutral), space, into = REDUCTIONS[how], picks.space, low.space_of(result)
    if space is None or picks.points_into != into:
        raise Unsupported(MIXES_ROWS)
    values = []
    for _, width, (initial, source) in low.runs(first, row):
        values.append(written(Operand(Value(into, width)), "copy", into, width, initial))
        picked = Operand(values[-1], picks=picks.buffer)
        if not keeps:
            written(picked, "copy", space, width, Operand(low.constant(neutral), step=0))
        written(picked, operation, space, width, picked, source)
    return low.set_row(result, values)


@_lowers("bincount")
def _count(
    low: Lowering, _: Any, result: Tensor, index: Tensor, weights: Any = None, *__: Any
) -> Any:
    ones = low.row(1 if weights is None else weights, index.shape)
    return _join_rows(low, result, low.row(0, result.shape), low.index(index), ones, "sum", True)


@_lowers("_embedding_bag_forward_only")
def _sum_runs(low: Lowering, _: Any, result: Tensor, rows: Tensor, *others: Any) -> Any:
    """The sum in ``Runs.reduce``."""
    rows_and_starts = [low.index(each).buffer for each in others[:2]]
    if any(others[2:]) or rows_and_starts != [None, Index.FIRST_EDGE]:
        return NotImplemented
    picks = Value(Space.EDGES, 1, Index.EDGE_OWNER, points_into=Space.NODES)
    zeros, row = low.row(0, result.shape), low.row(rows, rows.shape)
    return _join_rows(low, result, zeros, picks, row, "sum", True)
