"""Phylogenetic trees in the Newick format."""

import math
import re
from collections.abc import Iterator
from functools import reduce

import numpy as np
import torch

from tann_pyg.convert.building import build_tree, described, measurements, present
from tann_pyg.convert.text import as_text, error_at, line_starts, only_tree
from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array

_COMMENT_DEPTH = 8
_COMMENT = reduce(lambda inner, _: rf"\[(?:[^\[\]]++|{inner})*+\]", range(_COMMENT_DEPTH), "(?!)")
_GAP = rf"\s*+(?:{_COMMENT}\s*+)*+"
_LETTER = r"[^\s()\[\]:;,]"
_LABEL = (
    r"'(?:[^']|'')*+'"
    r'|"[^"\n]*+"(?=\s*+(?:[,:;)\[]|\Z))'
    rf"|(?!'){_LETTER}++(?:[^\S\n]++{_LETTER}++)*+"
)
_NUMBER = r"[+-]?+(?:[0-9]++(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+"
# A clause is `label:length`, of which either part may be missing, and the mark that follows.
_CLAUSE = re.compile(
    rf"{_GAP}()(?:({_LABEL}){_GAP})?+(?::{_GAP}({_NUMBER})(?![^\S\n]*+{_LETTER}){_GAP})?+(.?)"
)
_START, _NAME, _LENGTH, _MARK = range(1, 5)  # its groups
_TOKEN = re.compile(rf"{_GAP}({_LABEL}|.?)")
_COMMENTS, _IS_NUMBER = re.compile(_COMMENT).findall, re.compile(_NUMBER).fullmatch
_NHX_PAIR = re.compile(r":([^:=]++)=([^:]*)")
_BEAST_PAIR = re.compile(r"""[&,]([^&,=]++)=(\{[^{}]*+\}|"[^"]*+"|[^,]*)""")

Clauses = list[re.Match[str]]


def from_newick(
    text: str | bytes, *, ordered: bool = False, names: bool = True, filename: str = "<newick>"
) -> NeuroTree:
    """The tree of ``((A:1,B:2)C,D);``, with the root as node 0.

    Its domains are ``type`` (``leaf`` or ``clade``), ``name``, ``length`` (of the branch above),
    ``support`` (a clade's label, if that is a number) and ``annotation`` (the pairs in NHX and
    BEAST comments). A node has only what the text gives it.

    Args:
        text: One tree. Bytes are UTF-8.
        ordered: Whether the order of a clade's children means something.
        names: ``False`` leaves out the names, and annotations that are not numbers.
        filename: Named in an error.

    Raises:
        FormatError: If the text is not exactly one tree. It is a ``ValueError`` and a
            ``SyntaxError``.
    """
    text = as_text(text, filename)
    return only_tree(_read(text, ordered, names, filename), text, filename, "iter_newick")


def iter_newick(
    text: str | bytes, *, ordered: bool = False, names: bool = True, filename: str = "<newick>"
) -> Iterator[tuple[int, NeuroTree]]:
    """Each tree of a text, after the line on which it starts. See ``from_newick``."""
    found = _read(as_text(text, filename), ordered, names, filename)
    return ((line, tree) for _, line, tree in found)


def _read(
    text: str, ordered: bool, names: bool, filename: str
) -> Iterator[tuple[int, int, NeuroTree]]:
    if text.lstrip()[:6].upper() == "#NEXUS":
        raise error_at("This is NEXUS. Export its trees as Newick.", text, text.find("#"), filename)
    lines = line_starts(text)
    # Each node's first and last clause. A leaf has only one; a clade's last follows its ")".
    first: Clauses = []
    last: Clauses = []
    parents: list[int] = []
    parent, mark = -1, ";"
    for clause in _CLAUSE.finditer(text):
        if mark == ")":
            last[parent] = clause
            parent = parents[parent]
        else:
            first.append(clause)
            last.append(clause)
            parents.append(parent)
        before, mark = mark, clause[_MARK]
        if parent >= 0 and mark in (",", ")"):
            continue
        is_empty = before != ")" and clause.start(_START) == clause.start(_MARK)
        if mark == "(" and is_empty:
            parent = len(parents) - 1
            continue
        if parent >= 0 or mark not in (";", ""):
            raise _fault(clause, first[parent] if parent >= 0 else None, filename)
        if not is_empty:
            start = first[0].start(_START)
            if not mark and before != ")":
                message = "This is no tree: it has neither brackets nor a final ';'."
                raise error_at(message, text, start, filename)
            line = lines.searchsorted([each.start(_START) for each in first], "right")
            yield start, int(line[0]), _build(first, last, parents, line, ordered, names, filename)
        first, last, parents = [], [], []


