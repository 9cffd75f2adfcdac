"""Index arithmetic and hashing on NumPy arrays.

Structure is worked out in NumPy because its small operations cost a fraction of torch's, and
because a tree on a GPU then needs one transfer, not a synchronisation per level.
A compiled loop checks no bounds, so the function in front of it passes each index through
``checked``.
"""

from collections.abc import Iterable

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from tann_pyg.utils.compiled import INT, INTS, compiled
from tann_pyg.utils.transfers import known_copy, moved, upload

Array = np.ndarray


def to_array(tensor: Tensor) -> Array:
    """The values of ``tensor``, without a copy where the host has them."""
    if not tensor.is_cpu and (known := known_copy(tensor)) is not None:
        tensor = known
    # EdgeIndex and Index wrap a plain tensor.
    plain = tensor if type(tensor) is Tensor else getattr(tensor, "as_tensor", lambda: tensor)()
    return plain.numpy(force=True)


def to_tensor(array: Array, device: torch.device) -> Tensor:
    """``array`` on the device, without waiting for the work that is queued there."""
    return moved(torch.from_numpy(array), device)


def to_tensors(arrays: Iterable[Array], like: Tensor) -> list[Tensor]:
    """Several arrays on the device of ``like``, in few copies. Floats take its type."""
    tensors = map(torch.from_numpy, arrays)
    return upload([x.to(like.dtype) if x.is_floating_point() else x for x in tensors], like.device)


def take_rows(x: Tensor, rows: Array | None) -> Tensor:
    """These rows of ``x``, or all."""
    return x if rows is None else x.index_select(0, to_tensor(rows, x.device))


def offsets(counts: Array) -> Array:
    """``[0, counts[0], counts[0] + counts[1], ...]``, which PyG calls ``ptr``."""
    ptr = np.zeros(len(counts) + 1, dtype=np.int64)
    counts.cumsum(out=ptr[1:])
    return ptr


def checked(name: str, index: Array, size: int) -> Array:
    """``index`` as 64-bit integers, once it is known to be a vector within ``range(size)``."""
    index = _integers(index)
    if index.ndim != 1:
        raise ValueError(f"{name} must be a vector, but has shape {list(index.shape)}.")
    if (place := first_outside(index, int(size))) >= 0:
        raise ValueError(f"{name} holds {index[place]}, which is out of range(0, {size}).")
    return index


def _integers(values: Array) -> Array:
    return values.astype(np.int64, casting="same_kind" if values.size else "unsafe", copy=False)


@compiled(INTS, INT)
def first_outside(values: Array, size: int) -> int:
    """The place of the first value that is not in ``range(size)``, or -1."""
    for place in range(len(values)):
        if not 0 <= values[place] < size:
            return place
    return -1


