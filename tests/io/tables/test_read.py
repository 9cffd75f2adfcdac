import csv
import io
import json
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tann_pyg.io import read_table, read_table_for

CLEAN = 'size,note,kind\n1.5,"ripe, red",a\n,plain,b\n'
ROWS = [{"size": 1.5, "note": "ripe, red"}, {"size": None, "note": "plain"}]


@pytest.fixture
def table(write):
    def table(content, label="kind", name="t.csv", **options):
        options.setdefault("report", lambda _: None)
        return read_table(write({name: content}) / name, label, **options)

    return table


@pytest.fixture
def again(write):
    """Reads a text as a model that was trained on the given table would."""

    def again(trained, text, *label, name="new.txt", **options):
        columns = {key: type(value) for key, value in trained.rows[0].items()}
        model = SimpleNamespace(columns_=columns, layout_=trained.layout)
        return read_table_for(model, write({name: text}) / name, *label, **options)

    return again


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffKIND ;note;size\r\na;ripe, red;1,5\r\n;;\r\nb;plain;n/a",
        "Fruit\n\nsize\tnote\tkind\r1.5\tripe, red\ta\r?\tplain\tb\r",
        'kind,,\nsize, note, kind,\n15e-1, "ripe, red", a,\nsize, note, kind,\n#N/A,plain,b,\n',
        ',id,size,note,kind,all\n0,7,1.5,"ripe, red",a,x\n1,9,,plain,b,x\n',
        '{"size": 1.5, "note": "ripe, red", "kind": "a"}\n\n{"Note": "plain", "kind": "b"}',
    ],
)
def test_tables_as_people_save_them(table, text):
    assert table(text, name="no extension")[:2] == (ROWS, ["a", "b"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.text("ab,;|\t\n\"' é", min_size=1).filter(str.strip), st.sampled_from(",;\t"))
def test_any_text_that_the_csv_module_writes_comes_back(table, note, separator):
    assume(separator != "\t" or not {"\t", "\n"} <= set(note))  # may be rows with bare quotes
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("kind", "note"), ("a", note), ("b", "z")])
    assert table(text.getvalue()).rows == [{"note": note.strip()}, {"note": "z"}]


@pytest.mark.parametrize("notes", [['"Hi" you, there', 'a "b', "c"], ['"open', "a, b", 'shut"']])
def test_bare_quotes_between_tabs_join_no_rows(table, notes):
    text = "".join(f"{label}\t{note}\n" for label, note in zip("aba", notes, strict=True))
    assert table(text, 1, "sms", header=False).rows == [{"2": note} for note in notes]


def test_quotes_that_could_also_join_two_rows_are_pointed_out(table):
    lines = []
    assert len(table('kind\tnote\na\t"open\nb\tshut"', report=lines.append).rows) == 2
    assert ":2: quotes are read as text" in lines[0]


def test_a_long_cell_leaves_the_limit_of_the_csv_module_alone(table):
    limit = csv.field_size_limit()
    assert limit == 2**17
    assert len(table(f"kind,note\na,{'x' * 2 * limit}\nb,y").rows[0]["note"]) == 2 * limit
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,200", "1,234.5"], [1200, 1234.5]),
        (["1.200", "1.234,5"], [1200, 1234.5]),
        (["1\xa0234,5", "\u22123", "\uff17"], [1234.5, -3, 7]),
        (["$5", "-$1.50"], [5, -1.5]),
        (["50%", "NA"], [0.5, None]),
        (["007", "12"], ["007", "12"]),
        (["NA", "DE"], ["NA", "DE"]),
        (["1", "2", "2", "3+", "3+"], ["1", "2", "2", "3+", "3+"]),
    ],
)
def test_a_columns_values(table, cells, expected):
    rows = table("x;kind\n" + "".join(f"{cell};a\n" for cell in cells)).rows
    assert [row["x"] for row in rows] == expected


@pytest.mark.parametrize("cell", ["1,234", "about 3", "(3)", "inf", "1e999", "5%", "10²"])
def test_an_unclear_number_stops_it_unless_the_column_is_text(table, cell):
    text = f"x;kind\n1;a\n2;b\n{cell};a"
    with pytest.raises(ValueError, match=r"t\.csv:4: column 'x' .* --text 'x'"):
        table(text)
    assert [row["x"] for row in table(text, text=["x"]).rows] == ["1", "2", cell]


