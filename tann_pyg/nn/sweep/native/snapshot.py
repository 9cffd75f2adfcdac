"""Everything but its weights' numbers that a layer's steps may depend on.

A trace holds for as long as this stays the same: the modules' attributes and modes and, for code
from outside torch, PyG and this package, the global names and closures that it reads. Whatever
cannot be watched is refused, unless no code names it.
"""

import copy
import numbers
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import chain
from operator import is_
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._ops import OpOverload, OpOverloadPacket
from torch.nn.parameter import is_lazy
from torch_geometric.inspector import Inspector

from tann_pyg.nn.sweep.native.bytecode import (
    LIBRARIES,
    STATELESS,
    named_by_class,
    package_of,
    read_code,
)
from tann_pyg.nn.sweep.native.twins import is_copied
from tann_pyg.nn.sweep.native.values import Unsupported

_PLAIN = (type(None), numbers.Number, str, bytes, Enum, range, slice, PurePath, np.bool_)
_PLAIN_TYPES = (*_PLAIN, torch.dtype, torch.device)
_BUILT_IN = tuple(map(type, (len, Tensor.tanh, np.sqrt, np.prod)))
_DEFINED_IN_PYTHON = 1 << 9  # a flag of classes
_NO_STEPS = ("__", "_abc", "extra_repr", "reset_parameters")
_SPECIAL_STEPS = {"__call__", "__getattr__", "__getitem__"}


class Unwatched:
    """The base of what a layer may hold and its steps never read."""


