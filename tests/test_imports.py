"""Imports run one way, as docs/architecture.md says."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx

import tann_pyg

PACKAGE = Path(tann_pyg.__file__).parent
# Each package may import those that it leads to.
ORDER = nx.DiGraph()
nx.add_path(ORDER, ["cli", "viz", "estimators", "io", "transforms", "convert", "data"])
nx.add_path(ORDER, ["estimators", "nn", "data"])


def imports(file):
    """For each name that the file imports from tann_pyg: its package, and whether that is lazy."""
    tree = ast.parse(file.read_bytes())
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    lazy = {node for function in functions for node in ast.walk(function)}
    here = ".".join(file.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), here)
                names = [f"{module}.{name}" for name in names]
            for package in {name.split(".")[1] for name in names if name.startswith("tann_pyg.")}:
                yield package, node in lazy


def test_each_package_has_its_place():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(ORDER)


def test_only_the_notebook_hook_imports_from_above():
    upward = [
        (package, imported, is_lazy, file.name)
        for package in ORDER
        for file in (PACKAGE / package).rglob("*.py")
        for imported, is_lazy in imports(file)
        if imported not in {package, "__version__", *nx.descendants(ORDER, package)}
    ]
    assert [found[:3] for found in upward] == [("data", "viz", True)], upward
