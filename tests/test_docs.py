"""The manual's snippets run, its links lead somewhere, and it builds with the API reference.

A page's snippets share their names, in order. Those fenced as `py` are other libraries' code.
A comment after `print(...)` is what that prints, and a `text` block after a snippet is all
that it prints.
"""

import ast
import io
import re
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

ROOT = Path(__file__).parent.parent
SNIPPET = re.compile(r"^```python\n(.*?)^```$(?:\s*^```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """The files that the snippets speak of."""
    files = {"new.py": "while a: pass", "more/other.py": "b = 1"}
    for number in range(3):
        files[f"programs/sort/{number}.py"] = f"names = sorted(people{number})"
        files[f"programs/search/{number}.py"] = f"a{number} = people.index(c)"
    files["timings.jsonl"] = '{"source": "a = 1", "label": 0.5}'
    fruit = ["140,red,crisp and sweet,apple", ",green,soft and juicy,pear"]
    files["fruit.csv"] = "\n".join(["weight,colour,note,kind", *fruit * 6, "90,red,small,apple"])
    files["basket.csv"] = "note,colour,weight\nsoft and juicy,green,170"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


def check_snippets(text):
    names = {"__name__": "snippet"}
    for snippet, shown in SNIPPET.findall(text):
        everything = ""
        for statement in ast.parse(snippet).body:
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(ast.Module([statement], []), "snippet", "exec"), names)
            everything += printed.getvalue()
            rest = snippet.splitlines()[statement.end_lineno - 1].encode()[
                statement.end_col_offset :
            ]
            if ast.unparse(statement).startswith("print(") and rest.strip():
                assert printed.getvalue().strip() == rest.decode().strip().removeprefix("# ")
        if shown:
            assert everything.split() == shown.split()


@pytest.mark.usefixtures("users_files")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_snippets_print_what_the_manual_shows(page):
    check_snippets(page.read_text())


@pytest.mark.parametrize("snippet", ["print(1)  # 2\n```", "print(1)\n```\n\n```text\n2\n```"])
def test_a_wrong_output_is_found(snippet):
    check_snippets("```python\n" + snippet.replace("2", "1"))
    with pytest.raises(AssertionError):
        check_snippets("```python\n" + snippet)


def test_the_readmes_first_snippet_needs_no_file_and_no_extra(tmp_path):
    snippet, shown = SNIPPET.search((ROOT / "README.md").read_text()).groups()
    extras = ("matplotlib", "pygraphviz", "tree_sitter")
    without = f"import sys; sys.path[0] = {str(ROOT)!r}; sys.modules |= dict.fromkeys({extras})\n"
    command = [sys.executable, "-c", without + snippet]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == shown


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = [
        text.content
        for opening, text in pairwise(MarkdownIt().parse(page.read_text()))
        if opening.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    def exists(link):
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        return target.exists() and (not anchor or anchor in anchors(target))

    spans = [
        span for block in MarkdownIt().parse(page.read_text()) for span in block.children or ()
    ]
    links = [span.attrs[key] for span in spans for key in ("href", "src") if key in span.attrs]
    return [link for link in links if not link.startswith(("http:", "https:")) and not exists(link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "a.md").write_text("# The `AAN`'s cells\n```python\n# comment\n```")
    good, bad = ["a.md#the-aans-cells", "#here"], ["a.md#comment", "#there", "c.md"]
    links = " ".join(f"[link]({link})" for link in good + bad)
    (tmp_path / "b.md").write_text(f"# Here\n{links} ![picture](d.svg)")
    assert broken_links(tmp_path / "b.md") == [*bad, "d.svg"]


@pytest.mark.filterwarnings("ignore:::(sphinx|myst_parser|docutils)")  # on their own deprecations
def test_the_manual_builds_and_the_reference_holds_each_public_name(tmp_path):
    warnings = io.StringIO()
    with docutils_namespace():
        docs = ROOT / "docs"
        app = Sphinx(docs, docs, tmp_path, tmp_path, "dummy", status=None, warning=warnings)
        app.build()
    assert app.env.found_docs >= {page.stem for page in docs.glob("*.md")}

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    public = {
        f"{package}.{name}": (name, id(getattr(import_module(package), name)))
        for package in settings["tool"]["setuptools"]["packages"]
        for name in getattr(import_module(package), "__all__", ())
    }
    listed = {public[name] for name in app.env.domains["py"].objects if name in public}
    assert [name for name in public if public[name] not in listed] == []
    assert warnings.getvalue() == ""
