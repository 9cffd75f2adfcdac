"""Index arithmetic and hashing on NumPy arrays.

Structure is worked out in NumPy because its small operations cost a fraction of torch's, and
because a tree on a GPU then needs one transfer, not a synchronisation per level.
"""

import numpy as np
from torch import Tensor

from tann_pyg.data.compiled import INT, INTS, compiled

Array = np.ndarray


def to_array(tensor: Tensor) -> Array:
    """The values of ``tensor``, without a copy where it is on the CPU."""
    # EdgeIndex and Index wrap a plain tensor.
    plain = tensor if type(tensor) is Tensor else getattr(tensor, "as_tensor", lambda: tensor)()
    return plain.numpy(force=True)


def offsets(counts: Array) -> Array:
    """``[0, counts[0], counts[0] + counts[1], ...]``, which PyG calls ``ptr``."""
    ptr = np.zeros(len(counts) + 1, dtype=np.int64)
    counts.cumsum(out=ptr[1:])
    return ptr


def ranges(starts: Array, counts: Array) -> Array:
    """``range(start, start + count)`` for each pair, concatenated."""
    shift = (starts + counts - counts.cumsum()).repeat(counts)
    shift += np.arange(len(shift))
    return shift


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


def ranks(groups: Array) -> Array:
    """For each element, how many earlier ones belong to its group."""
    return inverse(stable_order(groups)) - offsets(np.bincount(groups))[groups]


def distinct(values: Array) -> tuple[Array, Array]:
    """Where each distinct value first stands, ascending, and each element's index into that."""
    if not len(values):
        return np.arange(0), np.arange(0)
    order = values.argsort()
    ascending = values[order]
    is_new = np.concatenate(([True], ascending[1:] != ascending[:-1]))
    first = np.minimum.reduceat(order, is_new.nonzero()[0])
    by_place = first.argsort()
    index = np.empty_like(order)
    index[order] = inverse(by_place)[is_new.cumsum() - 1]
    return first[by_place], index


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
    counts = np.bincount(owners, minlength=size)
    return stable_order(owners)[ranges(offsets(counts)[wanted], counts[wanted])], counts[wanted]


def scramble(values: Array) -> Array:
    """A fixed bijection of 64-bit integers that spreads every bit over all (SplitMix64)."""
    bits = values.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits.view(np.int64)
