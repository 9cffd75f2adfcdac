"""Texts and plain values as bytes in a mapped file, decoded only when they are asked for."""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.utils.arrays import Array


class PackedTexts(Mapping[int, str]):
    """Each of the ascending ``ids`` has its text in ``data``, from its ``ptr`` to the next."""

    def __init__(self, ids: Array, ptr: Array, data: Array) -> None:
        self._ids, self._ptr, self._data = ids, ptr, data

    def __getitem__(self, label: int) -> str:
        place = self._ids.searchsorted(label) if isinstance(label, int) else len(self)
        if place == len(self) or self._ids[place] != label:
            raise KeyError(label)
        text = self._data[self._ptr[place] : self._ptr[place + 1]]
        return text.tobytes().decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[int]:
        return map(int, self._ids)

    def __len__(self) -> int:
        return len(self._ids)


class PackedItems:
    """Each tree's item is what ``pack`` made of it, at its row of ``spans`` in ``data``."""

    def __init__(self, spans: Array, data: Array) -> None:
        self._spans, self._data = spans, data

    def take(self, numbers: Array | list[int]) -> list[Any]:
        """These trees' items. Equal texts are decoded once; what can be edited is not shared."""
        starts, stops = self._spans.take(numbers, axis=0).T.tolist()
        items: list[Any] = []
        known: dict[int, str | None] = {}
        for start, stop in zip(starts, stops, strict=True):
            item = known[start] if start in known else unpack(self._data[start:stop].tobytes())
            if item is None or type(item) is str:
                known[start] = item
            items.append(item)
        return items

    def __getitem__(self, number: int) -> Any:
        return self.take([number])[0]

    def __len__(self) -> int:
        return len(self._spans)


def pack(item: Any) -> bytes:
    """Tensors, strings, numbers, and lists or dictionaries of them, as bytes."""
    _Packer(file := io.BytesIO(), protocol=4).dump(item)
    return file.getvalue()


def unpack(data: bytes) -> Any:
    """What ``pack`` was given. It cannot run code."""
    return unpickle(data, "The data set's file", _tensor)


def unpickle(data: bytes, source: str, function: Callable[..., Any], *first: Any) -> Any:
    """A pickle that may call nothing but ``function``, which gets these arguments first."""
    reader = _Unpickler(io.BytesIO(data))
    reader.allowed = function, first
    try:
        return reader.load()
    except Exception as error:  # pickle raises a dozen types for broken bytes
        raise ValueError(f"{source} is damaged: {error}") from error


def as_bytes(tensor: Tensor) -> Array:
    """The memory of a tensor of any type."""
    flat = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy() if len(flat) else np.empty(0, np.uint8)


def _tensor(data: bytes, dtype: str, shape: list[int]) -> Tensor:
    tensor = torch.empty(shape, dtype=vars(torch)[dtype], device="cpu")
    if data:
        tensor.view(-1).view(torch.uint8).numpy()[:] = np.frombuffer(data, np.uint8)
    return tensor


class _Packer(pickle.Pickler):
    dispatch_table = {  # noqa: RUF012
        Tensor: lambda x: (_tensor, (as_bytes(x).tobytes(), str(x.dtype)[6:], list(x.shape)))
    }


class _Unpickler(pickle.Unpickler):
    allowed: tuple[Callable[..., Any], tuple[Any, ...]]

    def find_class(self, module: str, name: str) -> Any:
        function, first = self.allowed
        if name != function.__name__:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return partial(function, *first)  # a copy, on which a pickle may set attributes
