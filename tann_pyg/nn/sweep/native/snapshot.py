"""Everything but its weights' numbers that a layer's steps may depend on.

A trace holds for as long as this stays the same: the modules' attributes and modes and, for code
from outside torch, PyG and this package, the global names and closures that it reads.
"""

import copy
import numbers
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import chain
from operator import is_
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from tann_pyg.nn.sweep.native.values import Unsupported

_LIBRARIES = {"torch", "torch_geometric", "tann_pyg"}
_STATELESS = _LIBRARIES | {
    "_operator",
    "abc",
    "builtins",
    "functools",
    "math",
    "operator",
    "typing",
}
_PLAIN = (type(None), numbers.Number, str, bytes, Enum, range, slice, np.bool_, np.ufunc)
_TORCHS_PLAIN = (torch.dtype, torch.device)
_SIDE_EFFECTS = {"breakpoint", "input", "open", "print"}
_NO_STEPS = ("__", "_abc", "extra_repr", "reset_parameters")
_SPECIAL_STEPS = {"__call__", "__getattr__", "__getitem__"}


class Snapshot:
    """A layer as it is now.

    Attributes:
        description: Equal for layers that compute the same function of their ``tensors``.
        obstacle: Why the layer cannot be traced, if it cannot.
    """

    def __init__(self, layer: nn.Module) -> None:
        self.layer = layer
        self.tensors: list[Tensor] = []
        self._seen: dict[int, int] = {}
        self._watched: list[Iterable[Any]] = []
        self._shared: list[tuple[Any, Any]] = []
        self.description: Hashable = None
        self.obstacle: str | None = None
        try:
            self.description = self._describe(layer)
        except Unsupported as error:
            self.obstacle = str(error)
        self._then = list(chain.from_iterable(self._watched))

    def holds(self) -> bool:
        """Whether nothing has changed. It takes a few microseconds."""
        now = list(chain.from_iterable(self._watched))
        return len(now) == len(self._then) and all(map(is_, now, self._then))

    def restore(self) -> None:
        """Undo what the cell has done to lists and dictionaries that the layer does not own."""
        for content, then in self._shared:
            content.clear()
            content.update(then) if isinstance(content, dict) else content.extend(then)

    def _describe(self, value: Any) -> Any:
        """An attribute. The layer's twin has its own copy, so tracing cannot change it."""
        if isinstance(value, _PLAIN + _TORCHS_PLAIN):
            return type(value), repr(value)
        if isinstance(value, tuple):
            return type(value), *map(self._describe, value)
        if isinstance(value, MethodType):
            return self._describe_shared(value.__func__, ()), self._describe(value.__self__)
        if not _is_copied(value):
            return self._describe_shared(value, ())
        if id(value) in self._seen:
            return self._seen[id(value)]
        self._seen[id(value)] = len(self._seen)
        if isinstance(value, Tensor):
            if is_lazy(value):
                raise Unsupported("some weights are still lazy")
            self.tensors.append(value)
            return Tensor
        if isinstance(value, dict):
            self._watched += [value, value.values()]
            return type(value), *map(self._describe, value.items())
        if isinstance(value, list | set):
            self._watched.append(value)
            return type(value), *map(self._describe, value)
        own = vars(value)
        self._watched.append(own.values())
        described = [self._describe(item) for item in own.items() if not _is_hooks(item[0])]
        for name in filter(_is_hooks, own):
            if value is not self.layer and "state_dict" not in name:
                self._watched.append(own[name])
                if own[name]:
                    raise Unsupported(f"the cell's {type(value).__name__} has a hook")
        return self._describe_shared(type(value), ()), *described

    def _describe_shared(self, value: Any, names: tuple[str, ...]) -> Any:
        """Code, and what it reads. ``names`` are the attributes that it may ask of a module."""
        shared = partial(self._describe_shared, names=names)
        if isinstance(value, _PLAIN + _TORCHS_PLAIN):
            return type(value), repr(value)
        if isinstance(value, tuple | frozenset):
            return tuple(map(shared, value))
        if _is_copied(value) and not isinstance(value, Tensor | nn.Module | set):
            content = value if isinstance(value, dict | list) else vars(value)
            if not self._is_new(value, names):
                return None
            self._shared.append((content, copy.copy(content)))
            parts = [content, content.values()] if isinstance(content, dict) else [content]
            self._watched += parts
            return shared((type(value), *chain.from_iterable(parts)))
        if isinstance(value, partial):
            return shared((value.func, value.args, *value.keywords.items()))
        if isinstance(value, staticmethod | classmethod):
            return shared(value.__func__)
        if isinstance(value, property):
            return shared(value.fget)
        if isinstance(value, ModuleType) and _package(value) not in _STATELESS:
            return self._describe_names(vars(value), names) if self._is_new(value, names) else None
        if isinstance(value, type):
            return value, *map(self._describe_class, value.__mro__)
        if isinstance(value, FunctionType) and _package(value) not in _STATELESS:
            return self._describe_function(value) if self._is_new(value) else None
        if isinstance(value, ModuleType | FunctionType | BuiltinFunctionType):
            if _package(value) in _STATELESS:
                return value
        elif _package(type(value)) in _LIBRARIES and not _is_copied(value):
            return type(value)  # such as PyG's inspector of signatures
        kind = getattr(value, "__name__", type(value).__name__)
        raise Unsupported(f"the cell's code uses a {kind}, which may change unseen")

    def _describe_class(self, kind: type) -> Any:
        package = _package(kind)
        if (package in _STATELESS and package != "tann_pyg") or not self._is_new(kind):
            return None
        self._watched.append(vars(kind).values())
        others = (*_NO_STEPS, "forward") if isinstance(self.layer, kind) else _NO_STEPS
        return tuple(
            (name, self._describe_shared(value, ()))
            for name, value in vars(kind).items()
            if name in _SPECIAL_STEPS or not name.startswith(others)
        )

    def _describe_function(self, function: FunctionType) -> Any:
        names = tuple(dict.fromkeys(_names_in(function.__code__)))
        if effects := _SIDE_EFFECTS.intersection(names):
            raise Unsupported(f"the cell's code calls {min(effects)}")
        cells = function.__closure__ or ()
        self._watched.append(closure := _Live(lambda: [cell.cell_contents for cell in cells]))
        defaults = (function.__defaults__, *(function.__kwdefaults__ or {}).items())
        read = self._describe_shared((*closure, *defaults), names)
        return function.__code__, read, self._describe_names(function.__globals__, names)

    def _describe_names(self, namespace: Mapping[str, Any], names: tuple[str, ...]) -> Any:
        present = [name for name in names if name in namespace]
        self._watched.append(values := _Live(lambda: map(namespace.get, present)))
        return self._describe_shared(tuple(values), names)

    def _is_new(self, value: Any, *details: Hashable) -> bool:
        key = hash((id(value), *details))
        is_new = key not in self._seen
        self._seen.setdefault(key, len(self._seen))
        return is_new


