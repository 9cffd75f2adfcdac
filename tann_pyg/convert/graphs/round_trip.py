"""What a tree remembers of its networkx graph, so that ``to_networkx`` can give that back.

It is one opaque text, because PyG rewrites lists, tuples and tensors when it moves or collates a
tree. The text is a pickle of built-in values, and its reader can import and call nothing else.
"""

import io
import pickle
import zlib
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.convert.graphs.attributes import Column
from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import CHILD_OF, NODE
from tann_pyg.data.store.packed import unpickle
from tann_pyg.utils.arrays import to_array


class Record(NamedTuple):
    """A graph without its excluded attributes. Its edges' ends are the tree's first links."""

    graph_class: Any
    """Anything but a class stands for one of networkx's own four."""
    directed: bool
    upward: bool
    """Whether edges run from child to parent."""
    num_edges: int
    keys: list[Any]
    edge_keys: list[Any] | None
    """``None`` unless the graph is a multigraph."""
    attributes: dict[Any, Any]
    node_columns: dict[Any, Column]
    edge_columns: dict[Any, Column]


def keep_record(tree: NeuroTree, record: Record | None) -> None:
    """Attach ``record`` as ``tree.networkx``.

    Objects of users' own classes stay beside it, where a data set does not take them along.
    """
    if record is None:
        tree.own_store()["networkx"] = [""]  # PyG collates only what all trees have
        return
    graph_class, *parts, node_columns, edge_columns = record
    content = (
        _fingerprint(tree),
        None if graph_class.__module__.startswith("networkx.classes.") else graph_class,
        *parts,
        _packed(node_columns, len(record.keys)),
        _packed(edge_columns, record.num_edges),
    )
    file = io.BytesIO()
    writer = _Writer(file, 5)
    writer.objects = []
    writer.dump(content)
    # In a list, so that printing the tree shows only its length.
    tree.own_store()["networkx"] = [file.getvalue().decode("latin-1")]
    if writer.objects:
        tree._networkx_objects = writer.objects


def find_record(tree: NeuroTree) -> Record | None:
    """The tree's record, unless it has none or its nodes and links have changed since."""
    if (text := tree.own_store().get("networkx") or [""]) == [""]:
        return None
    objects = getattr(tree, "_networkx_objects", None)
    fingerprint, *parts = unpickle(text[0].encode("latin-1"), "tree.networkx", _rebuild, objects)
    record = Record(*parts)
    if CHILD_OF not in tree.edge_types or fingerprint != _fingerprint(tree):
        return None
    n_id = to_array(tree[NODE]["n_id"])
    if np.count_nonzero(n_id != np.arange(len(n_id))):
        return None
    return record._replace(
        node_columns=_unpacked(record.node_columns), edge_columns=_unpacked(record.edge_columns)
    )


def _fingerprint(tree: NeuroTree) -> tuple[int, int]:
    edge_index = to_array(tree[CHILD_OF]["edge_index"])
    return tree[NODE]["num_nodes"], zlib.crc32(edge_index.tobytes())


def _packed(columns: dict[Any, Column], size: int) -> dict[Any, Any]:
    """Owners are left out where everyone has the attribute."""
    return {
        key: (values, None if len(owners) == size else owners.tolist())
        for key, (values, owners) in columns.items()
    }


def _unpacked(columns: dict[Any, Any]) -> dict[Any, Column]:
    return {
        key: (list(values), np.arange(len(values)) if owners is None else np.array(owners))
        for key, (values, owners) in columns.items()
    }


class _Writer(pickle.Pickler):
    """Writes every value that is not built in as a call of ``_rebuild``."""

    objects: list[Any]

    def reducer_override(self, value: Any) -> Any:
        if value is _rebuild:
            return NotImplemented
        if type(value) is Tensor and value.layout == torch.strided:
            array = to_array(value.view(torch.int16) if value.dtype == torch.bfloat16 else value)
            kind = "bfloat16" if value.dtype == torch.bfloat16 else "tensor"
            return _rebuild, (kind, array.dtype.str, array.shape, array.tobytes())
        is_numpy = type(value) is np.ndarray or isinstance(value, np.generic)
        if is_numpy and value.dtype.kind in "biufcUSMm" and value.itemsize:
            kind = "array" if type(value) is np.ndarray else "scalar"
            return _rebuild, (kind, value.dtype.str, value.shape, value.tobytes())
        self.objects.append(value)
        return _rebuild, ("object", len(self.objects) - 1, f"{value!r:.200}")


def _rebuild(objects: list[Any] | None, kind: str, *parts: Any) -> Any:
    if kind == "object":
        number, text = parts
        return text if objects is None else objects[number]
    dtype, shape, data = parts
    array = np.frombuffer(data, dtype).reshape(shape).copy()
    if kind in ("array", "scalar"):
        return array if kind == "array" else array[()]
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if kind == "bfloat16" else tensor
