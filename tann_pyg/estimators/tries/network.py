"""The model inside the trie estimators: splits, and a bank of experts."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.estimators.base.ensemble import Ensemble
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.tries.feature_weighting import reweight
from tann_pyg.estimators.tries.sparse_optimizer import SteadyDescent
from tann_pyg.nn import TANN, MLPBank, RowAdam
from tann_pyg.nn.experts import SparseRows
from tann_pyg.nn.module_utils import KeepsDoubles
from tann_pyg.nn.ops.dropout import dropout
from tann_pyg.nn.tann import expert_nodes
from tann_pyg.transforms.routing.hyperplanes import Hyperplanes, Split
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.matrices import Matrix, measure_columns, rescale, to_dense, used_columns
from tann_pyg.utils.transfers import beside, fetch

_BLUR = 0.2  # of a border in training, in standard deviations of the margin
_WEIGHT_DECAY = 0.1
_SPARSE_START = 0.05  # the largest first weight for rows of unit length
_SPARSE_RATE = 1000  # from Adam's step for one weight to the length of a whole table's step
_VALUES_AT_ONCE = 2**21


class Design(NamedTuple):
    """The shape of a network, apart from its trie."""

    in_channels: int
    hidden_channels: int
    out_channels: int
    combine: str
    trunk: bool
    sparse: bool
    weighted: bool
    """Whether sparse features are weighted by their relevance to the classes."""
    input_dropout: float
    dropout: float
    linear: bool
    """Whether the trunk is the only hidden layer, because no expert could have its own."""
    penalty: float
    """On half the squared weights, in units of one sample's loss."""
    num_used: int | None
    """If most sparse features never occur in training, as hashed ones, how many do."""


class TrieSamples:
    """Samples: as given, which the splits read, and rescaled, which the experts read."""

    def __init__(
        self, x: Matrix, scale: Callable[[Matrix], Tensor | SparseRows], keep: bool
    ) -> None:
        self.x, self.size = x, x.shape[0]
        self.blurred: Array | None = None
        """This epoch's training routes."""
        self._scale = scale
        self._scaled = scale(x) if keep else None

    def select(self, indices: Array) -> Tensor | SparseRows:
        if self._scaled is None:
            return self._scale(self.x[indices])
        if isinstance(self._scaled, SparseRows):
            return self._scaled.select(indices)
        return self._scaled.index_select(0, torch.from_numpy(indices))


