"""Source in C, C++, Java, JavaScript, Go or Rust as a syntax tree, through tree-sitter."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module, metadata
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from tann_pyg.convert.python.convert import from_python
from tann_pyg.convert.tensors import Tokens, build_tree, described
from tann_pyg.convert.text import as_text, line_starts, place_of
from tann_pyg.data import NeuroTree
from tann_pyg.utils.arrays import Array

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SUFFIXES = {
    "c": ".c",
    "cpp": ".cpp .cc .cxx .c++ .h .hpp .hh .hxx .h++",  # C++'s grammar reads C's headers too
    "go": ".go",
    "java": ".java",
    "javascript": ".js .mjs .cjs .jsx",
    "python": ".py",
    "rust": ".rs",
}
EXTENSIONS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SPELLINGS = {name: name for name in _SUFFIXES} | {"golang": "go", "python3": "python"}
_SPELLINGS |= {suffix[1:]: name for suffix, name in EXTENSIONS.items()}
_INSTALL = "pip install 'tann-pyg[code]'"

# Tokens that only mark out what their parent's type and their neighbours' fields already say.
_PUNCTUATION = {*"()[]{},\n\0;:.?<>=#@`\"'", "::", "->", "=>", "</", "/>", "${", "[[", "]]"}
# Where punctuation is all that tells `int[][]` from `int[]`, or `delete[] p` from `delete p`.
_TELLING = frozenset({("dimensions", "["), ("delete_expression", "[")})
# The grammar gives these no structure, so their tokens are all that there is.
_VERBATIM = frozenset(
    {"token_tree", "token_tree_pattern", "token_repetition", "token_repetition_pattern", "ERROR"}
)
_COMMENT = re.compile(r".*comment|hash_bang_line|shebang")
_IDENTIFIER = re.compile(
    r"(?!scoped|qualified)\w*identifier(_pattern)?|label_name|metavariable|literal_suffix"
)
_STRING = re.compile(
    r"(\w+_)?string_literal|string|string_fragment|escape_sequence|system_lib_string|regex"
    r"|(char|character|rune)_literal|html_character_reference"
)
_CONSTANT = re.compile(
    r"(number|int|\w*integer|float|\w+_floating_point|imaginary|boolean)_literal|number"
    r"|primitive_type|integral_type|floating_point_type|preproc_directive"
    r"|storage_class_specifier|access_specifier|fragment_specifier"
)
_MACRO_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|//.*|\\\n""")
_NUMBER = re.compile(r"-?\.?\d[\w.]*")

# What the walk does at a node.
_DROP, _DESCEND, _NAME, _LITERAL, _HOLE = range(5)


def from_source(
    source: str | bytes, language: str, *, names: bool = True, filename: str = "<source>"
) -> NeuroTree:
    """The syntax tree of a program, with the root as node 0.

    Its domains are ``type`` (``binary_expression``, or an operator or keyword itself), ``field``
    (the node's place in its parent: ``left``), ``name`` (identifiers) and ``constant`` (literals
    and built-in types). Comments and punctuation are left out. ``tree["node"].line`` is where
    each node starts.

    Args:
        source: The program. Bytes are UTF-8; any other byte is read as its escape, ``\\xe9``.
        language: C, C++, Java, JavaScript, Go or Rust, by name or extension. Python goes to
            ``from_python``.
        names: ``False`` leaves out identifiers and the text of strings, characters and macros.
        filename: Named in a ``SyntaxError``.

    Raises:
        SyntaxError: If much of the source does not parse. A few errors become ``ERROR`` nodes.
        ImportError: If the extra ``[code]`` is not installed.
    """
    name = _SPELLINGS.get(str(language).strip().lower().removeprefix("."))
    if name is None:
        raise ValueError(
            f"Unknown language {language!r:.40}. from_source reads {', '.join(_SUFFIXES)}; "
            f"all but Python need the extra: {_INSTALL}."
        )
    if name == "python":
        return from_python(source, names=names, filename=filename)
    grammar, version = _grammar(name)
    # Old programs have comments in many encodings, which is no reason to refuse them.
    code = as_text(source, filename, lenient=True).encode("utf-8", "backslashreplace")
    code += b"\n"  # which ends a last directive
    root = import_module("tree_sitter").Parser(grammar).parse(code).root_node
    if root.has_error:
        _check_errors(root, code, name, filename)
    converter = described("from_source", version, names=bool(names))
    return _convert(root, code, _rules(name, root.type, bool(names)), converter)


@cache
def _grammar(language: str) -> tuple["Language", tuple[str, str]]:
    """The grammar, and its package's name and version."""
    package = f"tree-sitter-{language}"
    try:
        module = import_module(f"tree_sitter_{language}")
        grammar = import_module("tree_sitter").Language(module.language())
        return grammar, (package, metadata.version(package))
    except ImportError as error:
        raise ImportError(
            f"Reading {language} needs tree-sitter and its grammar: {_INSTALL}."
        ) from error


class _Rule(NamedTuple):
    action: int
    kind: str
    field: str | None
    below: "_Rules"
    spell: Callable[[bytes], str]


