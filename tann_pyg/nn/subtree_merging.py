"""When equal subtrees may be merged without changing values or gradients."""

from collections.abc import Iterable

import numpy as np
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from tann_pyg.data import NeuroTree
from tann_pyg.data.schema import LINK, SIBLING

_LIBRARIES = ("torch.nn.", "torch_geometric.nn.", "tann_pyg.")
_DROPOUT_RATES = ("dropout", "dropout_p")


def needs_input_gradients(batch: NeuroTree) -> bool:
    """Whether some payload or edge wants a gradient, which equal nodes would each get their own."""
    values = [batch[domain]["x"] for domain in batch.domain_names + batch.link_domain_names]
    values += [batch[name]["ragged_steps"] for name in batch.domain_names if batch.is_ragged(name)]
    values += [batch[LINK].get("x"), batch[SIBLING].get("edge_attr")]
    return any(value is not None and value.requires_grad for value in values)


def are_row_wise(modules: Iterable[nn.Module]) -> bool:
    """Whether equal rows come out equal, whatever other rows there are.

    A class from outside torch, PyG and this package may hide ``F.dropout`` in its code. It is
    trusted in evaluation mode, and in training only if it sets ``row_wise = True``.
    """
    return all(map(_is_row_wise, modules))


def _is_row_wise(module: nn.Module) -> bool:
    kind = type(module)
    if not kind.__module__.startswith(_LIBRARIES):
        declared = getattr(module, "row_wise", None)
        if declared is False or (declared is None and module.training):
            return False
    if isinstance(module, _BatchNorm):
        return module.track_running_stats and not module.training
    if kind.__module__.startswith("torch_geometric.nn.norm"):  # most of these span a graph
        return kind.__name__ == "BatchNorm" or getattr(module, "mode", None) == "node"
    if not module.training:
        return True
    if isinstance(module, _DropoutNd):
        return not module.p
    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return not module.scale_grad_by_freq
    # A rate may be a number, or a list of them as in PyG's MLP.
    rates = [module.__dict__[name] for name in _DROPOUT_RATES if name in module.__dict__]
    return not (isinstance(module, nn.RReLU) or (rates and np.any(rates[0])))
