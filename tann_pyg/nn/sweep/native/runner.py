"""Whether a call can run natively, and with which program."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.modules.module import _has_any_global_hook

from tann_pyg.nn.ops.weighted_sums import is_in_memory
from tann_pyg.nn.sweep.call import Call
from tann_pyg.nn.sweep.native.buffers import Buffers
from tann_pyg.nn.sweep.native.cpu.processor import Processor
from tann_pyg.nn.sweep.native.function import Sweeping
from tann_pyg.nn.sweep.native.program import Program
from tann_pyg.nn.sweep.native.snapshot import Snapshot, Unwatched
from tann_pyg.nn.sweep.native.tracer import Input, Signature, Tracer
from tann_pyg.nn.sweep.native.twins import twin
from tann_pyg.nn.sweep.native.values import Unsupported

# A trace costs about as much as that many eager calls. A layer may owe eight traces.
_TRACE_COST, _MOST_DEBT = 8, 64
_TRACING = threading.Lock()  # torch notes in a global variable that a dispatch mode is on


@dataclass(eq=False)
class _Version:
    """A layer between two changes."""

    live: Snapshot
    frozen: Snapshot
    """Of a twin, which stays as it is for second derivatives."""
    programs: dict[Hashable, Program | str] = field(default_factory=dict)


class Runner(Unwatched):
    """Belongs to one layer. A copy or a pickle of it starts afresh.

    Attributes:
        outcome: How the layer's last call ran.
    """

    def __init__(self) -> None:
        self.outcome: Any = None
        self._version: _Version | None = None
        self._debt = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, ()

    def __call__(self, layer: Any, call: Call) -> Tensor:
        """The layer's result.

        Raises:
            Unsupported: If it takes the eager sweep. Nothing has happened then.
        """
        _check_context()
        processor = Processor(device := call.x.device)
        inputs: list[Any] = [_checked(*pair, device) for pair in call.named_tensors()]
        version, tracks = self._current(layer), torch.is_grad_enabled()
        weights = version.live.tensors
        x, attr, sibling_attr = [
            each if each is None else _as_input(each, tracks) for each in inputs
        ]
        assert x is not None
        has_siblings = call.edges.siblings is not None
        signature = Signature(x, attr, sibling_attr, has_siblings, call.is_table, tracks)
        key = (signature, torch.get_default_dtype(), *[_form(each, device) for each in weights])
        if (program := version.programs.get(key)) is None:
            program = version.programs[key] = _program_for(version, signature, key)
        if isinstance(program, str):
            raise Unsupported(program)
        inputs = [*inputs, *weights]
        learns = tracks and any(each is not None and each.requires_grad for each in inputs)
        buffers = Buffers(program, call, learns, processor)
        if learns:
            # Like nn.Linear's, the backward pass reads x and the parameters. All else may change.
            inputs = [each.clone() if _may_change(each, call.x) else each for each in inputs]
            return Sweeping.apply(buffers, call, version.frozen, *inputs)
        return buffers.forward(inputs)[0]

    def _current(self, layer: Any) -> _Version:
        last = version = self._version
        if version is None or version.live.layer is not layer or not version.live.holds():
            live = Snapshot(layer)
            if live.obstacle is not None:
                self._version = None
                raise Unsupported(live.obstacle)
            try:
                self._version = version = _Version(live, Snapshot(twin(layer, {})))
            except Exception as error:
                raise Unsupported(f"copying the cell raised {error!r}") from error
        is_changed = last not in (None, version) and _differ(last, version)
        self._debt = (
            min(self._debt + _TRACE_COST, _MOST_DEBT + 2 * _TRACE_COST)
            if is_changed
            else max(self._debt - 1, 0)
        )
        if self._debt > _MOST_DEBT:
            raise Unsupported("the layer's attributes change every few calls")
        return version


def _differ(last: Any, version: _Version) -> bool:
    """Switching between training and evaluation needs no new trace after the first."""
    same_mode = last.frozen.layer.training == version.frozen.layer.training
    return same_mode and last.live.description != version.live.description


def _check_context() -> None:
    if (
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.jit.is_tracing()
        or forward_ad._current_level >= 0
    ):
        raise Unsupported("torch is tracing or transforming the model")
    if torch.is_anomaly_enabled():
        raise Unsupported("torch is looking for anomalies")
    if _has_any_global_hook():
        raise Unsupported("there is a hook on all modules")


def _checked(name: str, tensor: Tensor | None, device: torch.device) -> Tensor | None:
    if tensor is None:
        return None
    if tensor.dtype != torch.float32:
        raise Unsupported(f"{name} is {tensor.dtype}, not float32")
    if tensor.device != device or not is_in_memory(tensor):
        raise Unsupported(f"{name} is no plain tensor on {device}")
    return tensor.contiguous()


def _may_change(tensor: Any, x: Tensor) -> bool:
    is_held = tensor is None or tensor is x or isinstance(tensor, torch.nn.Parameter)
    return not is_held or (tensor is not None and tensor.is_inference())


def _as_input(tensor: Tensor, tracks: bool) -> Input:
    return Input(tensor.shape[1:], tracks and tensor.requires_grad)


def _form(weight: Tensor, device: torch.device) -> Hashable:
    """What may change in a tensor while it stays the same object."""
    if not (weight.device == device and is_in_memory(weight) and weight.is_contiguous()):
        raise Unsupported(f"a weight is no plain, contiguous tensor on {device}")
    return weight.shape, weight.dtype, weight.requires_grad


@lru_cache(maxsize=128)
def _shelf(description: Hashable, key: Hashable) -> list[Program | str]:
    """Layers of one build share a program, so a model that is made anew needs no new trace."""
    return []


def _program_for(version: _Version, signature: Signature, key: Hashable) -> Program | str:
    shelf = _shelf(version.live.description, key)
    if not shelf:
        # A new thread has none of the caller's modes, such as a checkpoint's or inference mode.
        thread = threading.Thread(target=lambda: shelf.append(_trace(version.frozen, signature)))
        with _TRACING:
            thread.start()
            thread.join()
    return shelf[0]


def _trace(frozen: Snapshot, signature: Signature) -> Program | str:
    """The program, or why there is none."""
    tracks, tensors = signature.is_grad_enabled, frozen.tensors
    weights = [
        each.detach().clone().requires_grad_(tracks and each.requires_grad) for each in tensors
    ]
    layer = twin(frozen.layer, dict(zip(map(id, tensors), weights, strict=True)))
    before = Snapshot(layer)
    program: Program | str
    try:
        with torch.set_grad_enabled(tracks):
            program = Program(Tracer(layer, weights, signature), layer.recompute or not tracks)
    except Unsupported as error:
        program = str(error)
    except Exception as error:  # if the cell is at fault, the eager sweep raises it too
        program = f"tracing the cell raised {error!r}"
    if before.holds():
        return program
    before.restore()
    return "the cell's steps change its attributes"
