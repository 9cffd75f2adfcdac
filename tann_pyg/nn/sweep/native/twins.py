"""Copies of a layer, for tracing it and for repeating a sweep as it was.

``copy.deepcopy`` would run users' methods, and refuses tensors that are no leaves.
"""

import copy
from operator import is_
from types import MethodType, SimpleNamespace
from typing import Any

from torch import Tensor, nn

from tann_pyg.nn.sweep.native.bytecode import LIBRARIES, package_of


def twin(value: Any, replaced: dict[int, Any]) -> Any:
    """A copy of a layer. ``replaced`` gives tensors' stand-ins by ``id``."""
    if id(value) in replaced or isinstance(value, Tensor):
        return replaced.get(id(value), value)
    if isinstance(value, tuple):
        items = [twin(each, replaced) for each in value]
        return value if all(map(is_, items, value)) else tuple.__new__(type(value), items)
    if isinstance(value, MethodType):
        return MethodType(value.__func__, twin(value.__self__, replaced))
    if not is_copied(value):
        return value
    is_container = isinstance(value, dict | list | set)
    made = replaced[id(value)] = copy.copy(value) if is_container else value.__new__(type(value))
    if isinstance(value, dict):
        dict.update(made, {key: twin(each, replaced) for key, each in dict.items(value)})
    elif isinstance(value, list):
        made[:] = [twin(each, replaced) for each in value]
    elif not is_container:
        vars(made).update({name: twin(each, replaced) for name, each in vars(value).items()})
    return made


def is_copied(value: Any) -> bool:
    """Containers, modules, and the user's plain objects, such as a set of options."""
    if isinstance(value, dict | list | set | nn.Module | SimpleNamespace):
        return True
    kind = type(value)
    is_plain = kind.__new__ is object.__new__ and bool(kind.__dictoffset__)
    return is_plain and package_of(kind) not in (*LIBRARIES, "logging")
