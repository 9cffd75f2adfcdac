"""The attributes of a graph's nodes and edges, as domains."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from decimal import Decimal
from itertools import chain
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.convert.tensors import ids_of, measurements
from tann_pyg.data.payloads import as_numbers
from tann_pyg.data.targets import is_missing
from tann_pyg.utils.arrays import Array, to_array

Place = Callable[[int], str]
"""The value of a node or an edge, given by its number, as a user would write it."""
Column = tuple[list[Any] | Array | Tensor, Array]
"""One attribute's values, stacked if they are arrays of one kind, and the owner of each."""

# The names of a tree's own stores and attributes, and those that converters give their domains.
_RESERVED = frozenset({"node", "link", "schema", "strings", "converter", "networkx"})
_PREFIXES = ("node[", "edge[", "edge.", "graph.", "path.")
_NUMBERS = frozenset({bool, int, float})
_LISTS = frozenset({list, tuple})
_BUILT_IN = _NUMBERS | _LISTS | {str}


def node_domain(key: Any) -> str:
    """The domain of a node attribute. No two keys get the same, and none gets an edge's."""
    if isinstance(key, str) and key not in _RESERVED and not key.startswith(_PREFIXES):
        return str(key)
    return f"node[{_spelled(key)}]"


def edge_domain(key: Any) -> str:
    """The link domain of an edge attribute."""
    return f"edge.{key}" if isinstance(key, str) else f"edge[{_spelled(key)}]"


def columns_of(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, Column]:
    """Each attribute that any of these dictionaries has."""
    total = sum(map(len, rows))
    if not total:
        return {}
    if total == len(rows[0]) * len(rows):
        everyone = np.arange(len(rows))
        try:
            return {key: (_stacked([row[key] for row in rows]), everyone) for key in rows[0]}
        except KeyError:
            pass
    found: dict[Any, tuple[list[Any], list[int]]] = defaultdict(lambda: ([], []))
    for number, row in enumerate(rows):
        for key, value in row.items():
            values, owners = found[key]
            values.append(value)
            owners.append(number)
    return {key: (_stacked(values), np.array(owners)) for key, (values, owners) in found.items()}


def encoded(column: Column, place: Place, texts: set[str]) -> tuple[Tensor, Tensor] | None:
    """A payload row for each value that is not missing, and its owner.

    A list of strings gives a row for each. Text joins ``texts``.
    """
    values, owners = column
    if not isinstance(values, list):
        return _number_rows(_widened(_as_numpy(values)), owners, place)
    kinds = set(map(type, values))
    if not kinds <= _NUMBERS and kinds != {str} and not (kinds <= _LISTS and all(values)):
        values = [_simplified(value) for value in values]
        present = [number for number, value in enumerate(values) if value is not None]
        values, owners = [values[number] for number in present], owners[present]
        kinds = set(map(type, values))
    if not values:
        return None
    if kinds != {str}:
        if str not in kinds and (numbers := _as_array(values)) is not None:
            return _number_rows(numbers, owners, place)
        if not all(lists := list(map(_texts_in, values))):
            raise _mismatch_error(values, owners, place)
        values, owners = list(chain(*lists)), owners.repeat(list(map(len, lists)))
    texts.update(values)
    return ids_of(values), torch.from_numpy(owners)