def _fault(clause: re.Match[str], opening: re.Match[str] | None, filename: str) -> SyntaxError:
    """The error for a clause whose mark cannot stand there, or whose length is no number."""
    text, mark, index = clause.string, clause[_MARK], clause.start(_MARK)
    lacks_length = mark == ":" and not clause[_LENGTH]
    found = next(_TOKEN.finditer(text, index + lacks_length))
    token, index = found[1], found.start(1)
    if token == "'":
        problem = "This quote is never closed."
    elif token == "[":
        problem = f"This comment's '[' is never closed, or nests over {_COMMENT_DEPTH} deep."
    elif lacks_length:
        problem = f"Expected a branch length after ':', not {token!r:.40}."
    elif opening and mark in (";", ""):
        problem, index = "Unbalanced brackets: this '(' is never closed.", opening.start(_MARK)
    elif mark == ")":
        problem = "Unbalanced brackets: this ')' closes nothing."
    elif mark == ",":
        problem = "This ',' stands outside any brackets. Is a '(' missing?"
    else:
        expected = "',' or ')'" if opening else "';' at the tree's end"
        problem = f"Expected {expected}, not {token!r:.40}."
        problem += " A name with any of ()[]:;, needs single quotes."
    return error_at(problem, text, index, filename)


def _build(
    first: Clauses,
    last: Clauses,
    parents: list[int],
    line: Array,
    ordered: bool,
    names: bool,
    filename: str,
) -> NeuroTree:
    written, measured = present([clause[_LENGTH] for clause in last])
    lengths = np.fromiter(map(float, written), float, len(written))
    if np.count_nonzero(infinite := np.isinf(lengths)):
        clause = last[measured[infinite.argmax()]]
        message = f"The branch length {clause[_LENGTH]:.40} is too large."
        raise error_at(message, clause.string, clause.start(_LENGTH), filename)

    types, labels = ["leaf"] * len(last), [clause[_NAME] for clause in last]
    clades = set(parents[1:])
    for node in clades:
        types[node] = "clade"
    tree = first[0].string[first[0].start() : last[0].end()]
    if "'" in tree or '"' in tree:
        labels = [label and _unquoted(label) for label in labels]
    supports, annotations, annotated = {}, [], []
    # Only a comment, or a clade's label, can hold more than a name.
    for node in range(len(last)) if "[" in tree else sorted(filter(labels.__getitem__, clades)):
        labels[node], support, pairs = _details(first[node], labels[node], last[node])
        if support is not None:
            supports[node] = support
        for key, value in pairs:
            texts = _annotations(key.strip(), value.strip(), names)
            annotations += texts
            annotated += [node] * len(texts)
    return build_tree(
        parents[1:],
        {
            "type": (types, np.arange(len(types))),
            "name": present(labels if names else []),
            "annotation": (annotations, annotated),
        },
        described("from_newick", ordered=bool(ordered), names=bool(names)),
        ordered=bool(ordered),
        numbers={
            "length": (measurements(lengths), measured),
            "support": (measurements(np.array(list(supports.values()))), list(supports)),
        },
        node_attrs={"line": torch.from_numpy(line)},
    )


def _unquoted(label: str) -> str:
    if label[0] == "'":
        return label[1:-1].replace("''", "'")
    return label[1:-1] if label[0] == label[-1] == '"' and label.count('"') == 2 else label


def _details(
    first: re.Match[str], label: str | None, last: re.Match[str]
) -> tuple[str | None, float | None, list[tuple[str, str]]]:
    """A node's name, its support and its pairs, from its label and the comments round it."""
    is_clade, support, of_label = first is not last, None, []
    # A clade's number is its support. IQ-TREE writes several, as 80.5/100.
    if is_clade and label and None not in map(_number, parts := label.split("/")):
        label, support = None, float(parts[0])
        of_label = [(f"support{place}", part) for place, part in enumerate(parts[1:], 2)]
    text, (start, end) = last.string, last.span(_NAME if last[_NAME] else _START)
    opening = [*map(_data, _COMMENTS(first[0]))] if is_clade else []
    before = [*map(_data, _COMMENTS(text, last.start(), start))]
    after = [*map(_data, _COMMENTS(text, end, last.end()))]
    if is_clade and support is None:
        support = next((number for number, _ in before + after if number is not None), None)
    found = [*opening, *before, (None, of_label), *after]
    return label, support, [pair for _, pairs in found for pair in pairs]


def _data(comment: str) -> tuple[float | None, list[tuple[str, str]]]:
    """A comment's support, as RAxML and NHX write it, and NHX's or BEAST's pairs."""
    text = comment[1:-1]
    if text.startswith("&&NHX"):
        pairs = _NHX_PAIR.findall(text)
        return _number(dict(pairs).get("B", "")), [pair for pair in pairs if pair[0] != "B"]
    return _number(text), _BEAST_PAIR.findall(text) if text.startswith("&") else []


def _number(text: str) -> float | None:
    return value if _IS_NUMBER(text) and math.isfinite(value := float(text)) else None


def _annotations(key: str, value: str, names: bool) -> list[str]:
    """A pair as tokens. A number is also given to one digit, which similar numbers share."""
    if (number := _number(value)) is not None:
        return [f"{key}={number!r}", f"{key}~{number:.1g}"]
    return [f"{key}={value.strip(chr(34))}" if names else key]
