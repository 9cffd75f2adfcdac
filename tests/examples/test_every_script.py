"""No script under examples/ goes without a test."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]


def names_in(test):
    """What a test file imports, and its strings, with which it may start a script."""
    for node in ast.walk(ast.parse(test.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Constant):
            yield node.value


def test_a_test_imports_or_starts_each_script():
    named = {name for test in ROOT.glob("tests/**/test_*.py") for name in names_in(test)}
    scripts = [
        file.relative_to(ROOT)
        for file in sorted(ROOT.glob("examples/**/*.py"))
        if file.stem == "__main__" or '__name__ == "__main__"' in file.read_text()
    ]
    assert scripts

    def spellings(script):
        module = ".".join(script.with_suffix("").parts)
        return {module, module.removesuffix(".__main__"), script.as_posix(), script.name}

    assert [script.as_posix() for script in scripts if not spellings(script) & named] == []
