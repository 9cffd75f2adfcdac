import csv
import io

from tann_pyg.cli.output import print_rows, tell


def test_text_stays_in_its_cell_and_is_no_formula(capsys):
    cells = {
        "a\tb\nc\u2028": r"a\tb\nc\u2028",
        "\x1b[31m\udcff": r"\x1b[31m\udcff",
        '"quoted': '"quoted',
        "=1+1": "'=1+1",
        " @sum": "' @sum",
        "-1+2": "'-1+2",
        "-1.5e-3": "-1.5e-3",
        "café 木": "café 木",
    }
    print_rows([list(cells)])
    out = capsys.readouterr().out
    assert list(csv.reader(io.StringIO(out), delimiter="\t")) == [list(cells.values())]
    assert out.count("\t") == len(cells) - 1


def test_a_message_is_one_line_on_stderr(capsys):
    tell("a\r\nb")
    assert capsys.readouterr() == ("", "a\\r\\nb\n")
