"""Bracketed trees, as in the Penn Treebank and the Stanford Sentiment Treebank."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, Literal

import torch

from tann_pyg.convert.tensors import build_tree, described, present, revised, set_target
from tann_pyg.convert.text import (
    Found,
    OnError,
    as_text,
    error_at,
    line_starts,
    only_tree,
    valid_trees,
)
from tann_pyg.data import NeuroTree
from tann_pyg.data.targets import node_targets
from tann_pyg.utils.arrays import Array

# Only ASCII's spaces separate: a word may hold a no-break space.
_TOKEN = re.compile(r"\(\s*+([^\s()]*+)(?:\s++([^\s()]++)\s*+\))?|\)|([^\s()]++)", re.ASCII)
# The last group that a token fills tells what it is. A closing bracket fills none.
_OPENING, _WORD = 1, 3
_COMMENT = re.compile(r"^/~?\*(?:(?!^/~?\*).)*?\*~?/", re.MULTILINE | re.DOTALL)
_NOTES = ("ID", "CODE", "METADATA")  # what the Penn historical corpora put beside a sentence
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}")
_DECIMAL = re.compile(r"[+-]?([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


def from_brackets(
    text: str | bytes, *, labels: Literal["input", "target"] = "input", filename: str = "<brackets>"
) -> NeuroTree:
    """The tree of ``(S (NP a) (VP b))``, with the root as node 0 and children in their order.

    Each bracket is a node, with its ``label``. A bracket that holds just one ``word`` carries it;
    any other word is a leaf of its own. An unlabelled bracket round the whole tree is dropped,
    and so is the ``(ID ...)`` that it holds in a ``.psd`` file.

    Args:
        text: One tree, on any number of lines. Bytes are UTF-8.
        labels: ``"target"`` takes the labels out of the input. They become node targets of the
            task ``"label"``, as numbers if all are numbers, and the root's is ``tree.y``.
        filename: Named in an error.

    Raises:
        FormatError: If the text is not exactly one tree. It is a ``ValueError`` and a
            ``SyntaxError``.
    """
    text = as_text(text, filename)
    return only_tree(_read(text, _checked(labels), filename), text, filename, "iter_brackets")


def iter_brackets(
    text: str | bytes,
    *,
    labels: Literal["input", "target"] = "input",
    filename: str = "<brackets>",
    on_error: OnError = None,
) -> Iterator[tuple[int, NeuroTree]]:
    """Each tree of a text, after the line on which it starts. See ``from_brackets``.

    ``on_error`` is called with the ``FormatError`` of each malformed tree, which is then skipped.
    """
    return valid_trees(_read(as_text(text, filename), _checked(labels), filename), on_error)


def _checked(labels: str) -> str:
    if labels not in ("input", "target"):
        raise ValueError(f"labels must be 'input' or 'target', not {labels!r}.")
    return labels


def _read(text: str, role: str, filename: str) -> Found:
    lines = line_starts(text)
    if "*/" in text or "*~/" in text:
        text = _COMMENT.sub(lambda comment: re.sub(".", " ", comment[0]), text)
    for start, end in _spans(text) if len(lines) > 1 else [(0, len(text))]:
        yield from _parse(text, start, end, lines, role, filename)


def _spans(text: str) -> list[tuple[int, int]]:
    """Cuts the text before each line that is indented no more than the first, so that an unbalanced
    tree ends where the next one starts. Only if half of the trees or more go on in such lines do
    the brackets decide instead."""
    first = len(text) - len(text.lstrip())
    margin = len(text[:first].rpartition("\n")[2])
    breaks = re.compile(rf"\n[ \t]{{0,{margin}}}[^\s)]").finditer(text, first)
    cuts = [0, *map(re.Match.start, breaks), len(text)]
    steps = (text.count("(", *part) - text.count(")", *part) for part in pairwise(cuts))
    depths = list(accumulate(steps, initial=0))
    ends, next_at = {}, {depths[-1]: len(cuts) - 1}
    for cut in reversed(range(len(cuts) - 1)):
        is_open = depths[cut + 1] > depths[cut]
        ends[cut] = next_at.get(depths[cut], cut + 1) if is_open else cut + 1
        next_at[depths[cut]] = cut
    kept = [0]
    while kept[-1] in ends:
        kept.append(ends[kept[-1]])
    is_unindented = 2 * sum(end > start + 1 for start, end in pairwise(kept)) >= len(kept) - 1
    return list(pairwise([cuts[cut] for cut in kept] if is_unindented else cuts))


def _parse(text: str, start: int, end: int, lines: Array, role: str, filename: str) -> Found:
    """The trees of one span. Where its brackets do not pair up, none of them can be trusted."""
    trees: list[tuple[list[re.Match[str]], list[int]]] = []  # for each node, its token and parent
    parent, fault, empty = -1, None, {}
    for token in _TOKEN.finditer(text, start, end):
        kind = token.lastindex
        if parent < 0:
            if kind in (None, _WORD):
                message = f"A tree starts with '(', but {token[0]!r:.40} stands outside any."
                message = message if kind else "Unbalanced brackets: this ')' closes nothing."
                fault = message, token.start()
                break
            trees.append(([], []))
            tokens, parents = trees[-1]
        if kind:
            parents.append(parent)
            if kind == _OPENING:
                parent = len(tokens)
            tokens.append(token)
        else:
            if parent == len(tokens) - 1 and not tokens[parent][_OPENING]:
                empty[tokens[0]] = token.start()
            parent = parents[parent]
    if parent >= 0:
        lacking = text.count("(", start, end) - text.count(")", start, end)
        message = f"Unbalanced brackets: the tree that starts here lacks {lacking} ')'."
        fault = message, tokens[0].start()
    if (escape := text.find("\\(", start, end)) >= 0 or (
        fault and (escape := text.find("\\)", start, end)) >= 0
    ):
        fault = "Brackets escaped with a backslash are not read. Write -LRB- and -RRB-.", escape
    if fault:
        yield error_at(fault[0], text, fault[1], filename)
        return
    for tokens, parents in trees:
        if tokens[0] in empty:
            yield error_at("These brackets are empty.", text, empty[tokens[0]], filename)
        else:
            line = lines.searchsorted([*map(re.Match.start, tokens)], "right")
            tree = _build(*(kept := _unwrapped(tokens, parents, line)), role)
            if len(kept[0]) < len(tokens) - 1:
                tree.converter = revised(tree.converter)
            yield tokens[0].start(), int(line[0]), tree


def _unwrapped(
    tokens: list[re.Match[str]], parents: list[int], line: Array
) -> tuple[list[re.Match[str]], list[int], Array]:
    """The tree without an unlabelled outer bracket, and without the notes that go with an ID."""
    if tokens[0][_OPENING]:
        return tokens, parents, line
    if parents.count(0) == 1:
        return tokens[1:], [parent - 1 for parent in parents[1:]], line[1:]
    tops = [node for node, parent in enumerate(parents) if parent == 0]
    parts = [range(*part) for part in pairwise([*tops, len(tokens)])]
    if [tokens[node][_OPENING] for node in tops].count("ID") == 1:
        parts = [part for part in parts if tokens[part[0]][_OPENING] not in _NOTES] or parts[:1]
    kept = [0] * (len(parts) > 1) + [node for part in parts for node in part]
    numbers = {node: number for number, node in enumerate(kept)}
    parents = [numbers.get(parents[node], -1) for node in kept]
    return [tokens[node] for node in kept], parents, line[kept]


def _build(tokens: list[re.Match[str]], parents: list[int], line: Array, role: str) -> NeuroTree:
    labels, labelled = present([token[1] for token in tokens])
    domains = {"word": present([token[2] or token[3] for token in tokens])}
    attributes = {"line": torch.from_numpy(line)}
    texts: set[str] = set()
    if role == "input":
        domains["label"] = (labels, labelled)
    else:
        targets = _as_targets(labels)
        attributes |= node_targets("label", targets, labelled, len(line), texts)
    converter = described("from_brackets", labels=role)
    tree = build_tree(parents[1:], domains, converter, node_attrs=attributes, texts=texts)
    if role == "target" and labelled[:1] == [0]:
        set_target(tree, targets[0])
    return tree


def _as_targets(labels: list[str]) -> list[Any]:
    for pattern, kind in ((_WHOLE, int), (_DECIMAL, float)):
        if all(map(pattern.fullmatch, labels)):
            return list(map(kind, labels))
    return labels
