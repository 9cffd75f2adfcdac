"""Bracketed trees, as in the Penn Treebank and the Stanford Sentiment Treebank."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import torch

from tann_pyg.convert.building import build_tree, described, present, set_target
from tann_pyg.convert.text import as_text, error_at, line_starts, only_tree
from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array
from tann_pyg.data.targets import node_targets

# Only ASCII's spaces separate: a word may hold a no-break space.
_TOKEN = re.compile(r"\(\s*+([^\s()]*+)(?:\s++([^\s()]++)\s*+\))?|\)|([^\s()]++)", re.ASCII)
# The last group that a token fills tells what it is. A closing bracket fills none.
_OPENING, _WORD = 1, 3
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}")
_DECIMAL = re.compile(r"[+-]?([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


def from_brackets(
    text: str | bytes, *, labels: Literal["input", "target"] = "input", filename: str = "<brackets>"
) -> NeuroTree:
    """The tree of ``(S (NP a) (VP b))``, with the root as node 0 and children in their order.

    Each bracket is a node, with its ``label``. A bracket that holds just one ``word`` carries it;
    any other word is a leaf of its own. An unlabelled bracket round the whole tree is dropped.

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
    text: str | bytes, *, labels: Literal["input", "target"] = "input", filename: str = "<brackets>"
) -> Iterator[tuple[int, NeuroTree]]:
    """Each tree of a text, after the line on which it starts. See ``from_brackets``."""
    found = _read(as_text(text, filename), _checked(labels), filename)
    return ((line, tree) for _, line, tree in found)


def _checked(labels: str) -> str:
    if labels not in ("input", "target"):
        raise ValueError(f"labels must be 'input' or 'target', not {labels!r}.")
    return labels


def _read(text: str, role: str, filename: str) -> Iterator[tuple[int, int, NeuroTree]]:
    lines = line_starts(text)
    tokens: list[re.Match[str]] = []  # one for each node
    parents: list[int] = []
    parent = -1
    for token in _TOKEN.finditer(text):
        kind = token.lastindex
        if parent < 0 and kind in (None, _WORD):
            message = f"A tree starts with '(', but {token[0]!r:.40} stands outside any bracket."
            message = message if kind else "Unbalanced brackets: this ')' closes nothing."
            raise error_at(message, text, token.start(), filename)
        if kind:
            parents.append(parent)
            if kind == _OPENING:
                parent = len(tokens)
            tokens.append(token)
        elif parent == len(tokens) - 1 and not tokens[parent][_OPENING]:
            raise error_at("These brackets are empty.", text, token.start(), filename)
        else:
            parent = parents[parent]
        if parent < 0:
            line = lines.searchsorted([each.start() for each in tokens], "right")
            yield tokens[0].start(), int(line[0]), _build(tokens, parents, line, role)
            tokens, parents = [], []
    if tokens:
        lacking = text.count("(", tokens[0].start()) - text.count(")", tokens[0].start())
        message = f"Unbalanced brackets: the tree that starts here lacks {lacking} ')'."
        raise error_at(message, text, tokens[0].start(), filename)


def _build(tokens: list[re.Match[str]], parents: list[int], line: Array, role: str) -> NeuroTree:
    if not tokens[0][_OPENING] and parents.count(0) == 1:
        tokens, parents, line = tokens[1:], [parent - 1 for parent in parents[1:]], line[1:]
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