class Snapshot:
    """A layer as it is now.

    Attributes:
        description: Equal for layers that compute the same function of their ``tensors``.
        obstacle: Why the layer cannot be traced, if it cannot.
    """

    def __init__(self, layer: nn.Module) -> None:
        self.layer = layer
        self.tensors: list[Tensor] = []
        self.description: Any = None
        self.obstacle: str | None = None
        self._seen: dict[int, tuple[Any, int | Unsupported]] = {}
        self._watched: list[Iterable[Any]] = []
        self._shared: list[tuple[Any, Any]] = []
        self._named, self._refused = set(_SPECIAL_STEPS), dict[str, Unsupported]()
        try:
            self.description = self._describe(layer, owned=True)
            for name, error in self._refused.items():
                if not self._named.isdisjoint((name, "getattr", "vars")):
                    raise error
        except Unsupported as error:
            self.obstacle = str(error)
        except Exception as error:
            self.obstacle = f"inspecting the cell raised {error!r}"
        self._then = [] if self.obstacle else list(chain.from_iterable(self._watched))

    def holds(self) -> bool:
        """Whether nothing has changed. It takes a few microseconds."""
        now = list(chain.from_iterable(self._watched))
        return len(now) == len(self._then) and all(map(is_, now, self._then))

    def restore(self) -> None:
        """Undo what the cell has done to lists and dictionaries that the layer does not own."""
        for content, then in self._shared:
            content.clear()
            content.update(then) if isinstance(content, dict | set) else content.extend(then)

    def _describe(self, value: Any, owned: bool = False, names: Iterable[str] = ()) -> Any:
        """A ``twin`` has its own copy of what is ``owned``. Code may ask a module for ``names``."""
        if isinstance(value, _PLAIN_TYPES):
            return type(value), repr(value)
        if isinstance(value, Inspector | Unwatched):
            return None
        if isinstance(value, tuple | frozenset):
            parts = (self._describe(each, owned, names) for each in value)
            return self._describe(type(value)), *parts
        if isinstance(value, MethodType):
            return self._describe(value.__func__), self._describe(value.__self__, owned)
        if isinstance(value, partial):
            return self._describe((value.func, value.args, *value.keywords.items()))
        if isinstance(value, staticmethod | classmethod | property):
            return self._describe(value.fget if isinstance(value, property) else value.__func__)
        if isinstance(value, ModuleType | FunctionType) and package_of(value) in STATELESS:
            return value
        if isinstance(value, OpOverload | OpOverloadPacket):
            return value
        if isinstance(value, _BUILT_IN) and package_of(value) in (*STATELESS, "numpy", ""):
            is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | type | None)
            if not is_bound:
                return value
        if isinstance(value, ModuleType) and names:
            plain = [name for name, each in vars(value).items() if isinstance(each, _PLAIN_TYPES)]
            return self._describe_globals(vars(value), [*plain, *names], names)
        if isinstance(value, Tensor | nn.Module) and not owned:
            raise _changes_unseen(value)
        if id(value) in self._seen:
            if isinstance(number := self._seen[id(value)][1], Unsupported):
                raise number
            return number
        self._seen[id(value)] = value, len(self._seen)
        try:
            return self._describe_new(value, owned)
        except Unsupported as error:
            self._seen[id(value)] = value, error
            raise

    def _describe_new(self, value: Any, owned: bool) -> Any:
        if isinstance(value, type):
            return value, *map(self._describe_class, value.__mro__)
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, Tensor):
            if is_lazy(value):
                raise Unsupported("some weights are still lazy")
            self.tensors.append(value)
            return Tensor
        if not is_copied(value):
            raise _changes_unseen(value)
        parts = [self._describe(type(value))]
        if isinstance(value, dict | list | set):
            self._watch(value, owned)
            items = dict.items(value) if isinstance(value, dict) else value
            parts += [self._describe(each, owned) for each in items]
        if type(value).__dictoffset__ and (own := vars(value)) is not value:
            self._watch(own, owned)
            hooks = {name for name, each in own.items() if _are_hooks(name, each)}
            parts += self._describe_members(own, own.keys() - hooks, owned)
            for name in hooks if value is not self.layer else ():
                self._watched.append(own[name])
                if own[name] and "state_dict" not in name:
                    self._refused.setdefault("__call__", _has_hook(value))
        return tuple(parts)

    def _watch(self, content: Any, owned: bool) -> None:
        self._watched += [content, dict.values(content)] if isinstance(content, dict) else [content]
        if not owned:
            self._shared.append((content, copy.copy(content)))

    def _describe_members(
        self, members: Mapping[str, Any], names: Container[str], owned: bool
    ) -> Any:
        parts = []
        for name in filter(names.__contains__, members):
            try:
                parts.append((name, self._describe(members[name], owned)))
            except Unsupported as error:
                self._refused.setdefault(name, error)
        return parts

    def _describe_class(self, kind: type) -> Any:
        if package_of(kind) in LIBRARIES:
            self._named |= named_by_class(kind)
        if package_of(kind) in STATELESS - {"tann_pyg"} or not kind.__flags__ & _DEFINED_IN_PYTHON:
            return None
        self._watched.append(vars(kind).values())
        others = (*_NO_STEPS, "forward") if isinstance(self.layer, kind) else _NO_STEPS
        names = (
            name for name in vars(kind) if name in _SPECIAL_STEPS or not name.startswith(others)
        )
        fields = getattr(kind, "_fields", ())  # of a named tuple, whose items are described
        return tuple(self._describe_members(vars(kind), set(names) - {*fields}, owned=False))

    def _describe_function(self, function: FunctionType) -> Any:
        code = read_code(function.__code__)
        self._named |= code.names
        if code.effect:
            raise Unsupported(f"the cell's code {code.effect}")
        cells = function.__closure__ or ()
        self._watched.append(closure := _Live(lambda: [cell.cell_contents for cell in cells]))
        defaults = (function.__defaults__, *(function.__kwdefaults__ or {}).items())
        enclosed = self._describe((*closure, *defaults), names=sorted(code.names))
        found = self._describe_globals(function.__globals__, code.globals, sorted(code.names))
        return function.__code__, enclosed, found

    def _describe_globals(
        self, namespace: Mapping[str, Any], read: Iterable[str], names: Iterable[str]
    ) -> Any:
        present = [name for name in read if name in namespace]
        self._watched.append(values := _Live(lambda: map(namespace.get, present)))
        return self._describe(tuple(values), names=names)


@dataclass
class _Live:
    read: Callable[[], Iterable[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.read())


def _are_hooks(name: str, value: Any) -> bool:
    return name.startswith("_") and "_hooks" in name and isinstance(value, dict)


def _changes_unseen(value: Any) -> Unsupported:
    return Unsupported(f"the cell's code uses a {type(value).__name__}, which may change unseen")


def _has_hook(module: nn.Module) -> Unsupported:
    return Unsupported(f"the cell's {type(module).__name__} has a hook")
