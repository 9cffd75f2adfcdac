"""Training the node classifier's network, on however few labels."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.training import Trainer
from tann_pyg.estimators.nodes.network import PARTS, LabelledGraph, NodeNetwork
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.splits import deal, hold_out

_EPOCHS = (25, 75)  # the fewest and the most by default
_EVEN = 20  # labels that the prior adds to each class
_FOLDS = 3
_NODES = 2_000_000  # in all epochs together, as far as those bounds allow


def train_network(
    known: LabelledGraph, objective: Objective, rng: np.random.Generator, params: Mapping[str, Any]
) -> tuple[float, NodeNetwork, list[dict[str, float]]]:
    """The loss on held-out labels, the network and its history, for the classifier's ``params``."""
    options = {name: params[name] for name in ("hidden_channels", "cell", "num_layers")}
    options |= {"direction": "both", "aggr": ["mean", "max"], "pool": None}
    rest, held = hold_out(objective.strata, params["validation_fraction"], rng)
    most = _EPOCHS[1] if len(held) else _EPOCHS[1] // 2
    epochs = params["epochs"] or min(max(_NODES // known.tree["node"].num_nodes, _EPOCHS[0]), most)

    def run(train: Array, verbose: bool) -> tuple[NodeNetwork, list[dict[str, float]]]:
        network = NodeNetwork.for_tree(known.tree, len(objective.prior), copy.deepcopy(options))
        batch_size = -(-len(train) // PARTS)
        trainer = Trainer(known, objective, batch_size, params["learning_rate"], verbose, rng)
        trainer.run(network.to(params["device"]), train, held, epochs)
        return network, trainer.history

    network, history = run(rest, params["verbose"])
    losses = [each["validation_loss"] for each in history if "validation_loss" in each]
    if not len(held):
        # The sweeps can learn a few labels by heart, so other networks judge their worth.
        dealt = deal(objective.strata, np.arange(known.size), _FOLDS, rng)
        folds = [np.flatnonzero(dealt == number) for number in np.unique(dealt)]
        found = [
            run(np.setdiff1d(rest, fold), False)[0].member_outputs(known, fold) for fold in folds
        ]
        outputs, judged = torch.cat(found, dim=1), np.concatenate(folds)
        network.blend.copy_(objective.best_blend(outputs, judged))
        losses = [objective.losses(network.blended(outputs), judged).mean().item()]
    # Propagated labels show how common each class is. As far as they are trusted, a few labels
    # must not say so a second time through the prior.
    counts = objective.prior.exp() * known.size + _EVEN
    even = (counts / counts.sum()).log().to(network.device)
    network.prior.lerp_(even, network.blend.sum().clamp(max=1))
    return losses[-1] if losses else 0.0, network, history
