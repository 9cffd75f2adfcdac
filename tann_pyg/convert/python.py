"""Python source as a syntax tree."""

import ast
import json
import warnings
from functools import cache
from typing import Any

import numpy as np
import torch

from tann_pyg.data import NeuroTree, StringTable, label_id

# Fields that say how the source was spelled, not what it means.
_IGNORED = frozenset({"kind", "simple", "type_comment", "type_ignores", "str"})
_UNSET = {"level": 0, "is_async": 0, "conversion": -1, "is_lazy": 0}


def from_python(
    source: str | bytes | ast.AST, *, names: bool = True, filename: str = "<source>"
) -> NeuroTree:
    """The syntax tree of a Python program, with the root as node 0.

    Its domains are ``type`` (``BinOp``), ``field`` (the node's place in its parent: ``left``),
    ``name`` (identifiers) and ``constant`` (literals and flags).

    Args:
        source: Whatever ``ast.parse`` takes. Bytes are decoded as Python decodes a file.
        names: ``False`` leaves out identifiers and the text of strings.
        filename: Named in a ``SyntaxError``.

    Raises:
        SyntaxError: If the source does not parse.
    """
    # Breadth first, so that the loop below can append to the list that it walks.
    nodes: list[Any] = [source if isinstance(source, ast.AST) else _parse(source, filename)]
    types, fields, num_children = [], [], []
    identifiers, named, constants, valued = [], [], [], []
    for number, node in enumerate(nodes):
        kind, node_fields = _layout(node.__class__)
        types.append(kind)
        before = len(nodes)
        if type(node) is str and names:
            identifiers.append(node)
            named.append(number)
        for field in node_fields:
            value = getattr(node, field, None)
            # An alias has two names, which one node could not tell apart.
            if isinstance(value, ast.AST) or (field == "asname" and value):
                nodes.append(value)
                fields.append(field)
            elif type(value) is list:
                nodes += value
                fields += [field] * len(value)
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
        num_children.append(len(nodes) - before)

    counts = np.array(num_children)
    everyone = np.arange(len(nodes))
    parent = everyone.repeat(counts)
    domains = {
        "type": (types, everyone),
        "field": (fields, everyone[1:]),
        "name": (identifiers, named),
        "constant": (constants, valued),
    }
    return NeuroTree.assemble(
        len(nodes),
        torch.from_numpy(np.array([everyone[1:], parent])),
        torch.from_numpy(everyone[:-1] - (counts.cumsum() - counts)[parent]),
        {
            domain: (_integers(list(map(label_id, texts))), _integers(owners))
            for domain, (texts, owners) in domains.items()
        },
        strings=StringTable(dict.fromkeys(types + fields + identifiers + constants)),
        converter=_describe(bool(names)),
    )


def _parse(source: str | bytes, filename: str) -> ast.AST:
    if not isinstance(source, str | bytes | bytearray | memoryview):
        raise TypeError(
            f"from_python takes source code as str or bytes, not {type(source).__name__}. "
            "For a file, pass path.read_bytes()."
        )
    if isinstance(source, str):
        source = source.removeprefix("\ufeff")  # Path.read_text leaves a byte order mark in.
    try:
        # Remarks on the program's style, such as an invalid escape, are not ours to print.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, filename)
    except SyntaxError as error:
        error.filename = filename  # which Python leaves out for a null byte
        raise
    except (RecursionError, MemoryError) as error:
        place = (filename, None, None, None)
        raise SyntaxError("too deeply nested for Python's parser", place) from error
    except ValueError as error:  # null bytes, or text that cannot be encoded
        raise SyntaxError(str(error), (filename, None, None, None)) from error


@cache
def _layout(kind: type) -> tuple[str, tuple[str, ...]]:
    """A node's label and fields. Lists also hold bare names (``global a``) and gaps (``{**a}``)."""
    if not issubclass(kind, ast.AST):
        return ("identifier" if kind is str else "None"), ()
    return kind.__name__, tuple(field for field in kind._fields if field not in _IGNORED)


def _literal(value: Any, names: bool) -> str:
    if isinstance(value, str | bytes) and not names:
        return type(value).__name__
    if isinstance(value, str):
        return f"'{value}'"  # repr's escapes change with Python's Unicode version
    if isinstance(value, int) and value.bit_length() > 2000:
        return hex(value)  # Python refuses to write very long decimals
    return repr(value)


def _integers(values: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(values, dtype=np.int64))


@cache
def _describe(names: bool) -> str:
    return json.dumps({"name": "from_python", "options": {"names": names}})