class _Rules(dict[tuple[int, int | None], _Rule]):
    """What to do with the children of one type of node, by the ids of their type and field."""

    def __init__(self, language: str, parent: str, names: bool) -> None:
        self.language, self.parent, self.names = language, parent, names

    def learn(self, node: "Node", field: str | None) -> _Rule:
        """The rule for a child of a sort that has not been met before."""
        kind, action = node.type, _DESCEND
        spell: Callable[[bytes], str] = _decode
        if not node.is_named:
            if kind == "," and self.parent in ("array", "array_pattern"):
                action = _HOLE
            elif field != "operator" and self._is_implied(kind):
                action = _DROP
        elif _COMMENT.fullmatch(kind):
            action = _DROP
        elif _IDENTIFIER.fullmatch(kind):
            action = _NAME if self.names else _DESCEND
        elif _STRING.fullmatch(kind):
            action, spell = _LITERAL, _decode if self.names else lambda _: "str"
        elif kind == "jsx_text":
            action, spell = _LITERAL, _words if self.names else lambda _: "str"
        elif kind == "preproc_arg":
            action, spell = _LITERAL, _macro if self.names else _nameless_macro
        elif _CONSTANT.fullmatch(kind):
            action = _LITERAL
        return _Rule(action, kind, field, _rules(self.language, kind, self.names), spell)

    def _is_implied(self, token: str) -> bool:
        if self.parent in _VERBATIM:
            return token in ("(", ")", "]", "}")
        if self.parent == "operator_name":
            return token == "operator"
        if token in _PUNCTUATION:
            return (self.parent, token) not in _TELLING
        return token.removeprefix("#") in self.parent.split("_")  # the `if` of an `if_statement`


_rules = cache(_Rules)


def _convert(root: "Node", code: bytes, rules: _Rules, converter: str) -> NeuroTree:
    types, starts, parents = [root.type], [root.start_byte], []
    fields, placed, identifiers, named, constants, valued = [], [], [], [], [], []
    cursor = root.walk()
    down, right, up = cursor.goto_first_child, cursor.goto_next_sibling, cursor.goto_parent
    parent, above, last_comma = 0, [], (0, 0)
    more = down()
    while more:
        node: Node = cursor.node  # type: ignore[assignment]
        key = (node.kind_id, cursor.field_id)
        rule = rules.get(key)
        if rule is None:
            rule = rules[key] = rules.learn(node, cursor.field_name)
        action, kind, field, below, spell = rule
        if action == _HOLE:
            # In JavaScript's `[, b]` a comma stands for an element.
            is_hole = parent == len(types) - 1 or last_comma == (parent, len(types))
            action, last_comma = _DESCEND if is_hole else _DROP, (parent, len(types) + is_hole)
        if action and not node.is_missing:
            number = len(types)
            types.append(kind)
            parents.append(parent)
            starts.append(start := node.start_byte)
            if field:
                fields.append(field)
                placed.append(number)
            if action == _NAME:
                identifiers.append(spell(code[start : node.end_byte]))
                named.append(number)
            elif action == _LITERAL:
                constants.append(spell(code[start : node.end_byte]))
                valued.append(number)
            elif down():
                above.append((parent, rules))
                parent, rules = number, below
                continue
        while not (more := right()) and above:
            up()
            parent, rules = above.pop()

    domains: Tokens = {
        "type": (types, np.arange(len(types))),
        "field": (fields, placed),
        "name": (identifiers, named),
        "constant": (constants, valued),
    }
    lines = torch.from_numpy(_lines(code, starts))
    return build_tree(parents, domains, converter, node_attrs={"line": lines})


def _check_errors(root: "Node", code: bytes, language: str, filename: str) -> None:
    """Raise if the parser skipped or made up most tokens, or many tokens on most lines.

    Macros upset the grammars of C and C++, so there each sound ``;``, ``{`` or ``}`` excuses two
    errors, whatever the layout. What lies deeper in an ``ERROR`` does not count: one lost brace
    may wrap a whole file in one.
    """
    tokens, faults, unexcused = [], [], 0
    pending = [(root, False)]
    while pending:
        node, is_skipped = pending.pop()
        if _COMMENT.fullmatch(node.type):
            continue
        # The prose between two apostrophes would otherwise count as many sound characters.
        is_leaf = not node.child_count or bool(_STRING.fullmatch(node.type))
        if is_leaf:
            tokens.append(node.start_byte)
        if node.is_error or node.is_missing or (is_leaf and is_skipped):
            faults.append(node.start_byte)
            unexcused += node.is_error or node.is_missing
        elif language in ("c", "cpp") and node.type in (";", "{", "}"):
            unexcused -= 2
        if not is_leaf:
            pending += [(child, node.is_error) for child in node.children]
    lines, faulty = (len(set(_lines(code, starts).tolist())) for starts in (tokens, faults))
    # One fault is forgiven in all but the shortest source, which may well be a single line.
    many = len(faults) - 1 > len(tokens) / 20 or len(faults) >= len(tokens) / 3
    if len(faults) > len(tokens) / 2 or (many and unexcused > 0 and faulty > lines / 2):
        raise SyntaxError(
            f"This does not read as {language}: {faulty} of its {lines} lines of code have "
            "errors, the first here. Is it another language?",
            place_of(_decode(code), len(_decode(code[: min(faults)])), filename),
        )


def _lines(code: bytes, starts: list[int]) -> Array:
    return line_starts(code).searchsorted(starts, "right")


def _decode(text: bytes) -> str:
    return text.decode("utf-8", "replace")


def _words(text: bytes) -> str:
    return " ".join(_decode(text).split())


def _macro(text: bytes) -> str:
    """A macro's body, which the grammar leaves as text, without its comment and layout."""
    return " ".join(_MACRO_COMMENT.sub(r"\1", _decode(text)).split())


def _nameless_macro(text: bytes) -> str:
    body = _macro(text)
    return body if _NUMBER.fullmatch(body) else "str"
