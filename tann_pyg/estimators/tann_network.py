"""The model inside the trie estimators: splits, and a bank of experts."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.data.arrays import Array
from tann_pyg.data.matrices import Matrix, rescale
from tann_pyg.estimators.model import Model
from tann_pyg.estimators.objective import Objective
from tann_pyg.nn import TANN, MLPBank, RowAdam
from tann_pyg.nn.experts import SparseRows
from tann_pyg.nn.tann import expert_nodes
from tann_pyg.transforms.hyperplanes import Hyperplanes

K = dict(blur=0.2, wd=0.01, init=0.05, srate=1.0)
_VALUES_AT_ONCE = 2**21


class Design(NamedTuple):
    """The shape of a network, apart from its trie."""

    in_channels: int
    hidden_channels: int
    out_channels: int
    combine: str
    trunk: bool
    sparse: bool
    input_dropout: float
    dropout: float


@dataclass
class Rows:
    """Samples: as given, which the splits read, and rescaled, which the experts read."""

    x: Matrix
    scaled: Tensor | SparseRows
    blurred: Array | None = None
    """This epoch's training routes."""

    @property
    def size(self) -> int:
        return self.x.shape[0]

    def select(self, indices: Array) -> Tensor | SparseRows:
        if isinstance(self.scaled, SparseRows):
            return self.scaled.select(indices)
        return self.scaled.index_select(0, torch.from_numpy(indices))


class TANNNetwork(Model):
    """One hidden layer in each expert, with perhaps a shared one before them.

    In a chain the experts add to the trunk's state, and a shared head reads the last one's.
    """

    center: Tensor

    def __init__(self, design: Design, rules: Hyperplanes) -> None:
        super().__init__(1, design.out_channels)
        self.design, self.rules = design, rules
        width, hidden, out = design[:3]
        is_chain = design.combine == "chain"
        self.register_buffer(
            "center", torch.zeros(0 if design.sparse else width, dtype=torch.double)
        )
        self.trunk = self.head = None
        if design.trunk or is_chain:
            self.trunk, width = MLPBank([width, hidden], sparse_input=design.sparse), hidden
        if is_chain:
            self.head, out = MLPBank([hidden, out]), hidden
        reads_sparse = design.sparse and self.trunk is None
        size = len(expert_nodes(rules.trie, design.combine))
        bank = MLPBank([width, hidden, out], design.dropout, reads_sparse, is_chain, size)
        self.tann = TANN(rules.trie, bank, design.combine)

    @classmethod
    def for_matrix(cls, x: Matrix, design: Design, rules: Hyperplanes) -> "TANNNetwork":
        """A new network for these training samples."""
        network = cls(design, rules)
        if design.sparse:
            # Scaled to the rows' length, which says more than their width.
            length = np.linalg.norm(rescale(x, None, rules.scales).data) / x.shape[0] ** 0.5
            first = next((network.trunk or network.bank).parameters())
            nn.init.uniform_(first, *(sign * K["init"] / (length or 1) for sign in (-1, 1)))
        else:
            network.center.copy_(torch.from_numpy(x.mean(axis=0, dtype=float)))
        return network

    @property
    def bank(self) -> MLPBank:
        assert isinstance(self.tann.experts, MLPBank)
        return self.tann.experts

    def rows(self, x: Matrix, dtype: Any) -> Rows:
        """Samples, ready for ``forward``."""
        scaled = rescale(x, self.center.numpy(), self.rules.scales, dtype)
        is_sparse = scipy.sparse.issparse(scaled)
        return Rows(x, SparseRows.from_matrix(scaled) if is_sparse else torch.from_numpy(scaled))

    def with_trie(self, rules: Hyperplanes, bank: MLPBank) -> "TANNNetwork":
        """A copy with other splits and experts."""
        replaced = {
            id(self.rules): rules,
            id(self.tann): TANN(rules.trie, bank, self.design.combine),
        }
        return copy.deepcopy(self, replaced)

    def start_epoch(self, samples: Rows, rng: np.random.Generator) -> None:
        # An expert also learns from samples just across its borders, which small leaves need.
        samples.blurred = self.rules.route(samples.x, K["blur"], rng)

    def forward(self, samples: Rows, indices: Array) -> Tensor:
        x, rate = samples.select(indices), self.design.input_dropout
        if not self.training or samples.blurred is None:
            return self.output(x, self.rules.route(samples.x[indices]))[None]
        if rate:
            x = x.drop(rate) if isinstance(x, SparseRows) else _dropout(x, rate)
        return self.output(x, samples.blurred[indices])[None]

    def output(self, x: Tensor | SparseRows, leaf: Array) -> Tensor:
        """``[B, out_channels]`` for rescaled samples."""
        shared = np.zeros_like(leaf)
        if self.trunk is not None:
            x = F.dropout(self.trunk(x, shared).relu(), self.design.dropout, self.training)
        h = self.tann(x, leaf)
        return h if self.head is None else self.head(h, shared)

    def parts(self, samples: Rows, indices: Array) -> Iterable[Array]:
        width = samples.x.size / samples.size  # a sparse matrix's size counts its entries
        values = width * self.design.hidden_channels / 8 if self.design.sparse else width
        each = max(values, self.design.hidden_channels) * (self.rules.trie.depth + 1)
        return np.array_split(
            indices, min(int(len(indices) * each / _VALUES_AT_ONCE) + 1, len(indices))
        )

    def optimizers(
        self, samples: Rows, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        first, *rest = self.parameters()
        groups = [
            {"params": [first], "lr": rate * (K["srate"] if self.design.sparse else 1)},
            {"params": rest},
        ]
        return [RowAdam(groups, rate, weight_decay=K["wd"])]

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this network again."""
        return {
            "design": self.design._asdict(),
            "rules": self.rules.describe(),
            "state": dict(self.state_dict()),
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "TANNNetwork":
        rules = Hyperplanes.rebuild(saved["rules"])
        with torch.device("meta"):
            network = cls(Design(**saved["design"]), rules)
        network.load_state_dict(saved["state"], assign=True)
        return network.eval()


def _dropout(x: Tensor, rate: float) -> Tensor:
    return F.dropout(x, rate)
