"""A batch's structure on the CPU, and the work on it that can precede a training step."""

import copy
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor

from tann_pyg.data.checks import check_stores
from tann_pyg.data.merging import Graph, merged_graph, whole_graph
from tann_pyg.data.schema import LINK, NODE, TARGET
from tann_pyg.data.subtrees import hash_rows
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.arrays import checksum, to_array
from tann_pyg.utils.transfers import fetch, known_copy

_INDICES = ("edge_index", "position", "batch")
_VALUES = ("x", "ragged_steps", "edge_attr")


def on_host(batch: NeuroTree) -> NeuroTree:
    """The batch for reading, with its indices, labels and targets on the host.

    That takes at most one fetch. Measurements, such as images, are never fetched: they stay on
    their device if the host has no copy.
    """
    away = [entry for entry in _tensors(batch) if not entry[2].is_cpu]
    if not away:
        return batch
    wanted = [
        (key, name, x)
        for key, name, x in away
        if name not in _VALUES or _are_labels(x) or known_copy(x) is not None
    ]
    tree = copy.copy(batch)
    for (key, name, _), x in zip(wanted, fetch([x for _, _, x in wanted]), strict=True):
        tree[key][name] = x
    return tree


class Structure:
    """What follows from a batch's contents alone, worked out on the host and only once.

    It starts from the results that ``with_structure`` left on the batch, unless the batch has been
    edited since. The batch must not be edited while this is in use.

    Attributes:
        tree: ``on_host(batch)``, checked.
    """

    def __init__(self, batch: NeuroTree) -> None:
        self.batch, self.tree = batch, on_host(batch)
        fingerprint, known = getattr(batch, "_structure", (None, {}))
        if fingerprint is None or fingerprint != _fingerprint(self.tree):
            check_stores(self.tree)
            known = {}
        self._known: dict[Hashable, Any] = dict(known)

    @property
    def is_whole(self) -> bool:
        """Whether the host has all payloads, without which it cannot tell equal subtrees."""
        return self.tree is self.batch or all(x.is_cpu for _, _, x in _tensors(self.tree))

    def once[Result](self, key: Hashable, make: Callable[[], Result]) -> Result:
        """What ``make`` gives when it is first asked for under this ``key``."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def graph(self, merged: bool) -> Graph:
        """The batch as a sweep takes it, with equal subtrees ``merged`` or not."""
        make = merged_graph if merged else whole_graph
        return self.once("merged" if merged else "whole", lambda: make(self.tree))


def with_structure(batch: NeuroTree) -> NeuroTree:
    """The batch, which now carries its merged graph and the levels of an upward sweep.

    They share no memory with it, and a fingerprint of its contents goes with them.
    """
    structure = Structure(batch)
    structure.graph(merged=True).schedule.plan(downward=False, depths=1, store_edges=False)
    batch._structure = _fingerprint(structure.tree), structure._known
    return batch


def _fingerprint(tree: NeuroTree) -> list[Any]:
    return [tree[key].get("num_nodes") for key in (NODE, LINK)] + [
        (key, name, x.dtype, tuple(x.shape), _checksum(x))
        for key, name, x in _tensors(tree)
        if not name.startswith(TARGET)
    ]


def _tensors(tree: NeuroTree) -> Iterator[tuple[Any, str, Tensor]]:
    """Those that a model reads, each with its store's key and its name."""
    for key, store in tree.to_stores().items():
        for name, x in store.items() if key is not None else ():
            is_read = name in _INDICES or name in _VALUES or name.startswith(TARGET)
            if is_read and isinstance(x, Tensor) and x.layout == torch.strided:
                yield key, name, x


def _are_labels(x: Tensor) -> bool:
    return x.dtype == torch.long or (x.dim() == 1 and not (x.is_floating_point() or x.is_complex()))


def _checksum(x: Tensor) -> int | None:
    if not (x.is_cpu and x.dim()):
        return None
    return checksum(to_array(x).ravel() if x.dtype == torch.long else hash_rows(x))
