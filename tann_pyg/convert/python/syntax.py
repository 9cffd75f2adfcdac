"""A syntax tree's nodes, numbered and labelled."""

import ast
from functools import cache
from typing import Any, NamedTuple

# Fields that say how the source was spelled, not what it means.
_IGNORED = frozenset({"kind", "simple", "type_comment", "type_ignores", "str"})
_UNSET = {"level": 0, "is_async": 0, "conversion": -1, "is_lazy": 0}
# Python gives these no line. They start where the named part does.
_STARTS = {"match_case": "pattern", "withitem": "context_expr", "comprehension": "target"}


class Syntax(NamedTuple):
    """Lists with an entry for each node, breadth first, and the labels that only some have.

    A node is known by its number, since CPython reuses one object for each operator and context.
    """

    nodes: list[Any]
    types: list[str]
    fields: list[str]  # the root's is empty
    lines: list[int]
    first: list[int]  # the children of n are range(first[n], first[n + 1])
    identifiers: tuple[list[str], list[int]]  # texts, and their nodes
    constants: tuple[list[str], list[int]]

    def under(self, node: int, field: str) -> list[int]:
        """A node's children in one of its fields."""
        fields = self.fields
        return [c for c in range(self.first[node], self.first[node + 1]) if fields[c] == field]


def list_syntax(root: ast.AST, names: bool) -> Syntax:
    """Number and label all below ``root``. Without ``names``, no label holds the user's text."""
    # Breadth first, so that the loop below can append to the list that it walks.
    nodes: list[Any] = [root]
    types, fields, lines, first = [], [""], [0], []
    identifiers, named, constants, valued = [], [], [], []
    for number, node in enumerate(nodes):
        kind, node_fields, has_line = _layout(node.__class__)
        types.append(kind)
        first.append(len(nodes))
        if has_line:
            start = getattr(node, _STARTS[kind], None) if kind in _STARTS else node
            line = lines[number] = getattr(start, "lineno", 0) or lines[number]
        elif node_fields:
            line = lines[number]
        else:
            if type(node) is str and names:
                identifiers.append(node)
                named.append(number)
            continue
        for field in node_fields:
            value = getattr(node, field, None)
            # An alias has two names, which one node could not tell apart.
            if isinstance(value, ast.AST) or (field == "asname" and value):
                nodes.append(value)
                fields.append(field)
                lines.append(line)
            elif type(value) is list:
                if value:
                    nodes += value
                    fields += [field] * len(value)
                    lines += [line] * len(value)
            elif field == "value" and kind in ("Constant", "MatchSingleton"):
                constants.append(_literal(value, names))
                valued.append(number)
            elif type(value) is str:
                if names:
                    identifiers.append(value)
                    named.append(number)
            elif value is not None and value != _UNSET.get(field):
                constants.append(f"{field}={value}")
                valued.append(number)
    first.append(len(nodes))
    return Syntax(nodes, types, fields, lines, first, (identifiers, named), (constants, valued))


@cache
def _layout(kind: type) -> tuple[str, tuple[str, ...], bool]:
    """A node's label, its fields, and whether it has a line of its own.

    Lists also hold bare names (``global a``) and gaps (``{**a}``).
    """
    if not issubclass(kind, ast.AST):
        return ("identifier" if kind is str else "None"), (), False
    fields = tuple(field for field in kind._fields if field not in _IGNORED)
    return kind.__name__, fields, "lineno" in kind._attributes or kind.__name__ in _STARTS


def _literal(value: Any, names: bool) -> str:
    if isinstance(value, str | bytes) and not names:
        return type(value).__name__
    if isinstance(value, str):
        return f"'{value}'"  # repr's escapes change with Python's Unicode version
    if isinstance(value, int) and value.bit_length() > 2000:
        return hex(value)  # Python refuses to write very long decimals
    return repr(value)