def test_a_point_is_in_doubt_beside_another_columns_decimal_comma(table):
    with pytest.raises(ValueError, match=r"'1\.200' is not clearly"):
        table("x;y;kind\n1.200;2,5;a\n7;3;b")


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        (CLEAN, "class", "no column 'class'. Its columns are 'size', 'note', 'kind'.*--no-header"),
        ("Title\nx;y\n1;2\n3;4", "z", "Its columns are 'x', 'y'"),
        ('{"x": 1, "y": 2}', "z", r"Its columns are 'x', 'y'\.$"),
        ("ham\tHi\nspam\tWin\nspam\tFree", "spam", "on line 2 that is a value.*--no-header"),
        ("0.5,1\n0.7,0\n0.2,1", "1", "on line 1 that is a value.*--no-header"),
        ("x,x,kind\n1,2,a\n3,4,b", "kind", "two columns are named 'x'"),
        ("x,kind\n1,5,a", "kind", ":2: this row has more cells"),
        ("kind,x\na,1\nb", "kind", ":3: this row, 'b', has fewer cells"),
        ('x,kind\n"1,a\n2,b', "kind", ":2: .*Check the quotes"),
        ("x,kind\n", "kind", "no rows"),
        ("x,kind\n1,\n2,", "kind", "holds no labels"),
        (" \n", "kind", "is empty"),
        ("id,kind\n1,a\n2,b", "kind", "no column to learn from"),
        ("path,kind\na.py,a\nb.py,b", "kind", "lists programs"),
        ('{"x": [1], "kind": "a"}', "kind", ":1: 'x' holds a list"),
        ("x,kind\n1,café".encode("latin-1"), "kind", ":2: .*latin-1.*--encoding"),
    ],
)
def test_an_error_names_the_cause(table, text, label, message):
    with pytest.raises(ValueError, match=message):
        table(text, label, "t")


def test_a_json_array_is_named_as_such(table):
    with pytest.raises(ValueError, match="JSON array"):
        table(json.dumps(ROWS, indent=2), name="t.json")


def test_what_is_left_out_is_reported(table):
    lines = []
    text = "Fruit\nkind,x,UserId,paid,\na,1,1,5,spill\n,2,2,6,\nb,3,3,7,\nSource: a shop,,,,"
    result = table(text, ignore=["X"], report=lines.append)
    assert result[:3] == ([{"paid": 5}, {"paid": 7}], ["a", "b"], [3, 5])
    assert [line.split("t.csv")[-1] for line in lines] == [
        ": passed over 1 row above the header on line 2.",
        ":4: it has no label",
        ":6: it holds nothing but 'Source: a shop'",
        ": column 5 is no input: it has no name.",
        ": column 'UserId' is no input: it only numbers the samples. "
        "To use it, pass --keep 'UserId'.",
        "Left out 2 of 4 rows.",
    ]


def test_with_no_header_a_counter_is_no_input_and_a_header_is_pointed_out(table):
    text = "".join(f"{number},v{number % 3},{number // 10}\n" for number in range(20))
    assert list(table(text, 3, header=False).rows[0]) == ["2"]
    lines = []
    table("note,kind\n" + "x,a\ny,b\n" * 10, 2, header=False, report=lines.append)
    assert "If it is a header" in lines[0]


def test_numeric_labels(table):
    assert table("x;y\n1;2,5\n2;NA\n3;4", "y", numeric=True).labels == [2.5, 4]


@pytest.mark.parametrize(
    ("text", "header"),
    [
        (CLEAN, None),
        ("NOTE;more;size\nripe, red;1;1,5\nplain;2;", None),
        ('{"note": "ripe, red", "size": 1.5, "tags": []}\n{"note": "plain"}', None),
        ('1.5,"ripe, red"\n,plain', False),
        ('1.5,"ripe, red",a\n,plain,', False),
    ],
)
def test_new_rows_with_or_without_the_label(table, again, text, header):
    assert again(table(CLEAN), text, header=header).rows == ROWS


