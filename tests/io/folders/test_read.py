import json
import os

import pytest
import torch

from tann_pyg import from_python
from tann_pyg.io import read_folder, read_programs


def test_the_first_folder_is_the_label_and_the_order_is_sorted(write, read):
    folder = write({"y/b.PY": "d", "x/deep/er/a.py": "b", "y/a.pyw": "c", "x/a.py": "a"})
    assert read(folder) == ([("a", "x"), ("b", "x"), ("c", "y"), ("d", "y")], [])


@pytest.mark.parametrize("options", [{}, {"names": False}])
def test_trees_are_those_of_from_python(write, options):
    source = "def f(a):\n    return a - 'é'\n"
    [tree], _ = read_folder(write({"x/a.py": source}), **options)
    expected = from_python(source, **options)
    assert tree.converter == expected.converter
    for domain in expected.domain_names:
        assert all(map(torch.equal, tree.payload(domain), expected.payload(domain)))


def test_source_is_decoded_as_python_decodes_it(write, read):
    files = {"x/a.py": b"# coding: latin-1\r\n\xe9\r\n", "x/b.py": "\ufeffü"}
    assert read(write(files)) == ([("é", "x"), ("ü", "x")], [])


def test_clutter_is_skipped_and_other_files_are_counted(write, read):
    clutter = [".git/a.py", "x/.a.py", "x/__pycache__/a.py", "__MACOSX/x/a.py", "~$labels.csv"]
    others = ["README", "x/a.txt", "x/b.TXT"]
    programs, lines = read(write(dict.fromkeys(["x/a.py", *clutter, *others], "a")))
    assert programs == [("a", "x")]
    assert lines == ["Passed over 3 files of other types (.txt: 2, no extension: 1)."]


def test_what_cannot_be_used_is_named_and_the_rest_is_read(write, read):
    folder = write({"x/a.py": "a\nb\nprint 'c'\n", "x/b.py": b"\0", "y/c.py": "c", "top.py": "t"})
    (folder / "y/link.py").symlink_to(folder / "gone.py")
    os.mkfifo(folder / "y/pipe.py")
    programs, lines = read(folder)
    assert programs == [("c", "y")]
    assert lines[0] == f"{folder}/top.py: it has no label"
    assert lines[1].startswith(f"{folder}/x/a.py:3: Missing parentheses")
    assert "b.py" in lines[2] and "null bytes" in lines[2]
    assert "link.py: there is no such file" in lines[3]
    assert lines[5:] == ["Left out 5 of 6 programs."]


def test_without_a_callback_there_is_one_warning_at_the_caller(write):
    with pytest.warns(UserWarning, match=r"(?s)b\.py:1: .*Left out 1 of 2") as caught:
        _, labels = read_folder(write({"x/a.py": "a", "y/b.py": "("}))
    assert labels == ["x"]
    assert [warning.filename for warning in caught] == [__file__]


def test_a_linked_folder_is_read_but_a_circle_is_not(write, read):
    folder = write({"x/a.py": "a", "../elsewhere/b.py": "b"})
    (folder / "y").symlink_to(folder.parent / "elsewhere")
    (folder / "x/back").symlink_to(folder)
    assert read(folder) == ([("a", "x"), ("b", "y")], [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x/a.txt": "a"}, r"Found no programs \(\.py.*<label>/<file>"),
        ({"a.py": "a"}, "a.py: it has no label.*<label>/<file>"),
        ({"x/a.py": "\n("}, r"1 left out, the first being .*a\.py:2"),
    ],
)
def test_nothing_to_read_is_an_error_with_its_cause(write, files, message):
    with pytest.raises(ValueError, match=message):
        read_folder(write(files))


@pytest.mark.parametrize("path", ["", "no/such/folder"])
def test_a_missing_path_is_an_error(path):
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        read_folder(path)


def test_read_programs_needs_no_labels_and_keeps_the_order_of_its_paths(write):
    records = "\n" + json.dumps({"source": "c"})
    folder = write({"in/a.py": "a", "in/labels.csv": "", "z.py": "z", "more.jsonl": records})
    lines = []
    paths = [folder / "z.py", folder / "more.jsonl", folder / "in"]
    names = [program.name for program in read_programs(*paths, report=lines.append)]
    assert names == [f"{folder}/z.py", f"{folder}/more.jsonl:2", f"{folder}/in/a.py"]
    assert lines == ["Passed over 1 file of other types (.csv: 1)."]
