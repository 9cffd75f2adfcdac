"""What programs write into the labels and comments of Newick: supports, and keys with values."""

import math
import re
from functools import reduce

from tann_pyg.convert.newick_syntax import COMMENT, COMMENT_DEPTH, NAME, NAN, NUMBER, START

_COMMENTS, _IS_NUMBER = re.compile(COMMENT).findall, re.compile(NUMBER).fullmatch
_NHX_PAIR = re.compile(r":([^:=]++)=([^:]*)")
_SET = reduce(lambda inner, _: rf"\{{(?:[^{{}}]++|{inner})*+\}}", range(COMMENT_DEPTH), "(?!)")
_BEAST_PAIR = re.compile(rf"""[&,]([^&,=]++)=({_SET}|"[^"]*+"|[^,]*)""")
_ASTRAL_PAIR = re.compile(r"[\[;]([^;=]++)=([^;\]]*)")
_IS_SUPPORT = re.compile(rf"{NUMBER}|{NAN}|-?").fullmatch


def unquoted(label: str) -> str:
    if label[0] == "'":
        return label[1:-1].replace("''", "'")
    return label[1:-1] if label[0] == label[-1] == '"' and label.count('"') == 2 else label


def details(
    first: re.Match[str], label: str | None, last: re.Match[str]
) -> tuple[str | None, float | None, list[tuple[str, str]]]:
    """A node's name, its support and its pairs, from its label and the comments round it."""
    is_clade, support, of_label = first is not last, None, list[tuple[str, str]]()
    if is_clade and label:
        label, support, of_label = _clade_label(label)
    if "[" not in first[0] and "[" not in last[0]:
        return label, support, of_label
    text, (start, end) = last.string, last.span(NAME if last[NAME] else START)
    opening = [*map(_data, _COMMENTS(first[0]))] if is_clade else []
    before = [*map(_data, _COMMENTS(text, last.start(), start))]
    after = [*map(_data, _COMMENTS(text, end, last.end()))]
    if is_clade and support is None:
        support = next((number for number, _ in before + after if number is not None), None)
    found = [*opening, *before, (None, of_label), *after]
    return label, support, [pair for _, pairs in found for pair in pairs]


def _clade_label(label: str) -> tuple[str | None, float | None, list[tuple[str, str]]]:
    """A clade's number is its support. IQ-TREE writes several, as ``80.5/100``; GTDB adds a name,
    as ``97:g__Alpha``; and ASTRAL writes pairs, as ``[pp1=0.93;q1=0.6]``."""
    if label[0] == "[" and label[-1] == "]" and "=" in label:
        return None, None, _data(label)[1] or _ASTRAL_PAIR.findall(label)
    if (support := as_number(label)) is not None:
        return None, support, []
    head, _, name = label.partition(":")
    first, *others = parts = head.split("/")
    if _IS_NUMBER(name) or not head.strip("-/") or not all(map(_IS_SUPPORT, parts)):
        return label, None, []
    pairs = [(f"support{place}", part) for place, part in enumerate(others, 2) if _IS_NUMBER(part)]
    return name.strip(), as_number(first), pairs


def _data(comment: str) -> tuple[float | None, list[tuple[str, str]]]:
    """A comment's support, as RAxML and NHX write it, and NHX's or BEAST's pairs."""
    text = comment[1:-1]
    if text.startswith("&&NHX"):
        pairs = _NHX_PAIR.findall(text)
        return as_number(dict(pairs).get("B", "")), [pair for pair in pairs if pair[0] != "B"]
    return as_number(text), _BEAST_PAIR.findall(text) if text.startswith("&") else []


def as_number(text: str) -> float | None:
    return value if _IS_NUMBER(text) and math.isfinite(value := float(text)) else None


def pair_tokens(key: str, value: str, names: bool) -> list[str]:
    """A pair as tokens. A number is also given to one digit, which similar numbers share."""
    if (number := as_number(value)) is not None:
        return [f"{key}={number!r}", f"{key}~{number:.1g}"]
    return [f"{key}={value.strip(chr(34))}" if names else key]
