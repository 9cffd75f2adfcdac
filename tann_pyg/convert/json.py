"""JSON as a tree: objects are unordered, and arrays ordered."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.convert.tensors import build_tree, described, set_target
from tann_pyg.convert.text import FormatError, as_text, error_at
from tann_pyg.data import NeuroTree
from tann_pyg.utils.arrays import Array

# In octaves: the longest period spans a factor of 2**128, and the shortest 0.004%.
_PERIODS = 2.0 ** np.arange(7, -15, -3)
_WORDS = {None: "null", True: "true", False: "false"}
_NUMPY = (np.ndarray, np.generic)
_LARGEST = sys.float_info.max


def from_json(
    value: Any, *, names: bool = True, target: str | None = None, filename: str = "<json>"
) -> NeuroTree:
    """The tree of a JSON document, with a node for each value and the root as node 0.

    An array's items are ordered. An object's members are not: the order of its keys changes
    nothing. The domains are ``type`` (``object``, ``array``, ``string``, ``number``, ``true``,
    ``false``, ``null``), ``field`` (the value's key), ``constant`` (a string's text) and ``number``
    (a vector in which numbers of every scale can be told apart).

    Args:
        value: What ``json.loads`` gives, or JSON text. A ``str`` or ``bytes`` is always text, so
            a document that is one string has quotes of its own: ``'"abc"'``.
        names: ``False`` leaves out the text of strings. Keys stay.
        target: A key of the outermost object. It leaves the input, and its value is ``tree.y``.
        filename: Named in an error.

    Raises:
        FormatError: If the text is not one JSON document, repeats a key in an object, or is
            nested too deeply for Python's parser. It is a ``ValueError`` and a ``SyntaxError``.
    """
    if isinstance(value, str | bytes | bytearray | memoryview):
        value = _parse(as_text(value, filename), filename)  # type: ignore[arg-type]
    if target is not None:
        value, y = _split(value, target, filename)

    tree = _convert(value, bool(names), filename)
    if target is not None:
        if y is not None:
            set_target(tree, y)
        tree.converter = described("from_json", names=bool(names), target=target)
    return tree


def decode_numbers(rows: Array) -> Array:
    """The numbers that these rows of the domain ``number`` stand for."""
    sign, octaves, sine, cosine = rows[:, [0, 1, 2 + len(_PERIODS), -1]].astype(float).T
    # The shortest period restores the last digits.
    turns = np.arctan2(sign * sine, sign * cosine) / (2 * np.pi) - octaves / _PERIODS[-1]
    return sign * np.exp2(np.minimum(octaves + (turns - turns.round()) * _PERIODS[-1], 1023))


def _encode_numbers(numbers: list[float]) -> Tensor:
    """Each number's sign and logarithm, and sines and cosines of that logarithm.

    All keys share one encoder, whose standardisation would flatten a ratio beside a file's size,
    and a year even on a logarithmic scale. Whatever a key's range, some period fits it.
    """
    values = np.minimum(np.maximum(np.array(numbers), -_LARGEST), _LARGEST)[:, None]
    sign, size = np.sign(values), np.abs(values)
    octaves = np.log2(size + (size == 0))
    angle = 2 * np.pi * octaves / _PERIODS
    columns = [sign, octaves, sign * np.log1p(size), sign * np.sin(angle), sign * np.cos(angle)]
    return torch.from_numpy(np.concatenate(columns, axis=1)).to(torch.get_default_dtype())


def _parse(text: str, filename: str) -> Any:
    place = (filename, None, None, None)

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise FormatError(f"The key {key!r:.40} stands twice in one object.", place)
        return result

    try:
        return json.loads(text, object_pairs_hook=members, parse_int=_integer)
    except RecursionError:
        message = "This is nested too deeply for Python's parser. Parsed values have no limit."
        raise FormatError(message, place) from None
    except json.JSONDecodeError as error:
        message = f"This is not JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}."
        if error.msg == "Extra data":
            message += " For JSON Lines, convert each line by itself."
        elif filename == "<json>" and not text[: error.pos].strip():
            message += " A str is read as JSON text, not as a value or a file's name."
        raise error_at(message, text, error.pos, filename) from None


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 19 else float(digits)  # Python refuses very long integers


def _split(document: Any, target: str, filename: str) -> tuple[dict[Any, Any], Any]:
    """The document without its target, and the target."""
    place = (filename, None, None, None)
    if not isinstance(document, Mapping):
        raise FormatError(f"target={target!r} needs a document that is an object.", place)
    if target not in document:
        raise FormatError(
            f"The document has no key {target!r}, only {list(document)!r:.200}. "
            "For a document with no label, leave target= out.",
            place,
        )
    rest = dict(document)
    y = rest.pop(target)
    y = y.tolist() if hasattr(y, "tolist") else y
    if y is None or y != y:
        return rest, None
    parts = y if isinstance(y, list | tuple) and y else [y]
    if not isinstance(y, str) and not all(
        isinstance(part, int | float) and abs(part) < (2**63 if type(part) is int else math.inf)
        for part in parts
    ):
        raise FormatError(
            f"The target {target!r} must be a string, a finite number or a list of such numbers.",
            place,
        )
    return rest, y


def _convert(document: Any, names: bool, filename: str) -> NeuroTree:
    """A node for each value, in preorder."""
    parents: list[int] = []
    types, fields, placed, constants, valued, numbers, measured = [], [], [], [], [], [], []
    # For each container above: its node, the nearest key, what is left of it, and itself.
    path: list[tuple[int, str, Iterator[Any], Any]] = [(-1, "", iter([(None, document)]), None)]
    on_path = set()
    while path:
        parent, scope, children, _ = path[-1]
        for key, item in children:
            node = len(parents)
            parents.append(parent)
            if key is not None:
                fields.append(scope := key)
                placed.append(node)
            kind, plain = _classify(item, scope, filename)
            types.append(kind)
            if kind == "number":
                numbers.append(plain)
                measured.append(node)
            elif kind == "string":
                if names:
                    constants.append(plain)
                    valued.append(node)
            elif plain:
                if id(item) in on_path:
                    raise ValueError(f"{filename}: the value under {scope!r} contains itself.")
                on_path.add(id(item))
                path.append((node, scope, plain, item))
                break
        else:
            on_path.discard(id(path.pop()[-1]))
    return build_tree(
        parents[1:],
        {
            "type": (types, np.arange(len(types))),
            "field": (fields, placed),
            "constant": (constants, valued),
        },
        described("from_json", names=names),
        ordered=np.fromiter(map("array".__eq__, types), bool, len(types)),
        numbers={"number": (_encode_numbers(numbers), measured)},
    )


def _classify(item: Any, scope: str, filename: str) -> tuple[str, Any]:
    """A value's type in JSON, and its text, its number, or its children after their keys."""
    if isinstance(item, _NUMPY):
        item = item.tolist()
    if isinstance(item, str):
        return "string", item
    if item is None or item is True or item is False:
        return _WORDS[item], None
    if isinstance(item, (list, tuple)):
        return "array", zip(repeat(None), item)
    if type(item) is not dict and isinstance(item, (float, int, Real)):
        try:
            return ("number", float(item)) if item == item else ("null", None)
        except OverflowError:
            return "number", -math.inf if item < 0 else math.inf
    if isinstance(item, (dict, Mapping)):
        members = {_key(key, scope, filename): child for key, child in item.items()}
        if len(members) < len(item):
            raise ValueError(
                f"{filename}: two keys under {scope!r} are the same once they are text."
            )
        return "object", iter(sorted(members.items()))
    raise TypeError(
        f"{filename}: JSON has no {type(item).__name__}, but "
        + (f"one stands under {scope!r:.40}." if scope else "got one. For a file, pass its bytes.")
    )


def _key(key: Any, scope: str, filename: str) -> str:
    """A key as text, as ``json.dumps`` writes it."""
    key = key.item() if isinstance(key, np.generic) else key
    if isinstance(key, str):
        return key
    if key is None or isinstance(key, int | float):
        return json.dumps(key)
    raise TypeError(f"{filename}: a key under {scope!r} is a {type(key).__name__}, not a string.")
