"""Which devices there are, and what they can do."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

Device = str | torch.device
HOST = torch.device("cpu")


def checked_device(name: Device) -> torch.device:
    """The device of that name, once it is known to be there."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(
            f"Unknown device {name!r}. Name one as torch does: 'cpu', 'cuda', 'cuda:1' or 'mps'."
        ) from None
    backend = getattr(torch, device.type, None)
    count = backend.device_count() if hasattr(backend, "is_available") else 0  # type: ignore[union-attr]
    if (device.index or 0) >= count:
        raise ValueError(
            f"The device {str(device)!r} is not available: torch {torch.__version__} finds "
            f"{count or 'none'} of its kind on this machine. Choose another, such as 'cpu'."
        )
    return torch.empty(0, device=device).device  # with its index


def has_float64(device: torch.device) -> bool:
    """Whether the device can hold double precision, which Apple's cannot."""
    try:
        torch.empty(0, dtype=torch.double, device=device)
    except TypeError:
        return False
    return True


@contextmanager
def host_by_default() -> Iterator[None]:
    """New tensors lie on the host, whatever ``torch.set_default_device`` was told."""
    # Even a default of "cpu" would send every call of torch through Python.
    with nullcontext() if torch.empty(0).is_cpu else HOST:
        yield
