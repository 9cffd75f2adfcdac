import json

import pytest


@pytest.fixture
def labels_of(write, read):
    def labels_of(labels, **options):
        text = "\n".join(json.dumps({"source": "a", "label": label}) for label in labels)
        programs, lines = read(write({"d.jsonl": text}), **options)
        return [label for _, label in programs], lines

    return labels_of


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([0, 7], [0, 7]),
        ([False, True], [False, True]),
        (["007", "7", "None"], ["007", "7", "None"]),
        ([1, "1", 1.0, True], ["1", "1", "1", "true"]),
    ],
)
def test_classes_keep_their_type_unless_types_are_mixed(labels_of, given, expected):
    assert repr(labels_of(given)) == repr((expected, []))


def test_labels_that_differ_only_in_case_are_pointed_out(labels_of):
    labels, [line] = labels_of(["sort", "Sort"])
    assert labels == ["sort", "Sort"]
    assert ":2: the labels 'Sort' and 'sort' differ only in letter case" in line


@pytest.mark.parametrize(
    ("given", "expected"),
    [(["1.5", 2, "-1e3"], [1.5, 2.0, -1000.0]), (["1,234", "2,5", "3"], [1.234, 2.5, 3.0])],
)
def test_numbers(labels_of, given, expected):
    assert labels_of(given, numeric=True) == (expected, [])


@pytest.mark.parametrize("given", [["1", "1,234"], ["2,5", "1.234"], [1, "inf"], [1, "3 ms"]])
def test_an_unclear_number_is_an_error_with_its_line_and_value(labels_of, given):
    with pytest.raises(ValueError, match=rf"d\.jsonl:2: .* not '{given[1]}'"):
        labels_of(given, numeric=True)


def test_spellings_of_one_number_merge_with_a_remark_but_folders_never(labels_of, write, read):
    codes = ["250", "250.0", "250.00"]
    labels, [line] = labels_of(codes)
    assert labels == ["250"] * 3 and ":2: the labels '250.0' and '250' are one number" in line
    folder = write({f"in/{code}/a.py": "a" for code in codes}) / "in"
    assert read(folder) == ([("a", code) for code in codes], [])
