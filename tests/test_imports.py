"""Imports run one way, as docs/architecture.md says."""

import ast
import tomllib
from pathlib import Path

import networkx as nx

import tann_pyg

PACKAGE = Path(tann_pyg.__file__).parent
# Each package may import those that it leads to.
ORDER = nx.DiGraph()
nx.add_path(ORDER, ["cli", "viz", "estimators", "io", "transforms", "convert", "data", "utils"])
nx.add_path(ORDER, ["estimators", "nn", "data"])
FILES = {package: list((PACKAGE / package).rglob("*.py")) for package in ORDER}


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "tann_pyg" and name[1:])


def test_each_package_has_its_place():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(ORDER)


def test_each_folder_is_installed():
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    folders = {file.parent for files in FILES.values() for file in files} | {PACKAGE}
    names = {".".join(folder.relative_to(PACKAGE.parent).parts) for folder in folders}
    assert set(settings["tool"]["setuptools"]["packages"]) == names


def test_no_import_runs_upwards():
    upward = [
        (file, imported)
        for package, files in FILES.items()
        for file in files
        for imported in imported_packages(file)
        if imported not in {package, "__version__", *nx.descendants(ORDER, package)}
    ]
    assert upward == []
