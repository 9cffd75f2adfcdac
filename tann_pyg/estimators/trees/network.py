"""The neural member: an ``AAN``, a head, and perhaps a trie of experts that correct the head."""

from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.structure import Structure
from tann_pyg.estimators.base.aan_saving import describe_aan, rebuild_aan
from tann_pyg.estimators.base.attribution import sweep_scores
from tann_pyg.estimators.base.heads import HEADS
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.trees.member import Member, TrainingSet, adamw
from tann_pyg.estimators.trees.subtasks import Subtasks
from tann_pyg.nn import AAN, TANN, MultiTask
from tann_pyg.transforms import TrieRouter
from tann_pyg.utils.arrays import Array

_TREES_PER_LEAF = 20
_EMBEDDING_RATE = 3  # times the others', since a row is met in few steps

Prepared = tuple[Structure, Tensor | None]
"""A batch, and its trees' leaves in the trie."""


class Network(Member, nn.Module):
    """Every recipe has this member. ``options`` are those that made its ``AAN``."""

    key, names = "network", ("network",)

    def __init__(
        self,
        aan: AAN,
        options: dict[str, Any],
        out_channels: int,
        head: str,
        router: TrieRouter | None,
    ) -> None:
        super().__init__()
        self.aan, self.options, self.router = aan, options, router
        self.out_channels, self.head_name = out_channels, head
        self.head = HEADS[head](aan.embedding_channels, out_channels)
        self.experts = None if router is None else TANN(router.trie, self._new_expert)
        self.subtasks: MultiTask | None = None
        """Heads on the nodes' states, which exist only during training."""
        self._shares_head = False
        self._reading: Any = None
        """The states of a training step, which the subtasks read after ``forward``."""

    @classmethod
    def around(
        cls, aan: AAN, options: dict[str, Any], data: TrainingSet, head: str, trie_depth: int
    ) -> tuple[Self, Tensor | None]:
        """As ``for_trees``, for an ``AAN`` that the recipe and the user have chosen."""
        router = None
        if trie_depth:
            router = TrieRouter(trie_depth, min_samples_leaf=_TREES_PER_LEAF).fit(data.trees)
        network = cls(aan, options, len(data.objective.prior), head, router)
        return network, router and router.route(data.trees)

    def teach(self, subtasks: Subtasks | None, prior: Tensor) -> None:
        """Train these tasks too from now on. The main one, if any, shares the network's head."""
        tasks, main = subtasks or ({}, None)
        if main is not None:
            tasks[main].head = _WithPrior(self.head, prior)
        self.subtasks = MultiTask(self.aan, tasks) if tasks else None
        self._shares_head = main is not None

    def encode(self, batch: NeuroTree) -> Tensor | None:
        return self.router and self.router.route(batch)

    def prepare(self, batch: NeuroTree, encoded: Tensor | None, indices: Array) -> Prepared:
        return self.aan.prepare(batch), None if encoded is None else encoded[indices]

    def forward(self, prepared: Prepared) -> Tensor:
        structure, leaf = prepared
        if self.subtasks is None or not self.training:
            return self._outputs(self.aan(structure), leaf)
        self._reading = self.aan.read(structure)
        outputs = self._outputs(self._reading.embedding, leaf)
        # Under a shared head the roots count as nodes, and would overfit if they weighed more.
        return outputs.detach() if self._shares_head else outputs

    def further_loss(self, prepared: Prepared, weights: Tensor) -> Tensor | float:
        if self.subtasks is None:
            return 0.0
        reading, self._reading = self._reading, None
        return self.subtasks.loss_of(prepared[0].batch, reading, weights)

    def optimizers(
        self, encoded: Any, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        tables = {m.weight: None for m in self.aan.modules() if isinstance(m, nn.Embedding)}
        rest = [parameter for parameter in self.parameters() if parameter not in tables]
        groups = [{"params": rest}, {"params": list(tables), "lr": rate * _EMBEDDING_RATE}]
        return [adamw(groups, objective, rate, batch_size)]

    def scores(self, batch: NeuroTree, directions: Tensor) -> Array:
        leaf = self.encode(batch)
        return sweep_scores(
            self.aan, batch, lambda aan: self._outputs(aan(batch), leaf), directions
        )

    @torch.no_grad()
    def embed(self, batches: Iterable[NeuroTree]) -> Tensor:
        """The pooled states, as the head sees them."""
        self.eval()
        return torch.cat([self.head.features(self.aan(batch)).cpu() for batch in batches])

    def describe(self) -> dict[str, Any]:
        return describe_aan(self.aan, self.options) | {
            "out_channels": self.out_channels,
            "head": self.head_name,
            "router": self.router and self.router.describe(),
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        router = saved["router"] and TrieRouter.rebuild(saved["router"])
        with torch.device("meta"):  # the saved tensors will take the weights' place
            aan = rebuild_aan(saved)
            return cls(aan, saved["options"], saved["out_channels"], saved["head"], router)

    def _outputs(self, embedding: Tensor, leaf: Tensor | None) -> Tensor:
        h = self.head.features(embedding)
        outputs = self.head(h) if self.experts is None else self.head(h) + self.experts(h, leaf)
        return outputs[None]

    def _new_expert(self) -> nn.Linear:
        """It starts with nothing to add."""
        expert = nn.Linear(self.aan.embedding_channels, self.out_channels)
        for parameter in expert.parameters():
            nn.init.zeros_(parameter)
        return expert


class _WithPrior(nn.Module):
    """A network's head, from states to logits."""

    def __init__(self, head: Any, prior: Tensor) -> None:
        super().__init__()
        self.head, self.prior = head, prior

    def forward(self, h: Tensor) -> Tensor:
        return self.prior + self.head(self.head.features(h))
