"""A device named "sim" that computes on the CPU, and notes where a real one would make us wait.

Like CUDA it refuses to mix with tensors of the host, and like Apple's GPUs it has no float64.
Importing this cannot be undone, so it needs a process of its own.
"""

import contextlib
import functools
import traceback

import torch
from torch.utils import _pytree as pytree
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing

aten = torch.ops.aten
COPIES = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}

waits = []
"""The place of each fetch, of each read of a value, and of each upload that CUDA would block on."""
operators = set()


class Simulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        if real.dtype == torch.double:
            raise TypeError("The simulated device has no float64.")
        options = {"dtype": real.dtype, "layout": real.layout, "device": "sim:0"}
        if not real.is_sparse:
            options |= {"strides": real.stride(), "storage_offset": real.storage_offset()}
        with torch.inference_mode(real.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, real.shape, **options)
        tensor.real_values = real
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return simulate(operator, *args, **(kwargs or {}))

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError("A tensor on the simulated device is no array.")

    def tolist(self):
        return self.numpy(force=True).tolist()

    def __repr__(self):
        return f"Simulated({self.real_values})"


def simulate(operator, /, *args, **kwargs):
    if operator.overloadpacket is aten._has_compatible_shallow_copy_type:
        return False
    if torch.is_inference_mode_enabled() and operator._can_decompose():
        return operator.decompose(*args, **kwargs)
    operators.add(operator)
    tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    named = kwargs.get("device")
    stays = named is None or named.type == "sim"
    if operator.overloadpacket in COPIES:
        stays = (named or args[0].device).type == "sim"
        _note_copy(tensors[-1], stays)
    else:
        _note_operator(operator, args, tensors)
    real_args, real_kwargs = pytree.tree_map_only(
        Simulated, lambda x: x.real_values, (args, kwargs)
    )
    if named is not None:
        real_kwargs["device"] = torch.device("cpu")
    result = operator(*real_args, **real_kwargs)
    if not stays:
        return result
    result = pytree.tree_map_only(torch.Tensor, Simulated, result)
    if any(x.is_sparse for x in tensors):
        return args[0] if operator._schema.is_mutable else result
    return return_and_correct_aliasing(operator, args, kwargs, result)


def _note_copy(source, arrives):
    if arrives == isinstance(source, Simulated) or not source.numel():
        return
    # On CUDA, only an upload by `moved` comes from pinned memory.
    if not arrives or _caller().name != "moved":
        waits.append(_caller())


def _note_operator(operator, args, tensors):
    indices = [x for x in args[1] if x is not None] if operator.overloadpacket in INDEXING else []
    for tensor in tensors:
        if isinstance(tensor, Simulated):
            continue
        if any(tensor is index for index in indices) and isinstance(args[0], Simulated):
            waits.append(_caller())
        elif tensor.dim() or (operator._schema.is_mutable and tensor is args[0]):
            raise RuntimeError(f"{operator} got tensors of the host and of the simulated device.")
    reads = READS_VALUES.intersection(operator.tags)
    if any(index.dtype == torch.bool for index in indices) if indices else reads:
        waits.append(_caller())


def _caller():
    frames = traceback.StackSummary.extract(
        traceback.walk_stack(None), lookup_lines=False, limit=30
    )
    others = (f for f in frames if f.filename != __file__ and "/torch/" not in f.filename)
    return next(others, frames[-1])


class Backend(backend_registration._DummyBackendModule):
    """It shares the random numbers of the CPU, so that training can be compared with the CPU's."""

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.half]

    def device(self, index):
        return contextlib.nullcontext()


backend_registration._setup_privateuseone_for_python_backend("sim", Backend())
torch.autograd.set_multithreading_enabled(False)
_libraries = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_libraries[0].fallback(simulate, "PrivateUse1")  # factories have no argument to dispatch on
# torch would make these of other operators, which cannot fill or resize a Simulated.
for _operator in (
    aten.copy_.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
):
    _libraries[1].impl(_operator, functools.partial(simulate, _operator), "PrivateUse1")
