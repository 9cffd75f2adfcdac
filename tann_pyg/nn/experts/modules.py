"""Any modules as experts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tann_pyg.data.arrays import Array, inverse, stable_order
from tann_pyg.nn.experts.graphs import split_batch
from tann_pyg.nn.experts.tiles import Tiles

# Layers without weights that treat each number by itself, and so may run on tiles.
_ELEMENTWISE = (
    nn.Dropout,
    nn.ELU,
    nn.GELU,
    nn.Identity,
    nn.LeakyReLU,
    nn.ReLU,
    nn.Sigmoid,
    nn.SiLU,
    nn.Tanh,
)
_FEWEST_FUSED = 8  # active experts; fewer are as quickly called in turn


class ExpertList(nn.ModuleList):
    """Calls each module once, if it has samples. An idle module gets no gradient.

    Equal ``nn.Sequential``s of linear layers, activations and dropout run as one grouped product.
    """

    def forward(self, x: Any, expert: Array, rows: Array | None = None) -> Tensor:
        counts = np.bincount(expert)
        modules = list(self._modules.values())
        active: list[Any] = [modules[number] for number in counts.nonzero()[0].tolist()]
        if (
            len(active) >= _FEWEST_FUSED
            and _is_dense_matrix(x)
            and (layers := _shared_layers(active))
        ):
            return _run_fused(layers, x, expert, rows)
        order = stable_order(expert)
        parts = _split(x, order if rows is None else rows[order], counts[counts > 0].tolist())
        outputs = [module(part) for module, part in zip(active, parts, strict=True)]
        for number, count, output in zip(
            counts.nonzero()[0], counts[counts > 0], outputs, strict=True
        ):
            if not isinstance(output, Tensor) or output.shape != (count, *outputs[0].shape[1:]):
                found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
                raise ValueError(
                    f"Experts must return tensors with a row of one shape for each sample, but "
                    f"expert {number} returned {found} for {count} samples."
                )
        together = torch.cat(outputs)
        return together.index_select(0, torch.as_tensor(inverse(order), device=together.device))

    def involve_idle(self, output: Tensor) -> Tensor:
        """Give every weight a gradient if ``DistributedDataParallel`` would else wait for one."""
        wrapper = DistributedDataParallel._get_active_ddp_module()
        if wrapper is None or wrapper.find_unused_parameters or not torch.is_grad_enabled():
            return output
        empty = [
            each.reshape(-1)[:0].real.sum() for each in self.parameters() if each.requires_grad
        ]
        return output + torch.stack(empty).sum().to(output.dtype) if empty else output


def _is_dense_matrix(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dim() == 2 and x.layout == torch.strided


def _split(x: Any, rows: Array, counts: list[int]) -> Iterable[Any]:
    if isinstance(x, Tensor) and x.layout == torch.strided:
        # Unlike those of split, these parts may be changed in place, as by ReLU(inplace=True).
        gathered = x.index_select(0, torch.as_tensor(rows, device=x.device))
        return gathered.unsafe_split_with_sizes(counts)
    groups = torch.as_tensor(rows).split(counts)
    if isinstance(x, Tensor):
        return (x.to_sparse_coo().index_select(0, group.to(x.device)) for group in groups)
    return split_batch(x, groups)


def _shared_layers(experts: list[nn.Module]) -> list[tuple[Any, ...]] | None:
    """The experts' layers, side by side, if they differ in nothing but their weights."""
    stacks: list[Any] = []
    for expert in experts:
        is_stack = type(expert) is nn.Sequential and not _has_hooks(expert)
        stacks.append(expert._modules.values() if is_stack else (expert,))
    if len(set(map(len, stacks))) > 1:
        return None
    layers = list(zip(*stacks, strict=True))
    for twins in layers:
        kind = type(twins[0])
        if (kind is not nn.Linear and kind not in _ELEMENTWISE) or any(map(_has_hooks, twins)):
            return None
        if len({_settings(twin) if type(twin) is kind else None for twin in twins}) > 1:
            return None
    return layers


def _settings(layer: Any) -> Any:
    if type(layer) is not nn.Linear:
        return layer.extra_repr(), layer.training
    own: Any = layer._parameters
    return own["weight"].shape, own["weight"].dtype, own["bias"] is None


def _has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def _run_fused(
    layers: list[tuple[Any, ...]], x: Tensor, expert: Array, rows: Array | None
) -> Tensor:
    tiles = Tiles(expert, x.device)
    h = tiles.gather(x, rows)
    for twins in layers:
        if type(twins[0]) is not nn.Linear:
            h = twins[0](h)
            continue
        weight, bias = ([twin._parameters[name] for twin in twins] for name in ("weight", "bias"))
        h = tiles.linear(h, torch.stack(weight), None if bias[0] is None else torch.stack(bias))
    return tiles.scatter(h)
