"""The model inside the neurotree estimators: a sweep, and a bag of patterns or a kernel."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.structure import Structure
from tann_pyg.estimators.base.aan_saving import describe_sweep, rebuild_sweep
from tann_pyg.estimators.base.attribution import gathered_at_vertices, sweep_scores
from tann_pyg.estimators.base.ensemble import Model
from tann_pyg.estimators.base.heads import HEADS
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.trees.kernel_ridge import Kernel
from tann_pyg.estimators.trees.logistic_regression import Logistic
from tann_pyg.estimators.trees.ngram_features import KINDS
from tann_pyg.estimators.trees.ngram_model import Bag, BagDescent, find_occurrences
from tann_pyg.estimators.trees.subtasks import Subtasks
from tann_pyg.nn import AAN, TANN, MultiTask
from tann_pyg.nn.experts import SparseRows
from tann_pyg.transforms import TrieRouter
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.transfers import moved

_NODES_AT_ONCE = 50_000
_TREES_PER_LEAF = 20
_EMBEDDING_RATE = 3  # times the others', since a row is met in few steps
_WEIGHT_DECAY = 0.3
_DECAY_STEPS = 130  # a longer epoch gets the decay of one this long


class Extras(NamedTuple):
    """Some trees' rows for the bag, their leaves in the trie, and the kernel's outputs."""

    rows: scipy.sparse.csr_array | None
    leaf: Tensor | None
    by_kernel: Tensor | None


class Samples(NamedTuple):
    """The training trees."""

    trees: NeuroTreeDataset
    extras: Extras

    @property
    def size(self) -> int:
        return len(self.trees)


class Prepared(NamedTuple):
    """One batch, with its share of the ``Extras``."""

    structure: Structure
    rows: SparseRows | None
    leaf: Tensor | None
    by_kernel: Tensor | None


class TreeNetwork(Model):
    """Its paths are the sweep, with a head and perhaps leaf experts, the bag's and the kernel."""

    def __init__(
        self,
        aan: AAN,
        options: dict[str, Any],
        out_channels: int,
        head: str,
        bag: Bag | None,
        router: TrieRouter | None,
        kernel: Kernel | Logistic | None,
    ) -> None:
        super().__init__(1 + KINDS * (bag is not None) + (kernel is not None), out_channels)
        self.kernel = kernel
        """The path that is solved ahead of training, if any."""
        self.subtasks: MultiTask | None = None
        """Heads on the nodes' states, which exist only during training."""
        self._has_shared_head = False
        self.aan, self.options, self.bag, self.router = aan, options, bag, router
        self.head_name = head
        self.head = HEADS[head](aan.embedding_channels, out_channels)
        self.experts = None
        if router is not None:
            self.experts = TANN(router.trie, lambda: _silent(aan.embedding_channels, out_channels))

    @classmethod
    def for_trees(
        cls,
        aan: AAN,
        trees: NeuroTreeDataset,
        objective: Objective,
        solved: tuple[Kernel | Logistic, Tensor] | tuple[None, None],
        for_bag: Iterable[NeuroTree] | None,
        trie_depth: int,
        options: dict[str, Any],
    ) -> tuple["TreeNetwork", Samples]:
        """A new network for these training trees. ``options`` are those that made ``aan``."""
        bag, rows, router, (kernel, by_kernel) = None, None, None, solved
        if for_bag is not None:
            occurrences = find_occurrences(for_bag)
            bag = Bag.from_occurrences(occurrences, len(objective.prior))
            bag, rows = (bag, bag.vectorize(occurrences)) if len(bag.patterns) else (None, None)
        if trie_depth:
            router = TrieRouter(trie_depth, min_samples_leaf=_TREES_PER_LEAF).fit(trees)
        network = cls(aan, options, len(objective.prior), objective.head, bag, router, kernel)
        return network, Samples(trees, Extras(rows, router and router.route(trees), by_kernel))

    def prepare(self, samples: Samples, indices: Array) -> Prepared:
        return self._prepare(samples.trees.batch(indices), samples.extras, indices)

    def _prepare(self, batch: NeuroTree, extras: Extras, indices: Array) -> Prepared:
        """``indices`` say which of the trees in ``extras`` the batch holds."""
        rows, *others = extras
        return Prepared(
            self.aan.prepare(batch),
            None if rows is None else Bag.select(rows, indices),
            *(None if each is None else each[indices] for each in others),
        )

    def forward(self, prepared: Prepared, indices: Array | None = None) -> Tensor:
        return self._paths(self.aan(prepared.structure), prepared)

    @torch.no_grad()
    def predict(self, batches: Iterable[NeuroTree]) -> Tensor:
        """``[B, out_channels]`` for new trees, of which only one batch is in memory at a time."""
        self.eval()

        def prepare(batch: NeuroTree) -> Prepared:
            return self._prepare(batch, self._extras(batch), np.arange(batch.num_graphs))

        return torch.cat([self.result(self(prepare(batch))) for batch in batches])

    def scores(self, batches: Iterable[NeuroTree], direction: Tensor) -> Array:
        """What each node of each tree does for ``predict`` times that tree's ``direction``."""
        self.eval()
        direction, scores = direction.to(self.prior.dtype), []
        for batch in batches:
            scores.append(self._scores(batch, direction[: batch.num_graphs]))
            direction = direction[batch.num_graphs :]
        return np.concatenate(scores)

    def _scores(self, batch: NeuroTree, direction: Tensor) -> Array:
        leaf, directions = self._leaf(batch), self.blend[:, None, None] * direction
        scores = sweep_scores(
            self.aan, batch, lambda aan: self._swept(aan(batch), leaf), directions[0]
        )
        if self.bag is not None:
            rows = self.bag.vectorize(find_occurrences([batch]))
            scores += self.bag.scores(batch, rows, directions[1:])
        if self.kernel is not None:
            scores += self.kernel.scores(batch, directions[-1])
        return gathered_at_vertices(scores, batch)

    def _leaf(self, batch: NeuroTree) -> Tensor | None:
        return self.router and self.router.route(batch)

    def _extras(self, batch: NeuroTree) -> Extras:
        rows = None if self.bag is None else self.bag.vectorize(find_occurrences([batch]))
        return Extras(rows, self._leaf(batch), None if self.kernel is None else self.kernel(batch))

    def teach(self, subtasks: Subtasks | None) -> None:
        """Train these beside the paths from now on. The main one, if any, has the sweep's head."""
        tasks, main = subtasks or ({}, None)
        if main is not None:
            tasks[main].head = _WithPrior(self)
        self.subtasks = MultiTask(self.aan, tasks) if tasks else None
        self._has_shared_head = main is not None

    def losses(self, prepared: Prepared, indices: Array, objective: Objective) -> Tensor:
        if self.subtasks is None:
            return super().losses(prepared, indices, objective)
        batch, reading = prepared.structure.batch, self.aan.read(prepared.structure)
        assert reading.embedding is not None
        losses = objective.path_losses(self._paths(reading.embedding, prepared), indices)
        if self._has_shared_head:
            # The roots count as nodes, and would overfit if they weighed more.
            losses = torch.cat([losses[:1].detach(), losses[1:]])
        on_nodes = self.subtasks.loss_of(batch, reading, objective.weights[indices])
        return losses + on_nodes / len(losses)

    def _paths(self, embedding: Tensor, prepared: Prepared) -> Tensor:
        paths = [self._swept(embedding, prepared.leaf)[None]]
        if self.bag is not None:
            paths.append(self.bag(prepared.rows))
        if prepared.by_kernel is not None:
            paths.append(moved(prepared.by_kernel, self.device)[None])
        return torch.cat(paths)

    def _swept(self, embedding: Tensor, leaf: Tensor | None) -> Tensor:
        h = self.head.features(embedding)
        return self.head(h) if self.experts is None else self.head(h) + self.experts(h, leaf)

    @torch.no_grad()
    def embed(self, batches: Iterable[NeuroTree]) -> Tensor:
        """The sweep's pooled states, as its head sees them."""
        self.eval()
        return torch.cat([self.head.features(self.aan(batch)).cpu() for batch in batches])

    def parts(self, samples: Samples, indices: Array) -> Iterable[Array]:
        return samples.trees.runs(_NODES_AT_ONCE, _NODES_AT_ONCE, indices)

    def optimizers(
        self, samples: Samples, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        tables = [m.weight for m in self.aan.modules() if isinstance(m, nn.Embedding)]
        tables = list(dict.fromkeys(tables))
        special = {*tables, *([] if self.bag is None else [self.bag.table])}
        rest = [parameter for parameter in self.parameters() if parameter not in special]
        groups: list[dict[str, Any]] = [
            {"params": rest},
            {"params": tables, "lr": rate * _EMBEDDING_RATE},
        ]
        decay = _WEIGHT_DECAY * min(1, _DECAY_STEPS * batch_size / samples.size)
        adam = torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
        if self.bag is None:
            return [adam]
        # Plain descent touches only a batch's rows, and does not inflate rare patterns.
        step = objective.stable_step / self.bag.curvature(samples.extras.rows, batch_size)
        return [adam, BagDescent(self.bag, step)]

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this network again."""
        solved = self.kernel and self.kernel.describe()
        return describe_sweep(self.aan, self.options) | {
            "out_channels": len(self.prior),
            "head": self.head_name,
            "num_patterns": None if self.bag is None else len(self.bag.patterns),
            "router": self.router and self.router.describe(),
            "logistic" if isinstance(self.kernel, Logistic) else "kernel": solved,
            "state": dict(self.state_dict()),
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "TreeNetwork":
        """The network that ``describe`` described."""
        out_channels, num_patterns = saved["out_channels"], saved["num_patterns"]
        router = saved["router"] and TrieRouter.rebuild(saved["router"])
        kernel = saved.get("kernel") and Kernel.rebuild(saved["kernel"])
        kernel = Logistic.rebuild(saved["logistic"]) if "logistic" in saved else kernel
        # No weights are drawn or allocated: the saved tensors take their place.
        with torch.device("meta"):
            bag = None if num_patterns is None else Bag(num_patterns, out_channels)
            aan = rebuild_sweep(saved)
            network = cls(aan, saved["options"], out_channels, saved["head"], bag, router, kernel)
        network.load_state_dict(saved["state"], assign=True)
        return network.eval()


class _WithPrior(nn.Module):
    """A network's head, from states to logits."""

    def __init__(self, network: TreeNetwork) -> None:
        super().__init__()
        self.head, self.prior = network.head, network.prior

    def forward(self, h: Tensor) -> Tensor:
        return self.prior + self.head(self.head.features(h))


def _silent(in_channels: int, out_channels: int) -> nn.Linear:
    """An expert that starts with nothing to add."""
    expert = nn.Linear(in_channels, out_channels)
    for parameter in expert.parameters():
        nn.init.zeros_(parameter)
    return expert