@dataclass
class _Live:
    read: Callable[[], Iterable[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.read())


def twin(value: Any, replaced: dict[int, Any]) -> Any:
    """A copy that runs none of the user's code. ``replaced`` gives tensors' stand-ins by ``id``."""
    if id(value) in replaced or isinstance(value, Tensor):
        return replaced.get(id(value), value)
    if isinstance(value, tuple):
        items = [twin(each, replaced) for each in value]
        return value if all(map(is_, items, value)) else tuple.__new__(type(value), items)
    if isinstance(value, MethodType):
        return MethodType(value.__func__, twin(value.__self__, replaced))
    if not _is_copied(value):
        return value
    is_container = isinstance(value, dict | list | set)
    made = replaced[id(value)] = copy.copy(value) if is_container else value.__new__(type(value))
    if isinstance(value, dict):
        made.update({key: twin(each, replaced) for key, each in value.items()})
    elif isinstance(value, list):
        made[:] = [twin(each, replaced) for each in value]
    elif not is_container:
        vars(made).update({name: twin(each, replaced) for name, each in vars(value).items()})
    return made


def _is_copied(value: Any) -> bool:
    """Tensors, containers, modules, and the user's plain objects, such as a set of options."""
    if isinstance(value, Tensor | dict | list | set | nn.Module | SimpleNamespace):
        return True
    kind = type(value)
    is_plain = kind.__new__ is object.__new__ and hasattr(value, "__dict__")
    return is_plain and _package(kind) not in _LIBRARIES


def _is_hooks(name: str) -> bool:
    return name.startswith("_") and "_hooks" in name


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return (name or "").partition(".")[0]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
