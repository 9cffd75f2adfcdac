"""Training a sweep on trees that have no labels."""

from typing import Any

import torch
from torch import Tensor

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.structure import Structure
from tann_pyg.estimators.base.ensemble import Ensemble
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.nn import AAN, MultiTask, Next, Parent
from tann_pyg.nn.tasks import source_tasks
from tann_pyg.utils.arrays import Array


class Pretraining(Ensemble):
    """Each node predicts its parent's payloads and its next sibling's. It reads no targets."""

    def __init__(self, aan: AAN, trees: NeuroTreeDataset, out_channels: int) -> None:
        super().__init__(["network"], out_channels)
        first = trees[0]  # all have the same stores
        domains = [domain for domain in first.domain_names if not first.is_ragged(domain)]
        sources = [kind(domain) for domain in domains for kind in (Parent, Next)]
        tasks = source_tasks(trees, {repr(source): source for source in sources})
        if not tasks:
            raise ValueError(
                "Pretraining predicts the payloads of parents and of next siblings, but in these "
                "trees none has any."
            )
        self.tasks = MultiTask(aan, tasks)

    def prepare(self, samples: NeuroTreeDataset, indices: Array) -> Structure:
        return self.tasks.aan.prepare(samples.batch(indices))

    def losses(self, prepared: Structure, indices: Array, objective: Objective) -> Tensor:
        return self.tasks.loss_of(prepared.batch, self.tasks.aan.read(prepared, pooled=False))[None]

    def optimizers(
        self, samples: Any, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        return [torch.optim.AdamW(self.parameters(), rate, fused=True)]