def ranges(starts: Array, counts: Array) -> Array:
    """``range(start, start + count)`` for each pair, concatenated."""
    if len(starts) != len(counts):
        raise ValueError(f"There are {len(starts)} starts, but {len(counts)} counts.")
    counts = checked("A count of rows", counts, 2**62 // (len(counts) + 1))  # so no sum overflows
    return _ranges(_integers(starts), counts)


@compiled(INTS, INTS)
def _ranges(starts: Array, counts: Array) -> Array:
    end = 0
    for count in counts:
        end += count
    joined, end = np.empty(end, dtype=np.int64), 0
    for number, count in enumerate(counts):
        start, part = starts[number], joined[end : end + count]
        for step in range(count):
            part[step] = start + step
        end += count
    return joined


def stable_order(keys: Array) -> Array:
    """The permutation that sorts non-negative integer ``keys`` and keeps ties in their order."""
    if len(keys) and keys.max() < 2**16:
        keys = keys.astype(np.uint16)  # NumPy sorts these by radix, in linear time.
    return keys.argsort(kind="stable")


@compiled(INTS, INT)
def grouped(keys: Array, size: int) -> tuple[Array, Array]:
    """The stable order of ``keys``, which lie in ``range(size)``, and each key's offset in it."""
    ptr = np.zeros(size + 2, dtype=np.int64)
    for key in keys:
        ptr[key + 2] += 1
    for key in range(size):
        ptr[key + 2] += ptr[key + 1]
    order = np.empty(len(keys), dtype=np.int64)
    for place, key in enumerate(keys):
        order[ptr[key + 1]] = place
        ptr[key + 1] += 1
    return order, ptr[:-1]


def inverse(permutation: Array) -> Array:
    """Where each element stands in ``permutation``."""
    place = np.empty_like(permutation)
    place[permutation] = np.arange(len(permutation))
    return place


def is_identity(index: Array, size: int) -> bool:
    """Whether ``index`` picks each of ``size`` rows in its place."""
    return len(index) == size and bool((index == np.arange(size)).all())


def ranks(groups: Array) -> Array:
    """For each element, how many earlier ones belong to its group."""
    size = int(groups.max(initial=0)) + 1
    return _ranks(checked("groups", groups, size), size)


@compiled(INTS, INT)
def _ranks(groups: Array, size: int) -> Array:
    seen, rank = np.zeros(size, dtype=np.int64), np.empty(len(groups), dtype=np.int64)
    for place, group in enumerate(groups):
        rank[place] = seen[group]
        seen[group] += 1
    return rank


def distinct(values: Array) -> tuple[Array, Array]:
    """Where each distinct integer first stands, ascending, and each element's index into that."""
    return _distinct(_integers(values), 2 << len(values).bit_length())


@compiled(INTS, INT)
def _distinct(values: Array, num_slots: int) -> tuple[Array, Array]:
    """A hash table, at most half full, holds each value's index plus one."""
    slots, count = np.zeros(num_slots, dtype=np.int64), 0
    first, index = np.empty(len(values), dtype=np.int64), np.empty(len(values), dtype=np.int64)
    for place, value in enumerate(values):
        slot = _mix(value) & num_slots - 1
        while slots[slot] and values[first[slots[slot] - 1]] != value:
            slot = slot + 1 & num_slots - 1
        if not slots[slot]:
            first[count] = place
            slots[slot] = count = count + 1
        index[place] = slots[slot] - 1
    return first[:count], index


def kept_columns(owners: Array, kept: Array, size: int) -> tuple[Array, Array]:
    """The places of the ``owners``, of ``size``, that are ``kept``, and their index into that."""
    return _kept_columns(checked("owners", owners, size), checked("kept", kept, size), size)


@compiled(INTS, INTS, INT)
def _kept_columns(owners: Array, kept: Array, size: int) -> tuple[Array, Array]:
    numbers, count = np.zeros(size, dtype=np.int64), 0
    for number, owner in enumerate(kept):
        numbers[owner] = number + 1
    columns, index = np.empty(len(owners), dtype=np.int64), np.empty(len(owners), dtype=np.int64)
    for column, owner in enumerate(owners):
        # Written in any case, since a branch here could not be predicted.
        columns[count], index[count] = column, numbers[owner] - 1
        count += numbers[owner] > 0
    return columns[:count], index[:count]


def among(keys: Array, ascending: Array) -> Array:
    """Whether each key stands in ``ascending``, which is not empty."""
    return ascending.take(ascending.searchsorted(keys), mode="clip") == keys


def commonest(counts: Array, most: int) -> Array:
    """The places of the ``most`` largest counts, ascending. Of equal counts, earlier ones win."""
    return np.sort((-counts).argsort(kind="stable")[:most])


def neighbouring_links(parent: Array, position: Array) -> tuple[Array, Array]:
    """Each link that has a next sibling, and that sibling. Unordered children have none."""
    order = np.lexsort((position, parent))
    left, right = order[:-1], order[1:]
    follows = (parent[left] == parent[right]) & (position[right] == position[left] + 1)
    return left[follows], right[follows]


def rows_by_owner(owners: Array, wanted: Array, size: int) -> tuple[Array, Array]:
    """The rows that each ``wanted`` one of ``size`` owners has, end to end, and their counts."""
    order, ptr = grouped(checked("owners", owners, size), size)
    starts = ptr[:-1][wanted]
    counts = ptr[1:][wanted] - starts
    return order[ranges(starts, counts)], counts


def scramble(values: Array) -> Array:
    """A fixed bijection of 64-bit integers that spreads every bit over all (SplitMix64)."""
    # Cached code returns a copy of the dtype, for which np.add.at is twenty times slower.
    return _scramble(values.view(np.int64).reshape(-1)).view(np.int64).reshape(values.shape)


def add_hashes(totals: Array, targets: Array, labels: Array, sources: Array, salts: Array) -> None:
    """Add ``scramble(labels[sources] + salts)`` to ``totals[targets]``, one after the other.

    ``labels`` may be ``totals`` itself, which then pass on what they have received so far.
    """
    if not len(targets) == len(sources) == len(salts):
        sizes = len(targets), len(sources), len(salts)
        raise ValueError(f"Edges need as many targets, sources and values, but have {sizes}.")
    targets = checked("An edge's target", targets, len(totals))
    _add_hashes(totals, targets, labels, checked("An edge's source", sources, len(labels)), salts)


@compiled(INT[::1], INTS, INTS, INTS, INTS)
def _add_hashes(totals: Array, targets: Array, labels: Array, sources: Array, salts: Array) -> None:
    for place, target in enumerate(targets):
        totals[target] += _mix(labels[sources[place]] + salts[place])


@compiled(INTS)
def _scramble(values: Array) -> Array:
    mixed = np.empty(len(values), dtype=np.int64)
    for place in range(len(values)):
        mixed[place] = _mix(values[place])
    return mixed


@compiled(INTS)
def checksum(values: Array) -> int:
    """A 64-bit hash of the values in their order."""
    total = 0
    for place in range(len(values)):
        total += _mix(values[place] + place * 0x2545F4914F6CDD1D)
    return total


@register_jitable
def _mix(value: int) -> np.int64:
    bits = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ bits >> np.uint64(31))
