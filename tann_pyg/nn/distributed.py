"""Weights that a batch does not reach, under ``DistributedDataParallel``."""

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


def involve_idle(module: nn.Module, output: Tensor, rest: bool = False) -> Tensor:
    """``output``, such that its backward pass gives all the module's weights a gradient.

    ``DistributedDataParallel`` would else wait for those that this rank's batch did not reach.
    Outside that wrapper, and where it looks for unused weights itself, nothing is done.

    With ``rest``, a weight that no rank reached ends with no gradient, as it does in one process.
    An optimiser's momentum and decay would act on a gradient of zero.
    """
    wrapper = DistributedDataParallel._get_active_ddp_module()
    if wrapper is None or wrapper.find_unused_parameters or not torch.is_grad_enabled():
        return output
    if not (weights := [each for each in module.parameters() if each.requires_grad]):
        return output
    nothing = torch.stack([each.reshape(-1)[:0].real.sum() for each in weights]).sum()
    if rest:
        # Queued twice, it comes after the callback in which the wrapper writes the ranks' mean.
        later = torch.autograd.Variable._execution_engine.queue_callback
        nothing.register_hook(lambda _: later(lambda: later(lambda: _drop_zeros(weights))))
    return output + nothing.to(output.dtype)


def _drop_zeros(weights: list[nn.Parameter]) -> None:
    if found := {each: each.grad.any() for each in weights if each.grad is not None}:
        for each, is_reached in zip(found, torch.stack([*found.values()]).tolist(), strict=True):
            if not is_reached:
                each.grad = None
