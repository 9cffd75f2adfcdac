"""The torch module inside the neurotree estimators, which runs all their members alike."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.estimators.base.attribution import gathered_at_vertices
from tann_pyg.estimators.base.ensemble import Ensemble
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.old_formats import upgrade_state_dict
from tann_pyg.estimators.trees.kernel_ridge import KernelRidge
from tann_pyg.estimators.trees.logistic_regression import Logistic
from tann_pyg.estimators.trees.member import Member
from tann_pyg.estimators.trees.network import Network
from tann_pyg.estimators.trees.ngram_model import NgramModel
from tann_pyg.nn import AAN
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.transfers import moved

_MEMBERS = {kind.key: kind for kind in (Network, NgramModel, KernelRidge, Logistic)}
_NODES_AT_ONCE = 50_000

ByMember = dict[str, Any]


class Samples(NamedTuple):
    """The training trees, and each member's encoding of them."""

    trees: NeuroTreeDataset
    encoded: ByMember


class TreeEnsemble(Ensemble):
    """Members that are modules are also its submodules, under their keys."""

    network: Network

    def __init__(self, members: Sequence[Member], out_channels: int) -> None:
        super().__init__([name for member in members for name in member.names], out_channels)
        self.members = {member.key: member for member in members}
        for member in members:
            if isinstance(member, nn.Module):
                self.add_module(member.key, member)

    @property
    def aan(self) -> AAN:
        return self.network.aan

    def prepare(self, samples: Samples, indices: Array) -> ByMember:
        batch = samples.trees.batch(indices)
        return {
            key: member.prepare(batch, samples.encoded[key], indices)
            for key, member in self.members.items()
        }

    def forward(self, prepared: ByMember, indices: Array | None = None) -> Tensor:
        outputs = (member.forward(prepared[key]) for key, member in self.members.items())
        return torch.cat([moved(each, self.device) for each in outputs])

    def losses(self, prepared: ByMember, indices: Array, objective: Objective) -> Tensor:
        losses, weights = super().losses(prepared, indices, objective), objective.weights[indices]
        further = (m.further_loss(prepared[key], weights) for key, m in self.members.items())
        return losses + sum(further) / len(losses)

    def optimizers(
        self, samples: Samples, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        return [
            optimizer
            for key, member in self.members.items()
            for optimizer in member.optimizers(samples.encoded[key], objective, rate, batch_size)
        ]

    def parts(self, samples: Samples, indices: Array) -> Iterable[Array]:
        return samples.trees.runs(_NODES_AT_ONCE, _NODES_AT_ONCE, indices)

    @torch.no_grad()
    def predict(self, batches: Iterable[NeuroTree]) -> Tensor:
        """``[B, out_channels]`` for new trees, of which only one batch is in memory at a time."""
        self.eval()
        results = []
        for batch in batches:
            prepared = {
                key: member.prepare(batch, member.encode(batch), np.arange(batch.num_graphs))
                for key, member in self.members.items()
            }
            results.append(self.result(self(prepared)))
        return torch.cat(results)

    def scores(self, batches: Iterable[NeuroTree], direction: Tensor) -> Array:
        """What each node of each tree does for ``predict`` times that tree's ``direction``."""
        self.eval()
        direction, scores, members = direction.to(self.prior.dtype), [], self.members.values()
        weights = self.blend[:, None, None].split([len(member.names) for member in members])
        for batch in batches:
            own, direction = direction[: batch.num_graphs], direction[batch.num_graphs :]
            parts = [m.scores(batch, each * own) for m, each in zip(members, weights, strict=True)]
            scores.append(gathered_at_vertices(np.sum(parts, axis=0), batch))
        return np.concatenate(scores)

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this ensemble again."""
        members = {key: member.describe() for key, member in self.members.items()}
        return {"members": members, "state": dict(self.state_dict())}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        """The ensemble that ``describe`` described."""
        members = [_MEMBERS[key].rebuild(each) for key, each in saved["members"].items()]
        ensemble = cls(members, len(saved["state"]["prior"]))
        ensemble.load_state_dict(saved["state"], assign=True)
        return ensemble.eval()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        upgrade_state_dict(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)
