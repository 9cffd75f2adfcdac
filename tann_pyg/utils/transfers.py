"""Tensors between the host and a device, in few copies and with few waits.

A tensor that ``mirror`` sends keeps a private copy on the host, which answers for it until it is
edited. torch's version counter tells of an edit, as it tells autograd.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from tann_pyg.utils.devices import has_float64

_copies: Any = WeakIdKeyDictionary()  # a tensor's version, and its values at that version


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """``tensor.to(device)``, which does not wait for the work that is queued on a CUDA device."""
    if tensor.device == device:
        return tensor
    if device.type == "cuda" and tensor.is_cpu and tensor.layout == torch.strided:
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
        return pinned.copy_(tensor).to(device, non_blocking=True)
    return tensor.to(device)


def moved_like(tensor: Tensor, like: Tensor) -> Tensor:
    """``tensor.to(like)``. The type changes first, since the device may lack the old one."""
    return moved(tensor.to(like.dtype), like.device)


def beside(tensor: Tensor, like: Tensor) -> Tensor:
    """On the device of ``like``. Doubles that it cannot hold are rounded to single precision."""
    if tensor.dtype == torch.double and not has_float64(like.device):
        tensor = tensor.float()
    return moved(tensor, like.device)


def upload(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Tensors of the host on the device, in one copy for each type."""
    if device.type == "cpu":
        return list(tensors)
    return _parts(tensors, [(places, moved(flat, device)) for places, flat in _joined(tensors)])


def mirror(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """``upload``, such that reading the results back costs nothing."""
    if device.type == "cpu":
        return list(tensors)
    with torch.inference_mode(False):  # whose tensors have no version
        joined = list(_joined(tensors))
        sent = _parts(tensors, [(places, moved(flat, device)) for places, flat in joined])
        _remember(sent, _parts(tensors, joined))
    return sent


def known_copy(tensor: Tensor) -> Tensor | None:
    """The tensor's values on the host, if they can be had without a wait."""
    if tensor.is_cpu:
        return tensor
    version, copy = _copies.get(tensor, (None, None))
    # A fused optimizer moves a tensor without counting a version.
    return None if copy is None or tensor.requires_grad or tensor._version != version else copy


def fetch(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The tensors' values on the host, after at most one wait. They are for reading only."""
    known = list(map(known_copy, tensors))
    missing = [each for each, copy in zip(tensors, known, strict=True) if copy is None]
    if not missing:
        return [copy for copy in known if copy is not None]
    # Wider types come first, so that each begins at a multiple of its size.
    joined = sorted(_joined(missing), key=lambda group: -group[1].element_size())
    chunks = torch.cat([flat.view(torch.uint8) for _, flat in joined]).cpu()
    parts = zip(joined, chunks.split([flat.nbytes for _, flat in joined]), strict=True)
    copies = _parts(missing, [(places, part.view(flat.dtype)) for (places, flat), part in parts])
    _remember(missing, copies)
    fresh = iter(copies)
    return [next(fresh) if copy is None else copy for copy in known]


def send(data: Any, device: torch.device, *names: str, non_blocking: bool = False) -> Any:
    """PyG's ``data.to``, by ``mirror``. Doubles stay on the host if the device has none."""
    plain: dict[int, Tensor] = {}
    data.apply(lambda x: plain.setdefault(id(x), x) if _is_plain(x) else x, *names)
    going = {key: x for key, x in plain.items() if x.dtype != torch.double or has_float64(device)}
    sent = plain | dict(zip(going, mirror(list(going.values()), device), strict=True))
    return data.apply(
        lambda x: sent[id(x)] if id(x) in sent else x.to(device, non_blocking=non_blocking), *names
    )


def _is_plain(x: Any) -> bool:
    return type(x) is Tensor and x.is_cpu and x.layout == torch.strided and not x.requires_grad


def _remember(tensors: Sequence[Tensor], copies: Sequence[Tensor]) -> None:
    for tensor, copy in zip(tensors, copies, strict=True):
        if not tensor.is_inference():
            _copies[tensor] = tensor._version, copy


def _joined(tensors: Sequence[Tensor]) -> Iterator[tuple[list[int], Tensor]]:
    """For each type, the places of its tensors, and a new vector of all their values."""
    groups = defaultdict(list)
    for place, tensor in enumerate(tensors):
        groups[tensor.dtype].append(place)
    for places in groups.values():
        yield places, torch.cat([tensors[place].detach().reshape(-1) for place in places])


def _parts(like: Sequence[Tensor], joined: list[tuple[list[int], Tensor]]) -> list[Tensor]:
    """The reverse of ``_joined``."""
    found = list(like)
    for places, flat in joined:
        # Unlike those of split, each of these parts has a version of its own.
        parts = flat.unsafe_split_with_sizes([like[place].numel() for place in places])
        for place, part in zip(places, parts, strict=True):
            found[place] = part if like[place].dim() == 1 else part.view(like[place].shape)
    return found
