"""Weights that a batch does not reach, under ``DistributedDataParallel``."""

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


def involve_idle(module: nn.Module, output: Tensor) -> Tensor:
    """``output``, such that its backward pass gives all the module's weights a gradient.

    ``DistributedDataParallel`` would else wait for those that this rank's batch did not reach.
    Outside that wrapper, and where it looks for unused weights itself, nothing is done.
    """
    wrapper = DistributedDataParallel._get_active_ddp_module()
    if wrapper is None or wrapper.find_unused_parameters or not torch.is_grad_enabled():
        return output
    empty = [each.reshape(-1)[:0].real.sum() for each in module.parameters() if each.requires_grad]
    return output + torch.stack(empty).sum().to(output.dtype) if empty else output
