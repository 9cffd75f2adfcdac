"""The grammar of Newick: from text to each node's clauses, or to an error with its place."""

import re
from functools import reduce

import numpy as np

from tann_pyg.convert.tensors import present
from tann_pyg.convert.text import error_at
from tann_pyg.utils.arrays import Array

COMMENT_DEPTH = 8
COMMENT = reduce(lambda inner, _: rf"\[(?:[^\[\]]++|{inner})*+\]", range(COMMENT_DEPTH), "(?!)")
_GAP = rf"(?>\s*+(?:(?!\[)|(?:{COMMENT}\s*+)*+))"
_LETTER = r"[^\s()\[\]:;,]"
_LABEL = (
    r"'(?:[^']|'')*+'"
    r'|"[^"\n]*+"(?=\s*+(?:[,:;)\[]|\Z))'
    rf"|(?!'){_LETTER}++(?:[^\S\n]++{_LETTER}++)*+"
)
NUMBER = r"[+-]?+(?:[0-9]++(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+"
NAN = r"[+-]?+(?:nan|NaN|NAN)"
# A clause is `label:length`, of which either part may be missing, and the mark that follows.
# A network adds `:support:probability`, and jplace an edge's number in braces.
_CLAUSE = re.compile(
    rf"{_GAP}()(?:({_LABEL}){_GAP})?+"
    rf"(?::{_GAP}(?:({NUMBER})|{NAN}|NA|(?=:))"
    rf"(?:(?=[,)])|(?:\{{[0-9]++\}})?+(?![^\S\n]*+{_LETTER}){_GAP}"
    rf"(:(?:{NUMBER})?+(?::(?:{NUMBER})?+)?+)?+{_GAP}))?+(.?)"
)
START, NAME, LENGTH, FIELDS, MARK = range(1, 6)  # its groups
_DECIMAL_COMMA = re.compile(
    rf"'[^']*+'|{COMMENT}|(?::\s*+-?[0-9]++(?=,[0-9eE+-]++\s*+[,);\[])"
    r"|\)0(?=,[0-9]++\s*+[,):;\[]))(,)(?=[0-9])"
)
_TOKEN = re.compile(rf"{_GAP}({_LABEL}|.?)")
_COMMAS = (
    "This looks like a decimal comma, which Newick takes for the start of another leaf. Write "
    "numbers with a point; or, if a leaf's name follows, put that in single quotes."
)

Clauses = list[re.Match[str]]


def parse_tree(text: str, position: int, filename: str) -> tuple[Clauses, Clauses, list[int]]:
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
        before, mark = mark, clause[MARK]
        if parent >= 0 and mark in (",", ")"):
            continue
        is_empty = before != ")" and clause.start(START) == clause.start(MARK)
        if mark == "(" and is_empty:
            parent = len(parents) - 1
            continue
        if parent >= 0 or mark not in (";", ""):
            raise _fault(clause, first[parent] if parent >= 0 else None, filename)
        if not (is_empty or mark or before == ")"):
            message = "This is no tree: it has neither brackets nor a final ';'."
            raise error_at(message, text, clause.start(START), filename)
        break
    return first, last, parents


def branch_lengths(first: re.Match[str], last: Clauses, filename: str) -> tuple[Array, list[int]]:
    """The lengths that are written, and their nodes."""
    written, nodes = present([clause[LENGTH] for clause in last])
    text, span = first.string, (first.start(), last[0].end())
    points = "".join(written).count(".")
    if 2 * points < len(written) or (not points and text.find(")0,", *span) >= 0):
        for match in _DECIMAL_COMMA.finditer(text, *span):
            if match[1]:
                raise error_at(_COMMAS, text, match.start(1), filename)
    lengths = np.fromiter(map(float, written), float, len(written))
    if np.count_nonzero(infinite := np.isinf(lengths)):
        clause = last[nodes[infinite.argmax()]]
        message = f"The branch length {clause[LENGTH]:.40} is too large."
        raise error_at(message, text, clause.start(LENGTH), filename)
    return lengths, nodes


def next_token(text: str, position: int) -> re.Match[str]:
    return next(_TOKEN.finditer(text, position))


def _fault(clause: re.Match[str], opening: re.Match[str] | None, filename: str) -> SyntaxError:
    """The error for a clause whose mark cannot stand there, or whose length is no number."""
    text, mark, index = clause.string, clause[MARK], clause.start(MARK)
    lacks_length = mark == ":" and not clause[LENGTH]
    found = next_token(text, index + lacks_length)
    token, index = found[1], found.start(1)
    if token == "'":
        problem = "This quote is never closed."
    elif token == "[":
        problem = f"This comment's '[' is never closed, or nests over {COMMENT_DEPTH} deep."
    elif lacks_length:
        problem = f"Expected a branch length after ':', not {token!r:.40}."
    elif opening and mark in (";", ""):
        problem, index = "Unbalanced brackets: this '(' is never closed.", opening.start(MARK)
    elif mark == ")":
        problem = "Unbalanced brackets: this ')' closes nothing."
    elif mark == "," and clause[LENGTH] and text[index + 1 : index + 2].isdigit():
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
