"""The demo's data: functions from the standard library of the running Python."""

import ast
import sysconfig
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PACKAGES = (
    "asyncio",
    "email",
    "http",
    "importlib",
    "logging",
    "multiprocessing",
    "tkinter",
    "unittest",
    "urllib",
    "xml",
)
_MOST_PER_PACKAGE = 400
_FEWEST_NODES = 20  # below this come stubs and getters, which could be from anywhere

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def stdlib_functions() -> tuple[list[str], list[str]]:
    """Distinct functions and methods, without comments or docstrings, and the package of each."""
    root = Path(sysconfig.get_path("stdlib"))
    packages_of = defaultdict(set)
    for package in PACKAGES:
        for file in (root / package).rglob("*.py"):
            if {"test", "tests"}.isdisjoint(file.relative_to(root).parts):
                for function in _outermost_functions(ast.parse(file.read_bytes(), file)):
                    _strip_docstrings(function)
                    if len(list(ast.walk(function))) >= _FEWEST_NODES:
                        packages_of[ast.unparse(function)].add(package)

    # A checksum's order samples all of a package's modules, and is the same on every run.
    shuffled = sorted(packages_of, key=lambda source: (zlib.crc32(source.encode()), source))
    sources, labels = [], []
    for package in PACKAGES:
        own = [source for source in shuffled if packages_of[source] == {package}]
        sources += own[:_MOST_PER_PACKAGE]
        labels += [package] * len(own[:_MOST_PER_PACKAGE])
    if len(set(labels)) < 2:
        raise FileNotFoundError(
            f"The demo learns from the standard library's .py files, but {root} has too few."
        )
    return sources, labels


def _outermost_functions(node: ast.AST) -> Iterator[_Function]:
    """A nested function is left in its parent, or it could be in the test and the training set."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _outermost_functions(child)


def _strip_docstrings(function: _Function) -> None:
    for node in ast.walk(function):
        if isinstance(node, _Function | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
