"""Every Python snippet in the manual runs. A page's snippets share their names, in order."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """The files that the snippets speak of."""
    files = {"new.py": "while a: pass", "more/other.py": "b = 1"}
    for number in range(3):
        files[f"programs/sort/{number}.py"] = f"a{number} = sorted(b)"
        files[f"programs/search/{number}.py"] = f"a{number} = b.index(c)"
    files["timings.jsonl"] = '{"source": "a = 1", "label": 0.5}'
    fruit = ["140,red,crisp and sweet,apple", ",green,soft and juicy,pear"]
    files["fruit.csv"] = "\n".join(["weight,colour,note,kind", *fruit * 6, "90,red,small,apple"])
    files["basket.csv"] = "note,colour,weight\nvery juicy,green,170"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("users_files")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_snippets_run(page):
    names = {"__name__": "snippet"}
    for snippet in SNIPPET.findall(page.read_text()):
        exec(compile(snippet, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
