"""Phylogenetic trees in the Newick format."""

import math
import re
from collections.abc import Iterator
from functools import reduce
from operator import itemgetter

import numpy as np
import torch

from tann_pyg.convert.newick_networks import build_network, merge_hybrids
from tann_pyg.convert.tensors import Tokens, build_tree, described, measurements, present
from tann_pyg.convert.text import (
    FormatError,
    Found,
    OnError,
    as_text,
    error_at,
    line_starts,
    only_tree,
    sound_trees,
)
from tann_pyg.data import NeuroTree
from tann_pyg.utils.arrays import Array

_COMMENT_DEPTH = 8
_COMMENT = reduce(lambda inner, _: rf"\[(?:[^\[\]]++|{inner})*+\]", range(_COMMENT_DEPTH), "(?!)")
_GAP = rf"(?>\s*+(?:(?!\[)|(?:{_COMMENT}\s*+)*+))"
_LETTER = r"[^\s()\[\]:;,]"
_LABEL = (
    r"'(?:[^']|'')*+'"
    r'|"[^"\n]*+"(?=\s*+(?:[,:;)\[]|\Z))'
    rf"|(?!'){_LETTER}++(?:[^\S\n]++{_LETTER}++)*+"
)
_NUMBER = r"[+-]?+(?:[0-9]++(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+"
_NAN = r"[+-]?+(?:nan|NaN|NAN)"
# A clause is `label:length`, of which either part may be missing, and the mark that follows.
# A network adds `:support:probability`, and jplace an edge's number in braces.
_CLAUSE = re.compile(
    rf"{_GAP}()(?:({_LABEL}){_GAP})?+"
    rf"(?::{_GAP}(?:({_NUMBER})|{_NAN}|NA|(?=:))"
    rf"(?:(?=[,)])|(?:\{{[0-9]++\}})?+(?![^\S\n]*+{_LETTER}){_GAP}"
    rf"(:(?:{_NUMBER})?+(?::(?:{_NUMBER})?+)?+)?+{_GAP}))?+(.?)"
)
_START, _NAME, _LENGTH, _FIELDS, _MARK = range(1, 6)  # its groups
_COUNTS = re.compile(r"(?:\s*+[0-9]++(?:[ \t]++[0-9]++)?+[ \t]*+\n(?=\s*+\())?")  # PHYLIP's header
# After a malformed tree: its ';' or, if it was cut short, a '(' that starts a line.
_NEXT_TREE = re.compile(r";(?=[ \t]*+(?:[(\[]|$))|[^\s,(\]]\s*\n(?=\()|\Z", re.MULTILINE)
_DECIMAL_COMMA = re.compile(
    rf"'[^']*+'|{_COMMENT}|(?::\s*+-?[0-9]++(?=,[0-9eE+-]++\s*+[,);\[])|\)0)(,)(?=[0-9])"
)
_TOKEN = re.compile(rf"{_GAP}({_LABEL}|.?)")
_COMMENTS, _IS_NUMBER = re.compile(_COMMENT).findall, re.compile(_NUMBER).fullmatch
_NHX_PAIR = re.compile(r":([^:=]++)=([^:]*)")
_SET = reduce(lambda inner, _: rf"\{{(?:[^{{}}]++|{inner})*+\}}", range(_COMMENT_DEPTH), "(?!)")
_BEAST_PAIR = re.compile(rf"""[&,]([^&,=]++)=({_SET}|"[^"]*+"|[^,]*)""")
_ASTRAL_PAIR = re.compile(r"[\[;]([^;=]++)=([^;\]]*)")
_IS_SUPPORT = re.compile(rf"{_NUMBER}|{_NAN}|-?").fullmatch

_COMMAS = (
    "This looks like a decimal comma, which Newick takes for the start of another leaf. Write "
    "numbers with a point; or, if a leaf's name follows, put that in single quotes."
)

Clauses = list[re.Match[str]]


