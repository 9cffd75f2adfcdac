"""Watches torch run a cell, and has each operator turned into the kernel's instructions."""

from collections.abc import Callable
from operator import getitem
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tann_pyg.nn.sweep.native.lowering import FILLS, RULES, Lowering
from tann_pyg.nn.sweep.native.rewrites import REWRITES
from tann_pyg.nn.sweep.native.values import Term, Unsupported

_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_UNMARKED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_EXACT_IN_FLOATS = (torch.float32, torch.bool, torch.long)


class Recorder(TorchDispatchMode):
    """Operators on weights alone become terms. The others go to a rule, or are first rewritten."""

    def __init__(self, lowering: Lowering) -> None:
        super().__init__()
        self.lowering = lowering
        self._terms: dict[Any, Term] = {}

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        lowering, kwargs, name = self.lowering, kwargs or {}, operator.overloadpacket.__name__
        if (result := self._rewritten(operator.decompose, args, kwargs)) is not NotImplemented:
            return result
        if name == "lift_fresh":  # from torch.tensor(...)
            return lowering.set_term(args[0], Term(Tensor.detach, (args[0].clone(),)))
        if operator is torch.ops.aten.view.dtype or name in ("resize_", "set_") or "out" in kwargs:
            raise _lacks(operator)
        if operator.is_view or name in _UNMARKED_VIEWS or torch.Tag.inplace_view in operator.tags:
            return operator(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in operator.tags:
            return lowering.draw(operator, *args, **kwargs)
        if name == "copy_" or operator is torch.ops.aten.fill_.Tensor:
            return self._assign(*args[:2])
        if name.endswith("_") and (pure := getattr(torch.ops.aten, name[:-1], None)):
            with self:
                return args[0].copy_(pure(*args, **kwargs))
        if name in FILLS:
            return lowering.fill(operator, *args, **kwargs)
        if not any(map(lowering.has_rows, tree_leaves((args, kwargs)))):
            return self._on_weights(operator, args, kwargs)
        return self._on_rows(operator, name, args, kwargs)

    def _on_rows(self, operator: Any, name: str, args: Any, kwargs: Any) -> Any:
        if (result := self.lowering.on_positions(operator, args, kwargs)) is not None:
            return result
        if (result := self._rewritten(REWRITES.get(name), args, kwargs)) is not NotImplemented:
            return result
        if name in RULES:
            result = operator(*args, **kwargs)
            main = result if isinstance(result, Tensor) else result[0]
            if not main.numel():  # as from a convolution's edges, where there is no A_c
                return self.lowering.fill(torch.ops.aten.empty_like.default, main)
            if main.dtype not in _EXACT_IN_FLOATS:
                raise Unsupported(f"the cell computes in {main.dtype}")
            if RULES[name](self.lowering, operator, main, *args, **kwargs) is not NotImplemented:
                return result
        elif _READS_VALUES.isdisjoint(operator.tags):
            try:
                result = self._rewritten(decomposition_table.get(operator), args, kwargs)
            except Unsupported as error:
                raise _lacks(operator) from error
            if result is not NotImplemented:
                return result
        raise _lacks(operator)

    def _rewritten(self, rewrite: Callable[..., Any] | None, args: Any, kwargs: Any) -> Any:
        with self:
            return NotImplemented if rewrite is None else rewrite(*args, **kwargs)

    def _on_weights(self, operator: Any, args: Any, kwargs: Any) -> Any:
        has_tensors = any(isinstance(each, Tensor) for each in tree_leaves(kwargs))
        if (
            operator._schema.is_mutable
            or not operator._schema.returns
            or has_tensors
            or _READS_VALUES & {*operator.tags}
        ):
            raise _lacks(operator)
        given = tree_map_only(Tensor, self.lowering.view, args)
        is_late = any(self.lowering.view(each).term.is_late for each in _tensors(args))
        key = (operator, repr((tree_map_only(Term, id, given), kwargs)))
        term = self._terms.setdefault(key, Term(operator, given, kwargs, is_late))
        result = operator(*args, **kwargs)
        if isinstance(result, Tensor):
            return self.lowering.set_term(result, term)
        for place, part in enumerate(result):
            if part is not None:
                self.lowering.set_term(part, Term(getitem, (term, place), is_late=is_late))
        return result

    def _assign(self, target: Tensor, source: Tensor) -> Tensor:
        lowering = self.lowering
        if not lowering.has_rows(target) and lowering.view(target).term.function is None:
            raise Unsupported("the cell changes its own tensors")
        with self:
            source = source.to(target.dtype).expand_as(target)
        if lowering.has_rows(target) or lowering.has_rows(source):
            lowering.set_shadow(target, lowering.shadow(source).clone())
        elif not _is_whole(target):
            raise _lacks(torch.ops.aten.copy_.default)
        else:
            view = lowering.view(source)
            lowering.set_term(target, Term(Tensor.contiguous, (view,), is_late=view.term.is_late))
        return target.copy_(source)


class NoPeeking(TorchFunctionMode):
    """Refuses the few methods that reach a tensor's numbers or gradient past the recorder."""

    _METHODS = frozenset(
        [
            "tolist",
            "numpy",
            "data_ptr",
            "__array__",
            "__dlpack__",
            "__repr__",
            "register_hook",
            "retain_grad",
        ]
    )
    _MAKERS = frozenset(("tensor", "as_tensor", "asarray", "new_tensor", "new"))

    def __torch_function__(self, method: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(method, "__name__", "")
        if name in self._METHODS or name == "__set__":
            raise Unsupported(f"the cell calls Tensor.{name}")
        if name in self._MAKERS and any(
            _tensors(each) for each in args if isinstance(each, list | tuple)
        ):
            raise Unsupported(f"the cell reads its numbers through {name}")
        return method(*args, **kwargs or {})


def _tensors(given: Any) -> list[Tensor]:
    return [each for each in tree_leaves(given) if isinstance(each, Tensor)]


def _is_whole(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()


def _lacks(operator: Any) -> Unsupported:
    if _READS_VALUES & {*operator.tags}:
        return Unsupported(f"the cell's steps depend on its numbers ({operator})")
    return Unsupported(f"the kernel lacks {operator}")