def as_target(value: Any) -> Any:
    """An attribute's value as a tree's ``y``, or ``None`` if it is missing."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    value = _simplified(value)
    if isinstance(value, list | tuple | np.ndarray) and (array := _as_array([value])) is not None:
        return None if np.isnan(array).all() else as_numbers(array[0], "")
    return value


def finite_rows(x: Tensor, owners: Array, place: Place) -> tuple[Tensor, Tensor]:
    """The rows of ``x`` that are not NaN throughout, and their owners. These must be finite."""
    values = to_array(x)
    if np.isfinite(values).all():
        return x, torch.from_numpy(owners)
    values = values.reshape(len(values), -1)
    finite = np.isfinite(values).all(axis=1)
    faulty = ~finite & ~np.isnan(values).all(axis=1)
    if faulty.any():
        row = faulty.argmax()
        fault = "infinity" if np.isinf(values[row]).any() else "NaN among its numbers"
        raise ValueError(
            f"{place(int(owners[row]))} holds {fault}. Replace it, or mark the whole value as "
            "missing with NaN."
        )
    return x[torch.from_numpy(finite)], torch.from_numpy(owners[finite])


def _stacked(values: list[Any]) -> list[Any] | Array | Tensor:
    """Equally typed tensors or NumPy values as one, whose rows they are; or else the list."""
    first = values[0]
    if type(first) in _BUILT_IN:
        return values
    is_tensor = type(first) is Tensor and first.layout == torch.strided and not first.is_complex()
    is_numpy = (type(first) is np.ndarray and first.ndim) or isinstance(first, np.generic)
    if not (is_tensor or (is_numpy and first.dtype.kind in "biuf")) or 0 in first.shape:
        return values
    if len(set(map(type, values))) > 1 or len(set(map(attrgetter("dtype"), values))) > 1:
        return values
    try:
        return torch.stack(values) if is_tensor else np.array(values)
    except (RuntimeError, ValueError):  # their shapes or devices differ
        return values


def _number_rows(numbers: Array, owners: Array, place: Place) -> tuple[Tensor, Tensor] | None:
    """Integers as int64, and floats as ``as_numbers`` would make them."""
    if numbers.dtype.kind != "f":
        return torch.from_numpy(numbers.astype(np.int64, copy=False)), torch.from_numpy(owners)
    x, kept = finite_rows(torch.from_numpy(numbers.astype(float)), owners, place)
    return (measurements(x.numpy()), kept) if len(x) else None


def _as_numpy(values: Array | Tensor) -> Array:
    if isinstance(values, np.ndarray):
        return values
    return to_array(values.float() if values.dtype == torch.bfloat16 else values)


def _widened(array: Array) -> Array:
    return array.astype(float) if array.dtype == np.uint64 and array.max() >= 2**63 else array


def _spelled(key: Any) -> str:
    return repr(key.item() if isinstance(key, np.generic) else key)


def _simplified(value: Any) -> Any:
    """Python's own text or number, an array or a list, or ``None`` for a missing value."""
    if isinstance(value, list | tuple | Set):
        return value or None
    if isinstance(value, Tensor):
        value = _as_numpy(value.to_dense())
    if isinstance(value, str):
        return str.__str__(value)
    if is_missing(value):
        return None
    if isinstance(value, np.ndarray):
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float), np.nan)
        return (value if value.size else None) if value.ndim else _simplified(value[()])
    if isinstance(value, np.timedelta64):  # NumPy counts it as an integer, whatever its unit
        return value
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    return value


def _texts_in(value: Any) -> list[str]:
    """A text or a collection of texts as a list, which is empty for anything else."""
    if isinstance(value, str):
        return [value]
    if not isinstance(value, list | tuple | Set | np.ndarray):
        return []
    return sorted(map(str.__str__, value)) if all(isinstance(v, str) for v in value) else []


def _as_array(values: list[Any]) -> Array | None:
    """Numbers of one shape as int64 holds them, or else as floats; ``None`` for anything else."""
    try:
        array = np.array(values)
        if array.dtype == object and all(type(item) in _NUMBERS for item in array.flat):
            array = array.astype(float)
    except (OverflowError, RuntimeError, TypeError, ValueError):
        return None
    return _widened(array) if array.dtype.kind in "biuf" and array.size else None


def _mismatch_error(values: list[Any], owners: Array, place: Place) -> ValueError:
    """The error for the first value that is no payload, or is unlike the first."""
    first: tuple[str, int] | None = None
    for owner, value in zip(owners.tolist(), values, strict=True):
        if _texts_in(value):
            kind = "text"
        elif (array := _as_array([value])) is None:
            return ValueError(
                f"{place(owner)} holds a {type(value).__name__} that is neither text nor an array "
                "of real numbers. Convert it, or leave it out with node_attrs= or edge_attrs=."
            )
        else:
            kind = "a number" if array.ndim == 1 else f"numbers of shape {list(array.shape[1:])}"
        first = first or (kind, owner)
        if kind != first[0]:
            return ValueError(
                f"{place(owner)} holds {kind} ({value!r:.40}), but {place(first[1])} holds "
                f"{first[0]}. Give each kind an attribute of its own."
            )
    return ValueError(f"{place(int(owners[0]))} cannot be stacked with the other values.")
