"""Valid input gives the values that were written, and any other an error that names the file."""

import csv
import io
import json
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from tann_pyg.io import read_folder, read_programs, read_table, read_table_for
from tann_pyg.io.tables import columns
from tann_pyg.io.tables.grid import Grid

many = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 30)))

NUMERALS = [
    "0",
    "1",
    "2",
    "-3",
    "1.5",
    "2,5",
    "1.200",
    "1,234.5",
    "007",
    "1e9",
    "1e999",
    "$5",
    "5%",
]
NUMERALS += ["", "NA", "-", "0.25", "\uff17", "10²", "9" * 400]
WORDS = ["x", "X", "y", "id", "path", "label", "a", "b c", "a.py", "x/b.py", "c.nwk", "..", "é.py"]
WORDS += ['"', '"a,b"', '"a\nb"', " ", "\0", "\x1f", "\ufeff", "\u2028", "n" * 300 + ".tre"]
cells = st.sampled_from(NUMERALS + WORDS) | st.text(max_size=3)
values = st.recursive(
    cells | st.none() | st.booleans() | st.floats() | st.sampled_from([0, 1, 10**400, "\ud800"]),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=2,
)


@st.composite
def separated(draw, cells=cells, headers=([], ["x", "y"], ["path", "label"], ["y", "x", "X", ""])):
    header = draw(st.sampled_from(headers))
    width = len(header) or draw(st.integers(1, 3))
    row = st.lists(cells, min_size=width, max_size=width + draw(st.integers(0, 1)))
    rows = [header, *draw(st.lists(row, max_size=5))]
    separator, end = draw(st.sampled_from(",;\t| ")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return end.join(map(separator.join, rows))


def records(**required):
    keys = dict.fromkeys(["X", " y", "", "language", "Label"], values)
    lines = st.fixed_dictionaries(required, optional=keys).map(json.dumps)
    return st.lists(lines | lines | values.map(json.dumps), max_size=4).map("\n".join)


def attempt(files, read):
    """``read(folder)``, or ``None`` after a clear error."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        try:
            return read(Path(folder))
        except (ValueError, OSError) as error:
            assert folder in str(error), repr(error)


def check_samples(files, numeric):
    found = attempt(files, lambda folder: read_folder(folder, numeric=numeric, report=len))
    assert found is None or len(found[0]) == len(found[1]) > 0
    assert attempt(files, lambda folder: list(read_programs(folder, report=len))) != []


@many
@given(
    separated() | records(x=values, y=values) | st.binary(max_size=9),
    separated(),
    st.sampled_from(["t.csv", "t.tsv", "t", "t.jsonl"]),
    st.booleans(),
    st.booleans(),
)
def test_tables(first, second, name, header, numeric):
    def read(folder):
        label, options = "y" if header else 1, {"numeric": numeric, "report": len}
        table = read_table(folder / name, label, header=header, **options)
        assert len(table.rows) == len(table.labels) == len(table.lines) > 0
        kinds = {
            key: str if any(type(row[key]) is str for row in table.rows) else float
            for key in table.rows[0]
        }
        model = SimpleNamespace(columns_=kinds, layout_=table.layout)
        return read_table_for(model, folder / "new", **options).rows

    assert attempt({name: first, "new": second}, read) != []


@many
@given(st.lists(st.tuples(*[st.sampled_from(NUMERALS)] * 2), min_size=1, max_size=3))
def test_plain_numbers_are_read_as_any_others(rows):
    def read():
        grid = Grid(Path("t"), ["x", "y"], list(enumerate(map(list, rows))), ";")
        try:
            return columns.typed_columns(grid, dict.fromkeys("xy"), {})[0]
        except ValueError as error:
            return str(error)

    with mock.patch.object(columns, "_read_plain", return_value=None):
        expected = read()
    assert read() == expected


@many
@given(records(source=values, label=values), st.booleans())
def test_records(text, numeric):
    check_samples({"d.jsonl": text}, numeric)


NAMES = ["a.py", "x/b.py", "y/c.py", "c.nwk", "x/d.tre", "y/e.txt", "t.txt", "y/f.json", "g.json"]
NAMES += ["x/g.gml", "y/h.graphml", "x/node_modules/i.js", "S_A.txt"]
CONTENTS = ["", "a", "(", "(a,b);", "(1 (2 a) (3 b))", "( (a b))", "[1]", "{}", b"\xff\xfe(\0"]
CONTENTS += ['{"source": "a", "label": 1}', "graph [ node [ id 0 ] ]", "graph [ ]", "<graphml/>"]


@many
@given(
    st.dictionaries(st.sampled_from(NAMES), st.sampled_from(CONTENTS), max_size=5),
    st.dictionaries(st.sampled_from(["l.csv", "m.tsv"]), separated(), max_size=1),
    st.booleans(),
)
def test_folders(files, tables, numeric):
    check_samples(files | tables, numeric)


TU = {"A": "1,2\n2,1", "graph_indicator": "1\n1\n2", "graph_labels": "0\n1"}
TU |= {"node_labels": "0\n1\n0", "edge_attributes": "1\n2", "graph_attributes": "1\n2"}
numbers = st.sampled_from(
    [*"01122334", "-1", "1.5", "nan", "1e18", "1e39", "", '"', '""', "a", "\f"]
)


@many
@given(st.sampled_from(list(TU)), separated(numbers, [[]]), st.booleans())
def test_tu(part, text, numeric):
    check_samples({f"S_{name}.txt": each for name, each in (TU | {part: text}).items()}, numeric)


def written(files, read):
    """``read(folder)``, which must not fail."""
    result = attempt(files, read)
    assert result is not None, files
    return result


@st.composite
def saved(draw, rows):
    """The rows as a spreadsheet might save them, perhaps below a title."""
    text = io.StringIO()
    separator, end = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n"]))
    above = draw(st.sampled_from([[], [[]], [["A title"], []]]))
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(above + rows)
    return draw(st.sampled_from(["", "\ufeff"])) + text.getvalue()


classes = st.lists(st.sampled_from(["a", "b c", "é", "1,5", "007"]), min_size=1, max_size=4)


@many
@given(classes, st.data())
def test_a_valid_table_gives_its_values(labels, data):
    rows = [{"x": number - 0.5, "note": f'a, "b"; {number}'} for number in range(len(labels))]
    cells = [[*row.values(), label] for row, label in zip(rows, labels, strict=True)]
    text = data.draw(saved([["x", "note", "Y"], *cells]))
    table = written({"t.csv": text}, lambda folder: read_table(folder / "t.csv", "y", report=len))
    assert table[:2] == (rows, labels)


@many
@given(classes, st.sampled_from(["folders", "table", "no header", "records"]), st.data())
def test_valid_programs_keep_their_labels_in_every_layout(labels, layout, data):
    samples = [(label, f"v{number}") for number, label in enumerate(labels)]
    files = {f"{label}/{name}.py": name for label, name in samples}
    if layout == "records":
        lines = (json.dumps({"source": name, "label": label}) for label, name in samples)
        files = {"d.jsonl": "\n".join(lines)}
    elif layout != "folders":
        rows = [["label", "path"]] * (layout == "table") + [[y, f"{n}.py"] for y, n in samples]
        files = {f"{name}.py": name for _, name in samples} | {"t.csv": data.draw(saved(rows))}
    trees, found = written(files, lambda folder: read_folder(folder, report=len))
    names = [tree.strings[tree.payload("name")[0][0]] for tree in trees]
    assert sorted(zip(found, names, strict=True)) == sorted(samples)


@many
@given(st.lists(st.integers(-9, 9), min_size=2, max_size=2), st.sampled_from([",", ", ", "\t"]))
def test_a_valid_tu_folder_gives_its_labels(labels, separator):
    parts = TU | {"graph_labels": "\n".join(map(str, labels))}
    files = {f"S_{name}.txt": text.replace(",", separator) for name, text in parts.items()}
    assert written(files, read_folder)[1] == labels
