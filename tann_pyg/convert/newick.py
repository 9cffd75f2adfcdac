"""Phylogenetic trees in the Newick format."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tann_pyg.convert.building import as_text, build_tree, error_at, integers, only_tree
from tann_pyg.data import NeuroTree
from tann_pyg.data.payloads import as_numbers
from tann_pyg.data.tree import describe_converter

_BARE = r"[^\s()\[\]:;,]+"
_TOKEN = re.compile(
    r"(?P<quoted>'(?:[^']|'')*+')"
    r'|(?P<doubled>"[^"\n]*")(?=\s*(?:[,:;)\[]|\Z))'
    rf"|(?P<bare>(?!'){_BARE}(?:[^\S\n]+{_BARE})*+)"
    r"|\S"
)
_SQUARE = re.compile(r"[\[\]]")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_NHX_PAIR = re.compile(r":([^:=]+)=([^:]*)")
_BEAST_PAIR = re.compile(r"""[&,]([^&,=]+)=(\{[^{}]*\}|"[^"]*"|[^,]*)""")

# How much of `(children)label:length` a node has had.
_NOTHING, _CHILDREN, _LABEL, _COLON, _LENGTH = range(5)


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


@dataclass(slots=True)
class _Node:
    parent: int
    line: int = 0
    is_clade: bool = False
    name: str = ""
    length: float | None = None
    support: float | None = None
    pairs: list[tuple[str, str]] = field(default_factory=list)

    def label(self, text: str) -> None:
        """A clade's number is its support. IQ-TREE writes several, as ``80.5/100``."""
        first, *others = parts = text.split("/")
        if self.is_clade and all(_number(part) is not None for part in parts):
            self.support = float(first)
            self.pairs += [(f"support{place}", part) for place, part in enumerate(others, 2)]
        else:
            self.name = text

    def comment(self, text: str) -> None:
        """Keep the data in a comment: NHX's and BEAST's pairs, and RAxML's support."""
        if text.startswith("&&NHX"):
            pairs = _NHX_PAIR.findall(text)
            self.pairs += [pair for pair in pairs if pair[0] != "B"]
            text = dict(pairs).get("B", "")
        elif text.startswith("&"):
            self.pairs += _BEAST_PAIR.findall(text)
        if self.is_clade and self.support is None:
            self.support = _number(text)


def _read(
    text: str, ordered: bool, names: bool, filename: str
) -> Iterator[tuple[int, int, NeuroTree]]:
    if text.lstrip()[:6].upper() == "#NEXUS":
        raise error_at("This is NEXUS. Export its trees as Newick.", text, text.find("#"), filename)
    nodes, current, stage, start = [_Node(-1)], 0, _NOTHING, 0
    opened: list[int] = []
    for kind, token, index, line in _tokens(text, filename):
        node, problem = nodes[current], ""
        if kind == "comment":
            node.comment(token)
            continue
        if not nodes[0].line:
            start = index
        node.line = node.line or line
        if stage == _COLON:
            node.length, stage = _number(token), _LENGTH
            if node.length is None:
                problem = f"Expected a branch length after ':', not {token!r:.40}."
        elif kind == "label" and stage < _LABEL:
            node.label(token)
            stage = _LABEL
        elif kind == ":" and stage < _COLON:
            stage = _COLON
        elif (kind == "(" and stage == _NOTHING) or (kind == "," and opened):
            if kind == "(":
                node.is_clade = True
                opened.append(index)
            nodes.append(_Node(current if kind == "(" else node.parent))
            current, stage = len(nodes) - 1, _NOTHING
        elif kind == ")" and opened:
            opened.pop()
            current, stage = node.parent, _CHILDREN
        elif kind in (";", "end") and opened:
            problem, index = "Unbalanced brackets: this '(' is never closed.", opened[-1]
        elif kind == "end" and stage != _NOTHING and not node.is_clade:
            problem, index = "This is no tree: it has neither brackets nor a final ';'.", start
        elif kind in (";", "end"):
            if stage != _NOTHING:
                yield start, node.line, _build(nodes, ordered, names)
            nodes, stage = [_Node(-1)], _NOTHING
        elif kind == ")":
            problem = "Unbalanced brackets: this ')' closes nothing."
        elif kind == ",":
            problem = "This ',' stands outside any brackets. Is a '(' missing?"
        else:
            expected = "',' or ')'" if opened else "';' at the tree's end"
            problem = f"Expected {expected}, not {token!r:.40}."
            problem += " A name with any of ()[]:;, needs single quotes."
        if problem:
            raise error_at(problem, text, index, filename)


def _tokens(text: str, filename: str) -> Iterator[tuple[str, str, int, int]]:
    """Each token's kind, text, index and line. The last is of kind ``"end"``."""
    line, index, end = 1, 0, 0
    while match := _TOKEN.search(text, end):
        line += text.count("\n", index, match.start())
        (index, end), token = match.span(), match[0]
        if match.lastgroup == "quoted":
            yield "label", token[1:-1].replace("''", "'"), index, line
        elif match.lastgroup:
            yield "label", token if match.lastgroup == "bare" else token[1:-1], index, line
        elif token == "'":
            raise error_at("This quote is never closed.", text, index, filename)
        elif token == "[":
            end = _comment_end(text, index, filename)
            yield "comment", text[index + 1 : end - 1], index, line
        else:
            yield token, token, index, line
    yield "end", "", len(text), line


def _comment_end(text: str, start: int, filename: str) -> int:
    depth = 0
    for bracket in _SQUARE.finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        if not depth:
            return bracket.end()
    raise error_at("This comment's '[' is never closed.", text, start, filename)


def _number(text: str) -> float | None:
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)) else None


def _build(nodes: list[_Node], ordered: bool, names: bool) -> NeuroTree:
    named = [number for number, node in enumerate(nodes) if node.name and names]
    annotations, annotated = [], []
    for number, node in enumerate(nodes):
        for key, value in node.pairs:
            texts = _annotations(key.strip(), value.strip(), names)
            annotations += texts
            annotated += [number] * len(texts)
    tokens = {
        "type": (["clade" if node.is_clade else "leaf" for node in nodes], range(len(nodes))),
        "name": ([nodes[number].name for number in named], named),
        "annotation": (annotations, annotated),
    }
    numbers = {}
    for domain in ("length", "support"):
        values = [getattr(node, domain) for node in nodes]
        owners = [number for number, value in enumerate(values) if value is not None]
        numbers[domain] = (as_numbers([values[number] for number in owners], domain), owners)
    return build_tree(
        [node.parent for node in nodes[1:]],
        tokens,
        describe_converter("from_newick", ordered=bool(ordered), names=bool(names)),
        ordered=bool(ordered),
        numbers=numbers,
        node_attrs={"line": integers([node.line for node in nodes])},
    )


def _annotations(key: str, value: str, names: bool) -> list[str]:
    """A pair as tokens. A number is also given to one digit, which similar numbers share."""
    if (number := _number(value)) is not None:
        return [f"{key}={number!r}", f"{key}~{number:.1g}"]
    return [f"{key}={value.strip(chr(34))}" if names else key]