def from_newick(
    text: str | bytes, *, ordered: bool = False, names: bool = True, filename: str = "<newick>"
) -> NeuroTree:
    """The tree of ``((A:1,B:2)C,D);``, with the root as node 0.

    Its domains are ``type`` (``leaf`` or ``clade``), ``name``, ``length`` (of the branch above),
    ``support`` (a clade's label, if that is a number) and ``annotation`` (the pairs in NHX and
    BEAST comments). A node has only what the text gives it. In extended Newick, the nodes with
    one tag, such as ``#H1``, are one node with several parents.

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
    text: str | bytes,
    *,
    ordered: bool = False,
    names: bool = True,
    filename: str = "<newick>",
    on_error: OnError = None,
) -> Iterator[tuple[int, NeuroTree]]:
    """Each tree of a text, after the line on which it starts. See ``from_newick``.

    ``on_error`` is called with the ``FormatError`` of each malformed tree, which is then skipped.
    """
    return sound_trees(_read(as_text(text, filename), ordered, names, filename), on_error)


def _read(text: str, ordered: bool, names: bool, filename: str) -> Found:
    if text.lstrip()[:6].upper() == "#NEXUS":
        raise error_at("This is NEXUS. Export its trees as Newick.", text, text.find("#"), filename)
    lines, position = line_starts(text), next(_COUNTS.finditer(text)).end()
    while position < len(text):
        try:
            first, last, parents = _parse(text, position, filename)
            position, start = last[0].end(), first[0].start(_START)
        except FormatError as error:
            yield error
            start = next(_TOKEN.finditer(text, position)).start(1)
            position = next(_NEXT_TREE.finditer(text, start)).end()
            continue
        if start < last[0].start(_MARK):
            line = lines.searchsorted([each.start(_START) for each in first], "right")
            try:
                tree = _build(first, last, parents, line, ordered, names, filename)
                yield start, int(line[0]), tree
            except FormatError as error:
                yield error


def _parse(text: str, position: int, filename: str) -> tuple[Clauses, Clauses, list[int]]:
    """The clauses and parents of the nodes up to the next ``;``."""
    # Each node's first and last clause. A leaf has only one; a clade's last follows its ")".
    first: Clauses = []
    last: Clauses = []
    parents: list[int] = []
    parent, mark = -1, ";"
    for clause in _CLAUSE.finditer(text, position):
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
        if not (is_empty or mark or before == ")"):
            message = "This is no tree: it has neither brackets nor a final ';'."
            raise error_at(message, text, clause.start(_START), filename)
        break
    return first, last, parents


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
    elif mark == "," and clause[_LENGTH] and text[index + 1 : index + 2].isdigit():
        problem = _COMMAS
    elif mark == ",":
        problem = "This ',' stands outside any brackets. Is a '(' missing?"
    else:
        expected = "',' or ')'" if opening else "';' at the tree's end"
        problem = f"Expected {expected}, not {token!r:.40}."
        if text[index - 1] == "\n" and token != "(":
            problem += " Newick that is wrapped inside a name or a number is not read."
        else:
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
    text, span = first[0].string, (first[0].start(), last[0].end())
    tree, labels = text[slice(*span)], [clause[_NAME] for clause in last]
    written, measured = present([clause[_LENGTH] for clause in last])
    if (written or ")0," in tree) and "." not in "".join(written):
        for match in _DECIMAL_COMMA.finditer(text, *span):
            if match[1]:
                raise error_at(_COMMAS, text, match.start(1), filename)
    try:
        defining = merge_hybrids(labels, parents) if "#" in tree else None
    except ValueError as error:
        raise error_at(str(error), text, first[0].start(_START), filename) from None
    if defining is None and (extra := next(filter(itemgetter(_FIELDS), last), None)):
        message = "A second ':' belongs in a network with hybrids. A name with ':' needs quotes."
        raise error_at(message, text, extra.start(_FIELDS), filename)

    lengths = np.fromiter(map(float, written), float, len(written))
    if np.count_nonzero(infinite := np.isinf(lengths)):
        clause = last[measured[infinite.argmax()]]
        message = f"The branch length {clause[_LENGTH]:.40} is too large."
        raise error_at(message, text, clause.start(_LENGTH), filename)

    types, clades = ["leaf"] * len(last), set(parents[1:])
    for node in clades:
        types[node] = "clade"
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
    tokens: Tokens = {
        "type": (types, np.arange(len(types))),
        "name": present(labels if names else []),
        "annotation": (annotations, annotated),
    }
    converter = described("from_newick", ordered=bool(ordered), names=bool(names))
    if defining is not None:
        branches = {"length": dict(zip(measured, lengths, strict=True)), "support": supports}
        branches["probability"] = {}
        for node, clause in enumerate(last):
            for name, field in zip(branches, (clause[_FIELDS] or "").split(":"), strict=False):
                if (number := _number(field)) is not None:
                    branches[name][node] = number
        return build_network(defining, parents, tokens, branches, line, converter, bool(ordered))
    return build_tree(
        parents[1:],
        tokens,
        converter,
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
    is_clade, support, of_label = first is not last, None, list[tuple[str, str]]()
    if is_clade and label:
        label, support, of_label = _clade_label(label)
    if "[" not in first[0] and "[" not in last[0]:
        return label, support, of_label
    text, (start, end) = last.string, last.span(_NAME if last[_NAME] else _START)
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
    if (support := _number(label)) is not None:
        return None, support, []
    head, _, name = label.partition(":")
    first, *others = parts = head.split("/")
    if _IS_NUMBER(name) or not head.strip("-/") or not all(map(_IS_SUPPORT, parts)):
        return label, None, []
    pairs = [(f"support{place}", part) for place, part in enumerate(others, 2) if _IS_NUMBER(part)]
    return name.strip(), _number(first), pairs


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
