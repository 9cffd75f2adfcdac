"""Numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import NamedTuple

HOW_TO_WRITE = "Write every number like -1234.5, with no unit and no thousands separator"

_GAP = re.compile(r"|n/?a|n\.a\.|nan|null|none|missing|[-\u2013\u2014?.]|#[a-z/0]+[!?]|#n/a", re.I)
_UNIT = re.compile(r"[$€£¥₹]|%$")
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?(?:[eE][-+]?[0-9]{1,2})?")
_LONGEST = 400  # characters of a numeral; the largest float has 309 digits


def _form(point: str, groups: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{groups} ']\d{{3}})+|\d+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?")


_FORMS = {",": _form(",", "."), ".": _form(".", ",")}
_MARKS = {
    ",": str.maketrans(",", ".", ". '"),
    ".": str.maketrans("", "", ", '"),
}


class Numeral(NamedTuple):
    readings: dict[str, float]
    """The value under each decimal mark that fits. ``1,234`` has two, and a word has none."""
    digits: str
    unit: str


class Notation(NamedTuple):
    """What some numerals prove about the way in which they were written."""

    mark: str | None = None
    groups: bool = False

    @classmethod
    def of(cls, numerals: Iterable[Numeral]) -> "Notation":
        proofs = [
            (mark, each.digits)
            for each in numerals
            if len(each.readings) == 1
            for mark in each.readings
        ]
        mark = min((mark for mark, _ in proofs), default=None)  # a comma, if there are both
        return cls(mark, any(_has_groups(digits, mark) for mark, digits in proofs))

    def read(self, numeral: Numeral) -> float | None:
        """The value, or ``None`` if there is none or it is in doubt."""
        mark = self.mark or "."
        if _has_groups(numeral.digits, mark) and not self.groups:
            return None
        return numeral.readings.get(mark)


def is_gap(text: str) -> bool:
    """Whether this stands for a missing number, as ``NA`` and ``#DIV/0!`` do."""
    return _GAP.fullmatch(text) is not None


def parse_numeral(text: str) -> Numeral:
    # NFKC makes full-width digits and no-break spaces plain, but would also turn 10² into 102.
    if len(text) > _LONGEST or (not text.isascii() and "No" in map(unicodedata.category, text)):
        return Numeral({}, text, "")
    digits = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    unit = found[0] if (found := _UNIT.search(digits)) else ""
    digits = digits.replace(unit, "", 1).strip()
    readings = {
        mark: value / 100 if unit == "%" else value
        for mark, form in _FORMS.items()
        if form.fullmatch(digits) and math.isfinite(value := float(digits.translate(_MARKS[mark])))
    }
    return Numeral(readings, digits, unit)


def read_numerals(numerals: list[Numeral], around: Notation | None = None) -> list[float | None]:
    """A column's values. What it leaves in doubt is settled by the columns ``around`` it.

    A numeral with another currency than the first one's, or a percentage among plain numbers,
    has no value.
    """
    own = Notation.of(numerals)
    notation = around if around and own.mark in (None, around.mark) else own
    unit = next((each.unit for each in numerals if each.readings), "")
    return [notation.read(each) if each.unit == unit else None for each in numerals]


def read_plain(cells: Sequence[str]) -> list[float | None] | None:
    """A column's values at once, if it has numbers as programs write them, and else only gaps."""
    gaps = set()
    for cell in filterfalse(_PLAIN.fullmatch, cells):
        if not is_gap(cell):
            return None
        gaps.add(cell)
    if gaps.issuperset(cells):
        return None
    return [None if cell in gaps else float(cell) for cell in cells]


def _has_groups(digits: str, mark: str) -> bool:
    return ("." if mark == "," else ",") in digits
