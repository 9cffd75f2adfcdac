"""Tab-separated output, with control characters and spreadsheet formulas escaped."""

import csv
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

# Control characters, line separators, marks that reorder a line, and undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def tell(message: str) -> None:
    """Print one line on standard error."""
    print(_escape(message), file=sys.stderr)


def print_line(line: str) -> None:
    """Print a result at once, also into a pipe."""
    print(_escape(line), flush=True)


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """Print tab-separated rows, in which a spreadsheet finds no formula."""
    writer = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    writer.writerows([_cell(text) for text in row] for row in rows)
    sys.stdout.flush()


def print_figures(figures: Mapping[str, str], indent: str = "") -> None:
    """Print names and values in two aligned columns."""
    width = max(map(len, figures))
    for name, value in figures.items():
        print(f"{indent}{name:<{width}}  {_escape(value)}")


def _escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def _cell(text: str) -> str:
    text = _escape(text)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
