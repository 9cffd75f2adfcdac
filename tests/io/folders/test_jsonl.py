import sysconfig

import pytest

from tann_pyg.io import read_folder, read_jsonl, read_programs

CLEAN = '{"source": "a", "label": "x"}\n{"source": "b", "label": "y"}\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n \r\n"),
        CLEAN.replace("source", "Source").replace('"x"', '" x "').rstrip(),
        CLEAN.replace('"a"', '"\\ufeffa # \u2028", "id": 1'),
    ],
)
def test_records_as_people_save_them(write, read, text):
    folder = write({"d.JSONL": text, "../d.txt": text})
    expected = ([("a", "x"), ("b", "y")], [])
    assert read(folder) == read(folder / "d.JSONL") == expected
    assert read(folder.parent / "d.txt", reader=read_jsonl) == expected


def test_a_syntax_error_has_the_line_of_the_record_and_that_of_its_source(write, read):
    text = CLEAN + '\n{"source": "c\\nc c", "label": "x"}\n{"source": "d", "label": null}'
    path, version = write({"d.jsonl": text}) / "d.jsonl", sysconfig.get_python_version()
    assert read(path) == (
        [("a", "x"), ("b", "y")],
        [
            f"{path}:5: it has no label",
            f"{path}:4: line 2 of its source: invalid syntax (parsed as Python {version})",
            "Left out 2 of 4 programs.",
        ],
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"source": "a", "lab', "this is not JSON"),
        pytest.param("[" * 100_000, "this is not JSON", id="deep"),
        ('["a", "x"]', "this is not a JSON object"),
        ('{"code": "a", "label": "x"}', r"there is no 'source', only \['code', 'label'\]"),
        ('{"source": "a"}', "there is no 'label'"),
        ('{"source": null, "label": "x"}', "'source' must be a string, not null"),
        ('{"source": "a", "label": ["x"]}', "'label' must be one string or number"),
    ],
)
def test_a_malformed_record_is_an_error_with_its_line(write, read, line, message):
    with pytest.raises(ValueError, match=rf"d\.jsonl:3: {message}"):
        read(write({"d.jsonl": CLEAN + line}))


def test_na_is_no_label_but_may_name_a_folder(write, read):
    folder = write({"d.jsonl": CLEAN.replace('"y"', '"NA"'), "in/NA/a.py": "a"})
    samples, lines = read(folder / "d.jsonl")
    assert samples == [("a", "x")] and lines[0].endswith("d.jsonl:2: it has no label")
    assert read(folder / "in") == ([("a", "NA")], [])


def test_an_empty_file_is_named_and_hides_no_other_samples(write):
    folder = write({"log.jsonl": " \n", "x/a.nwk": "(a,b);", "y/b.nwk": "(c,d);"})
    with pytest.raises(ValueError, match=r"log\.jsonl is empty\.$"):
        read_folder(folder / "log.jsonl")
    lines = []
    assert len([*read_programs(folder / "log.jsonl", folder / "x", report=lines.append)]) == 1
    assert lines[0] == f"{folder / 'log.jsonl'}: it is empty"
    assert read_folder(folder, report=lines.append)[1] == ["x", "y"]
