"""Growing a trie a level at a time. Children start where their parent left off."""

import math

import numpy as np

from tann_pyg.estimators.base.training import Trainer
from tann_pyg.estimators.tries.network import TANNNetwork
from tann_pyg.nn.tann import expert_nodes
from tann_pyg.transforms.routing.hyperplanes import Hyperplanes
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.user_warnings import warn

_LEVEL_EPOCHS = 0.35  # as a share of the root's
_FEWEST_ON_TRIAL = 100  # training samples in a leaf; fewer have too few held-out ones to judge by
_MOST_WEIGHTS = 2**28
_MOST_WEIGHTS_ON_TRIAL = 2**25  # a level that is only being tried must be cheap


def most_weights(depth: int | None) -> int:
    """How many weights the experts may hold together."""
    return _MOST_WEIGHTS_ON_TRIAL if depth is None else _MOST_WEIGHTS


def grow(
    network: TANNNetwork,
    trainer: Trainer,
    train: Array,
    held: Array,
    epochs: int,
    depth: int | None,
    min_samples_leaf: int,
) -> TANNNetwork:
    """Train the root, add levels up to ``depth``, and finish on all samples.

    With no ``depth``, a split stays only where the loss on the ``held`` samples falls.
    """
    epochs = trainer.run(network, train, held, epochs, join=False)
    x = trainer.samples.x[train] if depth != 0 else None
    if depth is None:
        min_samples_leaf = max(min_samples_leaf, _FEWEST_ON_TRIAL)
    most = most_weights(depth)
    while len(held) if depth is None else network.rules.trie.depth < depth:
        rules, trie = network.rules, network.rules.trie
        if 2 * sum(weights.numel() for weights in network.bank.parameters()) > most:
            if depth is not None:
                warn(
                    f"The trie stops at depth {trie.depth}: more experts would hold over "
                    f"{most:,} weights. Lower hidden_channels, or share a trunk=True."
                )
            break
        grown = rules.grow(x, rules.route(x), trie.leaves, min_samples_leaf, trainer.rng)
        if grown is rules:
            break
        candidate = _split(network, grown)
        trainer.cool(candidate, train, math.ceil(_LEVEL_EPOCHS * epochs))
        if depth is None:
            candidate = _prune(network, candidate, trainer, held)
            if candidate is network:
                break
        network = candidate
    trainer.calibrate(network, held if len(held) else train)
    if len(held):
        # Leaves have had fewer steps on fewer samples than the root, and gain more from these.
        epochs = epochs if network.rules.trie.depth else math.ceil(epochs / 2)
        trainer.cool(network, np.concatenate([train, held]), epochs)
    return network


def _split(network: TANNNetwork, grown: Hyperplanes) -> TANNNetwork:
    """A network on the ``grown`` trie that computes what ``network`` does."""
    nodes = expert_nodes(grown.trie, network.design.combine)
    is_new = nodes >= len(network.rules.trie)
    origin = network.tann.expert_of[np.where(is_new, grown.trie.parents[nodes], nodes)]
    adds_to_parent = network.design.combine != "leaf"
    return network.with_trie(grown, network.bank.select(origin, is_new & adds_to_parent))


def _prune(before: TANNNetwork, after: TANNNetwork, trainer: Trainer, held: Array) -> TANNNetwork:
    """``after`` without the new splits that did not help, or ``before`` if none did."""
    gain = (trainer.calibrate(before, held) - trainer.calibrate(after, held)).double().numpy()
    leaf, num_old = before.rules.route(trainer.samples.x[held]), len(before.rules.nodes)
    # A split has few samples to judge it by. If all together show a gain, only those that clearly
    # lose are dropped; if not, only those that very clearly gain are kept.
    enough = 0 if num_old else 2  # leaving depth 0 takes clear evidence
    needed = -1 if _significance(gain) > enough else 3
    scores = np.array([_significance(gain[leaf == node]) for node in after.rules.nodes[num_old:]])
    if not (scores > needed).any():
        return before
    kept = np.concatenate([np.arange(num_old), num_old + (scores > needed).nonzero()[0]])
    rules, former = after.rules.keep(kept)
    nodes = former[expert_nodes(rules.trie, after.design.combine)]
    # Where only leaves have experts, a node that is a leaf again gets its earlier one back.
    is_lost = after.tann.expert_of[nodes] < 0
    bank = after.bank.select(after.tann.expert_of[nodes])
    bank.adopt(is_lost.nonzero()[0], before.bank, before.tann.expert_of[nodes[is_lost]])
    return after.with_trie(rules, bank)


def _significance(gains: Array) -> float:
    """The mean in standard errors."""
    error = gains.std() / math.sqrt(len(gains)) if len(gains) > 1 else 0
    return gains.mean() / error if error else 0.0
