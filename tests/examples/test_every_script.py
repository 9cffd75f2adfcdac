"""Each script under examples/ has a test, and starts from the command line."""

import ast
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): file
    for file in sorted(ROOT.glob("examples/**/*.py"))
    if '__name__ == "__main__"' in file.read_text("utf-8")
}
WITH_OPTIONS = [name for name, file in SCRIPTS.items() if "__doc__" in file.read_text("utf-8")]


def imports_of(test):
    """The modules that a test file imports. The linter sees to it that it also uses them."""
    for node in ast.walk(ast.parse(test.read_bytes())):
        match node:
            case ast.ImportFrom(module, names):
                yield from (module, *(f"{module}.{alias.name}" for alias in names))
            case ast.Call(
                ast.Name("script" | "import_module") | ast.Attribute(attr="import_module"),
                [ast.Constant(module)],
            ):
                yield module


def test_a_test_imports_each_script():
    imported = {name for test in ROOT.glob("tests/**/test_*.py") for name in imports_of(test)}
    assert len(SCRIPTS) > 10 and SCRIPTS.keys() - imported == set()


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_a_script_shows_its_help(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(SCRIPTS[name].parent)
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    try:
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(SCRIPTS[name]), run_name="__main__")
    except ModuleNotFoundError as error:
        if error.name != "transformers":
            raise
        pytest.skip("the script needs transformers")
    assert capsys.readouterr().out.startswith("usage:")