def test_new_rows_keep_the_types_of_training(table, again):
    trained = table(CLEAN)
    assert again(trained, "note,size\n12,3").rows == [{"size": 3, "note": "12"}]
    with pytest.raises(ValueError, match=":2: column 'size' holds numbers, but 'big'"):
        again(trained, "note,size\nx,big")
    with pytest.raises(ValueError, match=r"no column 'size'\. Its columns are 'note', 'kind'"):
        again(trained, "note,kind\nx,a")
    with pytest.raises(ValueError, match="3 with the label, or 2 without"):
        again(trained, "1,2,3,4", header=False)
    with pytest.raises(ValueError, match="'note' is an input"):
        again(trained, CLEAN, "note")


def test_a_single_column_of_text_is_not_cut_at_its_commas(table, again):
    notes = ["Hi, you", '"Well, no']
    numbered = table("a\tone\nb\ttwo", 1, header=False)
    assert again(numbered, "\n".join(notes)).rows == [{"2": note} for note in notes]
    assert again(numbered, "b\tHi, you", 1)[:2] == ([{"2": "Hi, you"}], ["b"])
    named = table("kind,note\na,one\nb,two")
    assert again(named, "\n".join(["note", *notes])).rows == [{"note": note} for note in notes]


def test_columns_that_give_the_label_away_are_no_input_unless_listed(table):
    labels = ["a"] * 20 + [""] + ["b"] * 19
    text = "No.,copy,code,kind\n" + "".join(
        f"{n + 501},{label.upper() if n else 'B'},{label}x,{label}\n"
        for n, label in enumerate(labels)
    )
    assert list(table(text).rows[0]) == ["code"]
    assert list(table(text, keep=["no."], text=["copy"]).rows[0]) == ["No.", "copy", "code"]
    assert list(table(text, ignore=["copy", "code"]).rows[0]) == ["No."]


def test_na_is_no_label_but_none_is(table):
    cells = ["none", "NA", "-", "#N/A", "Na", "NaN", "?"]
    text = "x,kind\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))
    assert table(text).labels == ["none", "-", "Na"]


def test_a_target_is_read_in_the_notation_of_the_inputs(table, again):
    trained = table("x;y\n1,5;950\n1.003,5;1.200", "y", numeric=True)
    assert trained.labels == [950, 1200]
    assert again(trained, "x;y\n7;12.500", "y", numeric=True).labels == [12500]


@pytest.mark.parametrize(
    ("trained", "new", "expected"),
    [
        ("1.200,5", "8.500", 8500),
        ("1.200,5", "8.5", 8.5),
        ("1,200.5", "8,500", 8500),
        ("2,5", "8,500", 8.5),
        ("2.5", "8.500", 8.5),
        ("2.5", "8,5", 8.5),
        ("$5", "8", 8),
        ("2,5", "8.500", "not clearly one"),
        ("45%", "10", "its unit was %"),
        ("45", "10%", "its unit was none"),
        ("$5", "€5", r"its unit was \$"),
    ],
)
def test_a_new_number_is_read_in_the_notation_of_training(table, again, trained, new, expected):
    trained = table(f"x;kind\n{trained};a\n;b")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            again(trained, f"x\n{new}")
    else:
        assert again(trained, f"x\n{new}").rows == [{"x": expected}]


def test_another_column_shows_that_a_new_file_has_another_notation(table, again):
    trained = table("x;y;kind\n1.200,5;2,5;a\n3;4;b")
    assert again(trained, "x,y\n8.500,2.5").rows == [{"x": 8.5, "y": 2.5}]
    assert again(trained, '{"x": 8.125, "y": 2}').rows == [{"x": 8.125, "y": 2}]


def test_records_that_share_no_keys_are_refused(table):
    text = "".join(f'{{"word{number}": 1, "kind": "a"}}\n' for number in range(4000))
    with pytest.raises(ValueError, match="4,000 rows and 4,001 columns, nearly all of them empty"):
        table(text, name="t.jsonl")


def test_a_headers_empty_tail_takes_no_room(table):
    assert table("x,kind" + "," * 16_000 + "\n1,a\n2,b").layout.names == ["x", "kind"]


def test_a_header_below_the_first_rows_is_named_as_the_cause(table):
    with pytest.raises(ValueError, match="must stand in the first 100 rows"):
        table("note\n" * 100 + CLEAN)
