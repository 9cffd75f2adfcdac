"""Bracketed trees, as in the Penn Treebank and the Stanford Sentiment Treebank."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from tann_pyg.convert.building import as_text, build_tree, error_at, integers, only_tree, set_target
from tann_pyg.data import NeuroTree
from tann_pyg.data.targets import node_targets
from tann_pyg.data.tree import describe_converter

# Only ASCII's spaces separate: a word may hold a no-break space.
_TOKEN = re.compile(
    r"\(\s*(?P<label>[^\s()]*)(?:\s+(?P<own>[^\s()]+)\s*\))?|(?P<close>\))|(?P<word>[^\s()]+)",
    re.ASCII,
)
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
    nodes: list[tuple[int, int, str | None, str | None]] = []  # parent, line, label, word
    unclosed: list[int] = []
    line, seen, start = 1, 0, 0
    for token in _TOKEN.finditer(text):
        label, own, close, word = token.groups()
        index = token.start()
        line += text.count("\n", seen, index)
        seen = index
        if not unclosed:
            start = index
            if close:
                raise error_at(
                    "Unbalanced brackets: this ')' closes nothing.", text, index, filename
                )
            if word:
                message = f"A tree starts with '(', but {word!r:.40} stands outside any bracket."
                raise error_at(message, text, index, filename)
        if close:
            if unclosed.pop() == len(nodes) - 1 and not nodes[-1][2]:
                raise error_at("These brackets are empty.", text, index, filename)
        else:
            nodes.append((unclosed[-1] if unclosed else -1, line, label, own or word))
            if not (own or word):
                unclosed.append(len(nodes) - 1)
        if not unclosed:
            yield start, nodes[0][1], _build(nodes, role)
            nodes = []
    if unclosed:
        message = f"Unbalanced brackets: the tree that starts here lacks {len(unclosed)} ')'."
        raise error_at(message, text, start, filename)


def _build(nodes: list[tuple[int, int, str | None, str | None]], role: str) -> NeuroTree:
    parents, lines, labels, words = zip(*nodes, strict=True)
    if not labels[0] and parents.count(0) == 1:
        parents = tuple(parent - 1 for parent in parents[1:])
        lines, labels, words = lines[1:], labels[1:], words[1:]
    labelled = [number for number, label in enumerate(labels) if label]
    worded = [number for number, word in enumerate(words) if word]
    labels, words = tuple(filter(None, labels)), tuple(filter(None, words))

    domains = {"word": (words, worded)}
    attributes = {"line": integers(lines)}
    texts: set[str] = set()
    if role == "input":
        domains["label"] = (labels, labelled)
    else:
        targets = _as_targets(labels)
        attributes |= node_targets("label", targets, labelled, len(lines), texts)
    converter = describe_converter("from_brackets", labels=role)
    tree = build_tree(parents[1:], domains, converter, node_attrs=attributes, texts=texts)
    if role == "target" and labelled[0] == 0:
        set_target(tree, targets[0])
    return tree


def _as_targets(labels: tuple[str, ...]) -> list[Any]:
    for pattern, kind in ((_WHOLE, int), (_DECIMAL, float)):
        if all(map(pattern.fullmatch, labels)):
            return list(map(kind, labels))
    return list(labels)
