"""What a cell's Python code may read or do, by its bytecode."""

import dis
from dataclasses import dataclass
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

LIBRARIES = {"torch", "torch_geometric", "tann_pyg"}
STATELESS = LIBRARIES | {
    "_operator",
    "builtins",
    "collections",
    "functools",
    "math",
    "operator",
    "typing",
}
"""Packages whose functions depend on their arguments alone."""
_SIDE_EFFECTS = {"breakpoint", "input", "open", "print"}


@dataclass
class Reading:
    """What some code may touch."""

    names: set[str]
    """Of attributes and globals, and any text that may be one."""
    globals: list[str]
    effect: str | None


@cache
def read_code(code: CodeType) -> Reading:
    texts = (each for each in code.co_consts if isinstance(each, str))
    found = Reading({*code.co_names, *texts}, [], None)
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            found.globals.append(step.argval)
        if step.opname == "LOAD_GLOBAL" and step.argval in _SIDE_EFFECTS:
            found.effect = f"calls {step.argval}"
        elif step.opname == "IMPORT_NAME" and step.argval.partition(".")[0] not in STATELESS:
            found.effect = f"imports {step.argval}"
        elif step.opname == "STORE_GLOBAL" or (
            step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        ):
            found.effect = f"assigns to {step.argval}"
    for inner in (read_code(each) for each in code.co_consts if isinstance(each, CodeType)):
        found.names |= inner.names
        found.globals += inner.globals
        found.effect = found.effect or inner.effect
    return found


@cache
def named_by_class(kind: type) -> set[str]:
    """The members that a library's class has or uses."""
    methods = (each for each in vars(kind).values() if isinstance(each, FunctionType))
    return set(vars(kind)).union(*(each.__code__.co_names for each in methods)) - {
        "getattr",
        "vars",
    }


def package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return (name or "").partition(".")[0]
