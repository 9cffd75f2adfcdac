"""Python source as a syntax tree, or with its control and data flow."""

import ast
import re
import sys
import warnings
from contextlib import suppress
from importlib.util import decode_source

import numpy as np
import torch

from tann_pyg.convert.python.flow.assembly import flow_shape, plain_shape
from tann_pyg.convert.python.syntax import list_syntax
from tann_pyg.convert.tensors import Tokens, described, token_payloads
from tann_pyg.data import NeuroTree
from tann_pyg.utils.garbage_collection import no_full_collections

_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_FILE = "<parsed by from_python>"
_IGNORE_FILE = ("ignore", None, Warning, re.compile(_FILE), 0)


@no_full_collections()
def from_python(
    source: str | bytes | ast.AST,
    *,
    names: bool = True,
    flow: bool = False,
    filename: str = "<source>",
) -> NeuroTree:
    """A Python program as a neurotree, with the root as node 0.

    Its domains are ``type`` (``BinOp``), ``field`` (the node's place in its parent: ``left``),
    ``name`` (identifiers) and ``constant`` (literals and flags). ``tree["node"].line`` holds each
    node's line.

    Args:
        source: Whatever ``ast.parse`` takes, or an indented block such as a method. Bytes are
            decoded as Python decodes a file.
        names: ``False`` leaves out identifiers and the text of strings.
        flow: ``False`` gives the syntax tree. ``True`` gives the program neurotree of arXiv
            2111.00424: the root's children are basic blocks, its A_c holds the jumps, calls and
            returns, and a name that is read has as children the values that reach it.
        filename: Named in a ``SyntaxError``.

    Raises:
        SyntaxError: If the source does not parse.
    """
    root = source if isinstance(source, ast.AST) else _parse(source, filename)
    syntax = list_syntax(_as_module(root) if flow else root, names)
    shape = flow_shape(syntax) if flow else plain_shape(syntax)
    types, fields = syntax.types + shape.types, syntax.fields[1:] + shape.fields
    domains: Tokens = {
        "type": (types, np.arange(len(types))),
        "field": (fields, np.arange(1, len(fields) + 1)),
        "name": syntax.identifiers,
        "constant": syntax.constants,
    }
    payloads, strings = token_payloads(domains)
    # Saved models hold this text, and those of plain trees say nothing of flow.
    options = {"names": bool(names)} | ({"flow": True} if flow else {})
    return NeuroTree.assemble(
        len(types),
        torch.from_numpy(shape.edge_index),
        torch.from_numpy(shape.position),
        payloads,
        sibling_index=torch.from_numpy(shape.siblings),
        node_attrs={"line": torch.from_numpy(np.array(syntax.lines + shape.lines, np.int64))},
        strings=strings,
        converter=described("from_python", ("Python", _VERSION), **options),
    )


def _parse(source: str | bytes, filename: str) -> ast.AST:
    if not isinstance(source, str | bytes | bytearray | memoryview):
        raise TypeError(
            f"from_python takes source code as str or bytes, not {type(source).__name__}. "
            "For a file, pass path.read_bytes()."
        )
    if isinstance(source, str):
        source = source.removeprefix("\ufeff")  # Path.read_text leaves a byte order mark in.
    # Remarks on the program's style, such as an invalid escape, are not ours to print. Unlike
    # catch_warnings, this entry matches no other warning, and each thread takes back only its own.
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    filters.insert(0, _IGNORE_FILE)
    try:
        return _parse_block(source)
    except SyntaxError as error:
        is_old = error.msg.startswith("Missing parentheses in call")
        error.msg += f" ({'this is Python 2, but was ' * is_old}parsed as Python {_VERSION})"
        error.filename = filename
        raise
    except (RecursionError, MemoryError) as error:
        place = (filename, None, None, None)
        raise SyntaxError("too deeply nested for Python's parser", place) from error
    except ValueError as error:  # null bytes, or text that cannot be encoded
        raise SyntaxError(str(error), (filename, None, None, None)) from error
    finally:
        with suppress(ValueError):  # another thread may have reset the filters
            filters.remove(_IGNORE_FILE)


def _parse_block(source: str | bytes) -> ast.Module:
    """Indented code is parsed as the body of an ``if``, since dedenting would alter its strings."""
    try:
        return ast.parse(source, _FILE)
    except IndentationError as error:
        text = source if isinstance(source, str) else decode_source(bytes(source))
        try:
            [block, *rest] = ast.parse(f"if 1:\n{text}", _FILE).body
        except SyntaxError as inner:
            inner.lineno = inner.end_lineno = inner.lineno and inner.lineno - 1
            raise error if isinstance(inner, IndentationError) else inner from None
        if rest or not isinstance(block, ast.If) or block.orelse:
            raise
        return ast.increment_lineno(ast.Module(block.body, []), -1)


def _as_module(root: ast.AST) -> ast.Module:
    """A part of a program as a program of its own."""
    if isinstance(root, ast.Module | ast.Interactive):
        return ast.Module(root.body, [])
    if isinstance(root, ast.Expression):
        root = root.body
    if isinstance(root, ast.expr):
        root = ast.copy_location(ast.Expr(root), root)
    if not isinstance(root, ast.stmt):
        raise TypeError(
            "flow=True needs something that can run: a module, a statement or an expression, "
            f"not ast.{type(root).__name__}."
        )
    return ast.Module([root], [])
