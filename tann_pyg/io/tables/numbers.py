"""Numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

HOW_TO_WRITE = "Write every number like -1234.5, with no unit and no thousands separator"

_NO_VALUE = re.compile(r"|NA|na|NaT|\?|(?i:n/a|n\.a\.|<na>|nan|null|#n/a|#[a-z/0]+[!?])")
_NO_NUMBER = re.compile(r"na|none|missing|[-\u2013\u2014.]", re.I)
_UNIT = re.compile(r"[$€£¥₹]|%$")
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
    """The way in which a column's numbers are written, as far as its cells prove it."""

    mark: str | None = None
    groups: bool = False
    unit: str = ""

    @classmethod
    def of(cls, numerals: Collection[Numeral]) -> "Notation":
        proofs = [
            cls(mark, _has_groups(each.digits, mark))
            for each in numerals
            if len(each.readings) == 1
            for mark in each.readings
        ]
        return cls(unit=next((each.unit for each in numerals if each.readings), "")).beside(proofs)

    def beside(self, others: Collection["Notation"]) -> "Notation":
        """With what it leaves open settled by the others. Among those, a decimal comma wins."""
        mark = self.mark or min((each.mark for each in others if each.mark), default=None)
        groups = any(each.groups for each in (self, *others) if each.mark == mark)
        return Notation(mark, groups, self.unit)

    def read(self, numeral: Numeral) -> float | None:
        """The value, or ``None`` if there is none, it is in doubt or it has another unit."""
        mark = self.mark or "."
        if numeral.unit != self.unit or (_has_groups(numeral.digits, mark) and not self.groups):
            return None
        return numeral.readings.get(mark)


def is_gap(cell: str, numeric: bool = True) -> bool:
    """Whether a cell stands for a missing value, as ``NA`` and ``#DIV/0!`` do.

    ``none`` or ``-`` is a gap among numbers, but may well be a class.
    """
    return bool(_NO_VALUE.fullmatch(cell) or (numeric and _NO_NUMBER.fullmatch(cell)))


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


def _has_groups(digits: str, mark: str) -> bool:
    return ("." if mark == "," else ",") in digits
