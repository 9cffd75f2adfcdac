"""Any modules as experts."""

import copy
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data.data import BaseData

from tann_pyg.nn.experts.graph_batches import split_batch
from tann_pyg.nn.experts.tiles import Tiles, linear
from tann_pyg.nn.module_utils import any_hooked
from tann_pyg.utils.arrays import Array, inverse, stable_order, take_rows
from tann_pyg.utils.transfers import beside, moved, send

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

Layer = Any  # a module without weights, or all experts' weights and biases for a linear layer


class ExpertList(nn.ModuleList):
    """Calls each module once, if it has samples. An idle module gets no gradient.

    Equal ``nn.Sequential`` stacks of linear layers, activations and dropout run as one product.
    """

    def forward(self, x: Any, expert: Array, rows: Array | None = None) -> Tensor:
        like = next(self.parameters(), None)
        if isinstance(x, Tensor) and x.layout == torch.strided:
            x = placed(x, like)
        counts = np.bincount(expert)
        numbers = counts.nonzero()[0]
        modules, sizes = list(self._modules.values()), counts[numbers].tolist()
        active: list[Any] = [modules[number] for number in numbers.tolist()]
        if (
            len(active) >= _FEWEST_FUSED
            and _is_dense_matrix(x)
            and (layers := _shared_layers(active))
        ):
            return _run_fused(layers, x, numbers.searchsorted(expert), rows)
        order = stable_order(expert)
        parts = _split(x, order if rows is None else rows[order], sizes, like)
        outputs = [module(part) for module, part in zip(active, parts, strict=True)]
        for number, size, output in zip(numbers, sizes, outputs, strict=True):
            if not isinstance(output, Tensor) or output.shape != (size, *outputs[0].shape[1:]):
                found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
                raise ValueError(
                    f"Experts must return tensors with a row of one shape for each sample, but "
                    f"expert {number} returned {found} for {size} samples."
                )
        if len(outputs) == 1:
            return outputs[0].clone()  # which the caller may change in place, as it may the others
        return take_rows(torch.cat(outputs), inverse(order))


def _is_dense_matrix(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dim() == 2 and x.layout == torch.strided


def _split(x: Any, rows: Array, counts: list[int], like: Tensor | None) -> Iterable[Any]:
    """Each expert's samples. Sparse ones and graphs go to the device of ``like`` once cut."""
    if isinstance(x, Tensor) and x.layout == torch.strided:
        # Unlike those of split, these parts may be changed in place, as by ReLU(inplace=True).
        return take_rows(x, rows).unsafe_split_with_sizes(counts)
    groups = torch.from_numpy(rows).split(counts)
    parts: Iterable[Any]
    if isinstance(x, Tensor):
        parts = (x.to_sparse_coo().index_select(0, moved(group, x.device)) for group in groups)
    else:
        parts = split_batch(x, groups)
    return (placed(part, like) for part in parts)


def placed(x: Any, like: Tensor | None) -> Any:
    """Samples of the host on the device of ``like``. The given ones stay as they are."""
    if like is None or like.is_cpu:
        return x
    if isinstance(x, Tensor):
        return beside(x, like) if x.is_cpu else x
    return send(copy.copy(x), like.device) if isinstance(x, BaseData) else x


def _shared_layers(experts: Sequence[Any]) -> list[Layer] | None:
    """The experts' layers, side by side, if they differ in nothing but their weights.

    It runs on every call and for hundreds of experts, and so leaves the loops to ``map``.
    """
    kind, *others = set(map(type, experts))
    if others or any_hooked(experts):
        return None
    if kind is nn.Linear:
        own = list(map(attrgetter("_parameters"), experts))
        try:
            weights, biases = (list(map(itemgetter(name), own)) for name in ("weight", "bias"))
        except KeyError:  # a buffer or a plain tensor stands in the parameter's place
            return None
        shapes, bias_types = set(map(attrgetter("shape", "dtype"), weights)), set(map(type, biases))
        return [(weights, biases)] if len(shapes) == len(bias_types) == 1 else None
    if kind in _ELEMENTWISE:
        settings = {(expert.extra_repr(), expert.training) for expert in experts}
        return [experts[0]] if len(settings) == 1 else None
    stacks = [expert._modules.values() for expert in experts]
    if kind is not nn.Sequential or len(set(map(len, stacks))) > 1:
        return None
    layers = []
    for twins in zip(*stacks, strict=True):
        if (inner := _shared_layers(twins)) is None:
            return None
        layers += inner
    return layers


def _run_fused(layers: list[Layer], x: Tensor, expert: Array, rows: Array | None) -> Tensor:
    size = x.size(1) + sum(layer[0][0].numel() for layer in layers if isinstance(layer, tuple))
    tiles, blocks = Tiles(expert, size, x.device), []
    active = iter(tiles.active.tolist())
    for h in tiles.gather(x, rows):
        numbers = list(islice(active, h.size(0)))
        for layer in layers:
            if isinstance(layer, tuple):
                weights, biases = ([each[number] for number in numbers] for each in layer)
                h = linear(
                    h, torch.stack(weights), None if biases[0] is None else torch.stack(biases)
                )
            else:
                h = layer(h)
        blocks.append(h)
    return tiles.scatter(blocks)