class TANNNetwork(Ensemble, KeepsDoubles):
    """One hidden layer in each expert, with perhaps a shared one before them.

    In a chain the experts add to the trunk's state, and a shared head reads the last one's.
    """

    center: Tensor
    relevance: Tensor
    columns: Tensor | None
    """The features that have weights, unless all do."""

    def __init__(self, design: Design, rules: Hyperplanes) -> None:
        super().__init__(["network"], design.out_channels)
        self.design, self.rules = design, rules
        width, hidden, out = design[:3]
        is_chain = design.combine == "chain"
        self.register_buffer("center", torch.zeros(width, dtype=torch.double))
        self.register_buffer("relevance", torch.ones(width * design.weighted))
        self.register_buffer("columns", torch.arange(design.num_used) if design.num_used else None)
        width = design.num_used or width
        self.trunk = self.head = None
        if design.trunk or is_chain:
            self.trunk, width = MLPBank([width, hidden], sparse_input=design.sparse), hidden
        if is_chain:
            self.head, out = MLPBank([hidden, out]), hidden
        reads_sparse = design.sparse and self.trunk is None
        size = len(expert_nodes(rules.trie, design.combine))
        channels = [width, out] if design.linear else [width, hidden, out]
        bank = MLPBank(channels, design.dropout, reads_sparse, is_chain, size)
        self.tann = TANN(rules.trie, bank, design.combine)

    @classmethod
    def for_matrix(cls, x: Matrix, design: Design, split: Split) -> "TANNNetwork":
        """A new network for these training samples."""
        center, scales = measure_columns(x)
        if design.sparse:  # as in a dense matrix, a constant column has no effect
            scales[(to_dense(x.max(axis=0)) == to_dense(x.min(axis=0))).ravel()] = np.inf
        network = cls(design, Hyperplanes.root(x, scales, split))
        network.center.copy_(torch.from_numpy(center))
        if network.columns is not None:
            network.columns.copy_(torch.from_numpy(used_columns(x)[0]))
        if design.sparse:
            # Scaled to the rows' length, which says more than their width.
            length = np.linalg.norm(rescale(x, center, scales).data) / x.shape[0] ** 0.5
            first = next((network.trunk or network.bank).parameters())
            bound = _SPARSE_START / float(length or 1)
            nn.init.uniform_(first, -bound, bound)
        return network

    @property
    def bank(self) -> MLPBank:
        assert isinstance(self.tann.experts, MLPBank)
        return self.tann.experts

    def rows(self, x: Matrix, training: bool = False) -> TrieSamples:
        """Samples, ready for ``forward``.

        New ones are rescaled a part at a time. As in scikit-learn they keep their precision, so
        that in double precision rounding does not make a result depend on its batch.
        """
        buffers = [self.prior, self.center, self.relevance, self.columns]
        prior, center, relevance, *used = (
            each.numpy() for each in fetch([each for each in buffers if each is not None])
        )
        dtype = prior.dtype if training else x.dtype

        def scale(part: Matrix) -> Tensor | SparseRows:
            if self.design.sparse:
                part = rescale(part, center, self.rules.scales, dtype)
                if self.design.weighted:
                    part = reweight(part, relevance, center != 0)
                if used:
                    part = part[:, used[0]]
                return SparseRows.from_matrix(part)
            # A network that was fitted on dense samples centres them.
            return torch.from_numpy(rescale(to_dense(part), center, self.rules.scales, dtype))

        return TrieSamples(x, scale, keep=training)

    def with_trie(self, rules: Hyperplanes, bank: MLPBank) -> "TANNNetwork":
        """A copy with other splits and experts."""
        replaced = {
            id(self.rules): rules,
            id(self.tann): TANN(rules.trie, bank, self.design.combine),
        }
        return copy.deepcopy(self, replaced)

    def start_epoch(self, samples: TrieSamples, rng: np.random.Generator) -> None:
        # An expert also learns from samples just across its borders, which small leaves need.
        samples.blurred = self.rules.route(samples.x, _BLUR, rng)

    def prepare(self, samples: TrieSamples, indices: Array) -> tuple[Tensor | SparseRows, Array]:
        """The rescaled samples, and their leaves."""
        if self.training and samples.blurred is not None:
            return samples.select(indices), samples.blurred[indices]
        return samples.select(indices), self.rules.route(samples.x[indices])

    def forward(self, prepared: tuple[Tensor | SparseRows, Array], indices: Array) -> Tensor:
        (x, leaf), rate = prepared, self.design.input_dropout
        if isinstance(x, Tensor):
            x = dropout(beside(x, self.prior), rate, self.training)
        elif rate and self.training:
            x = x.drop(rate)
        return self.output(x, leaf)[None]

    def output(self, x: Tensor | SparseRows, leaf: Array) -> Tensor:
        """``[B, out_channels]`` for rescaled samples."""
        shared = np.zeros_like(leaf)
        if self.trunk is not None:
            x = dropout(self.trunk(x, shared).relu(), self.design.dropout, self.training)
        h = self.tann(x, leaf)
        return h if self.head is None else self.head(h, shared)

    def parts(self, samples: TrieSamples, indices: Array) -> Iterable[Array]:
        values: float = self.design.in_channels
        if self.design.sparse:
            values = samples.x.nnz / samples.size * self.design.hidden_channels / 8
        each = max(values, self.design.hidden_channels) * (self.rules.trie.depth + 1)
        return np.array_split(
            indices, min(int(len(indices) * each / _VALUES_AT_ONCE) + 1, len(indices))
        )

    def optimizers(
        self, samples: TrieSamples, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        first, *rest = self.parameters()
        l2 = self.design.penalty / samples.size / len(self.rules.trie.leaves)
        if not self.design.sparse:
            return [RowAdam([first, *rest], rate, weight_decay=_WEIGHT_DECAY, l2=l2)]
        return [
            SteadyDescent([first], rate * _SPARSE_RATE, l2),
            RowAdam(rest, rate, weight_decay=_WEIGHT_DECAY, l2=l2),
        ]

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
