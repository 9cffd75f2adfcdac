import re
import sysconfig

import pytest

from tann_pyg.cli.commands import demo
from tann_pyg.cli.commands.demo_data import stdlib_functions

BODY = "return [a + b for a, b in zip(x, y) if a > {}]"


@pytest.fixture
def stdlib(tmp_path, monkeypatch):
    """Stands in for the standard library: writes ``{path: source}`` into it."""
    real = sysconfig.get_path

    def stdlib(files):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(source)

    def get_path(name, *args, **kwargs):
        return str(tmp_path) if name == "stdlib" else real(name, *args, **kwargs)

    monkeypatch.setattr(sysconfig, "get_path", get_path)
    return stdlib


def test_only_distinct_outer_functions_are_kept_without_their_prose(stdlib):
    one, two, shared = (f"def f(x, y):\n    {BODY.format(number)}" for number in range(3))
    outer = f"def outer():\n\n    def inner(x, y):\n        {BODY.format(3)}"
    stdlib(
        {
            "email/a.py": f"{one}\n{one}  # twice\n{shared}\ndef stub(): pass",
            "email/tests/a.py": two,
            "xml/dom/a.py": f"{shared}\nclass A:\n  def outer():\n    'About xml.'\n"
            f"    def inner(x, y):\n      'More.'\n      {BODY.format(3)}",
            "other/a.py": two,
        }
    )
    assert stdlib_functions() == ([one, outer], ["email", "xml"])


def test_a_python_without_sources_gets_an_error(stdlib, fails):
    assert "has too few" in fails("demo")


def test_the_real_library_gives_enough_functions():
    sources, labels = stdlib_functions()
    assert len(set(sources)) == len(labels) > 2000
    assert len(set(labels)) >= 8


def test_the_baseline_sees_identifiers_numbers_and_punctuation():
    grams = demo.make_baseline(0)[0].build_analyzer()("a_B[1.5]")
    assert grams[:4] == ["a_B", "[", "1.5", "]"]
    assert grams[-1] == "[ 1.5 ]"


def test_the_demo_scores_both_models_on_unseen_functions(stdlib, run, quick):
    bodies = {"email": BODY, "xml": "while x.a < y.b: x.c(y.d, x.e, key=y[{}])"}
    stdlib(
        {
            f"{package}/a.py": "\n".join(f"def f(x, y):\n {body.format(n)}" for n in range(15))
            for package, body in bodies.items()
        }
    )
    status, out, err = run("demo", *quick)
    text = "\n".join(out)
    assert (status, err) == (0, [])
    assert "Training on 24 functions" in text and "Accuracy on 6 functions" in text
    assert re.search(r"NeuroTreeClassifier +100.0%.*\n.*LinearSVC.* 100.0%.*\n.* 50.0%", text)
    assert sum(line.endswith("right") for line in out) == 6
    nodes, merged = map(int, re.search(r"(?s)has (\d+) nodes.*leaves (\d+) nodes", text).groups())
    assert 10 < merged < nodes
