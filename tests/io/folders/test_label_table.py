import csv
import io
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

FILES = {"src/a.py": "a", "src/b.py": "b"}


@pytest.mark.parametrize(
    "table",
    [
        "path,label\nsrc/b.py,x\nsrc/a.py,y\n",
        "\ufeffPath;LABEL\r\nsrc\\b.py;x\r\n.\\src\\a.py;y",
        "label\tFile Name\rx\tsrc/b.py\ry\tsrc/a.py\r",
        "Programs, by kind;;\n;;\n\nid;file;class\n1;src/b.py;x\n;;\n2;src/a.py;y\n\n",
        'sep=,\n"path", "label"\n"src/b.py", "x"\n src/a.py , y ,,\n',
        'file,category,notes,label\nsrc/b.py,1,"two\nlines",x\nsrc/a.py,2,,y\n',
        "src/b.py,x\nsrc/a.py,y\n",
        "Aufgabe;Datei\nx;src/b.py\ny;src/a.py\n",
        "path,label\nsrc/b.py,x\nsrc/a.py,y\n./src/b.py,x\n",
    ],
)
def test_tables_as_people_save_them(write, read, table):
    folder = write({**FILES, "Labels.CSV": table})
    assert read(folder) == read(folder / "Labels.CSV") == ([("b", "x"), ("a", "y")], [])


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.text("ab,;|\t\n\"' é", min_size=1).filter(str.strip), st.sampled_from(",;\t"))
def test_any_label_that_the_csv_module_writes_comes_back(write, read, label, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("path", "label"), ("a.py", label)])
    assert read(write({"a.py": "a", "t.csv": text.getvalue()})) == ([("a", label.strip())], [])


def test_a_comma_in_a_label_does_not_hide_the_tab_before_its_path(write, read):
    assert read(write({"a.py": "a", "t.tsv": "1,5\ta.py"})) == ([("a", "1,5")], [])


def test_accents_match_however_they_are_composed(write, read):
    table = "path,label\né.py,é\nu\u0308.py,e\u0301\n"
    folder = write({"e\u0301.py": "a", "ü.py": "b", "t.csv": table})
    assert read(folder) == ([("a", "é"), ("b", "é")], [])


def test_another_encoding_is_named_not_guessed(write, read):
    folder = write({"a.py": "a", "t.csv": "path,label\na.py,café\n".encode("cp1252")})
    with pytest.raises(ValueError, match=r"t\.csv:2: this is not utf-8 text.*--encoding"):
        read(folder)
    assert read(folder, encoding="cp1252") == ([("a", "café")], [])
    with pytest.raises(ValueError, match="no text encoding named 'ansii'"):
        read(folder, encoding="ansii")


def test_rows_and_files_that_do_not_pair_up_are_reported(write, read):
    table = "path,label\nsrc/a.py,x\nsrc/b.py\ngone.py,x\nnotes.txt,x\n"
    folder = write({**FILES, "c.py": "c", "notes.txt": "", "t.csv": table})
    assert read(folder) == (
        [("a", "x")],
        [
            f"{folder}/t.csv:3: it has no label",
            f"{folder}/c.py (not in t.csv): it has no label",
            f"{folder}/gone.py: there is no such file (listed at {folder}/t.csv:4)",
            "Left out 3 of 4 programs.",
            "Passed over 1 file of other types (.txt: 1).",
        ],
    )


def test_a_table_about_something_else_leaves_the_labels_to_the_folders(write, read):
    programs, lines = read(write({**FILES, "tasks.csv": "task,points\nsrc,3\n"}))
    assert programs == [("a", "src"), ("b", "src")]
    assert lines == ["Passed over 1 file of other types (.csv: 1)."]


@pytest.mark.parametrize("name", ["../out.py", "src\\..\\..\\out.py", "link.py", "{}/out.py"])
def test_a_table_cannot_reach_outside_its_folder(write, read, tmp_path, name):
    folder = write({**FILES, "../out.py": "c", "t.csv": f"path,label\n{name.format(tmp_path)},x"})
    (folder / "link.py").symlink_to(tmp_path / "out.py")
    with pytest.raises(ValueError, match=r"t\.csv:2: .* lies outside"):
        read(folder)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows"),
        ("path\nsrc/a.py\n", "which column holds their labels"),
        ("path,author,task\nsrc/a.py,1,2\n", "which column holds their labels"),
        ("path,label,Label\nsrc/a.py,x,y\n", ":1: two columns are named 'label'"),
        ("path,label\nsrc/a.py,x\nsrc/a.py,y\n", ":3: .*'y' here, but 'x' on line 2"),
        ("path,label\nsrc/a.py,1,5\n", ":2: this row has more cells"),
        ('path,label\nsrc/a.py,"x\nsrc/b.py,y\n', ":2: .*Check the quotes"),
        ("path,label\n,x\n", ":2: '' is not a path"),
    ],
)
def test_a_malformed_table_is_an_error_that_names_the_cause(write, read, table, message):
    with pytest.raises(ValueError, match=message):
        read(write({**FILES, "t.csv": table}))


def test_two_tables_are_a_question(write, read):
    folder = write({**FILES, "test.csv": "src/a.py,x", "train.csv": "src/b.py,y"})
    with pytest.raises(ValueError, match=r"several tables of labels: test\.csv, train\.csv"):
        read(folder)
    assert read(folder / "train.csv") == ([("b", "y")], [])


def test_a_path_that_the_locale_cannot_spell(write):
    folder = write({"é.py": "a", "t.csv": "path,label\né.py,x\nü.py,y"})
    script = (
        "import sys; from tann_pyg.io import read_folder\n"
        "print(read_folder(sys.argv[1], report=lambda line: print(ascii(line)))[1])"
    )
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", script, folder]
    out = subprocess.check_output(command, env=os.environ | ascii_locale, text=True).splitlines()
    assert "there is no such file" in out[0] and out[-1] == "['x']"
