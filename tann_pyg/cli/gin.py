"""The baseline: PyG's graph isomorphism network (Xu et al. 2019) as a scikit-learn estimator."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import is_classifier
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, GINConv, GINEConv, global_add_pool

from tann_pyg.data import StringTable
from tann_pyg.estimators.base.early_stopping import EarlyStopping
from tann_pyg.estimators.base.ensemble import Ensemble
from tann_pyg.estimators.base.estimator import NetworkEstimator
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.base.targets import Classification, Regression
from tann_pyg.estimators.base.training import Trainer
from tann_pyg.nn.encoders.basic import NumericEncoder, TokenEncoder
from tann_pyg.nn.encoders.statistics import Survey
from tann_pyg.nn.ops.dropout import dropout
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.splits import hold_out

_AT_ONCE = 256  # graphs in a batch that needs no gradient


@dataclass(eq=False, repr=False)
class GINEstimator(NetworkEstimator):
    """GIN, or GINE for graphs with ``edge_attr``, with the sums of all layers as its readout.

    A sample is a ``Data``. A float ``x`` holds measurements; an integer ``x``, or an attribute
    ``tokens``, holds a category in each column. Degrees stand in where there is neither. Messages
    follow ``edge_index`` as it is given. The validation part and the rule that chooses the epoch
    are those of ``NeuroTreeClassifier``.
    """

    _counts: ClassVar = {"hidden_channels": 1, "num_layers": 0, "epochs": 1, "batch_size": 1}
    device, class_weight = "cpu", None

    hidden_channels: int = 64
    num_layers: int = 4
    _: KW_ONLY
    epochs: int = 100
    batch_size: int = 32
    learning_rate: float = 5e-3
    validation_fraction: float = 0.1
    random_state: int | None = None

    def fit(self, X: Iterable[Data], y: Any) -> Self:
        self._check_parameters()
        graphs = self._read(X)
        if len(graphs) != len(y) or len(y) < 2:
            raise ValueError(
                f"fit needs two graphs or more and a target for each, not {len(graphs)} graphs "
                f"and {len(y)} targets."
            )
        with self._seeded() as rng:
            objective, fitted = self._objective(y, np.ones(len(y)))
            rest, held = hold_out(objective.strata, self.validation_fraction, rng)
            known, drop = Batch.from_data_list(list(graphs[rest])), 0.5 * is_classifier(self)
            network = _GIN(known, self.hidden_channels, self.num_layers, len(objective.prior), drop)
            size = -(-len(rest) // max(len(rest) // self.batch_size, 1))  # no batch is smaller
            trainer = _CosineTrainer(graphs, objective, size, self.learning_rate, False, rng)
            trainer.anneal(network, rest, held, self.epochs)
        return self._adopt(**fitted, network_=network, history_=trainer.history)

    def _read(self, X: Iterable[Data]) -> Array:
        return np.fromiter(map(_inputs, X), dtype=object)


class GINClassifier(Classification, GINEstimator):
    """Predicts a label for each graph. See ``GINEstimator``."""


class GINRegressor(Regression, GINEstimator):
    """Predicts a number, or a vector, for each graph. See ``GINEstimator``."""


class _CosineTrainer(Trainer):
    def anneal(self, model: Ensemble, train: Array, held: Array, epochs: int) -> None:
        """One cosine schedule, whose last, slow epochs are often GIN's best."""
        stopping = EarlyStopping(patience=epochs)
        rates = (1 + np.cos(np.linspace(0, np.pi, epochs + 1))) / 2
        with self._start(model, epochs) as bar:
            for epoch, (first, last) in enumerate(pairwise(rates), 1):
                self._train(model, train, first, last, bar)
                if len(held):
                    # Without label smoothing, a few confident mistakes would choose too early.
                    [outputs] = model.member_outputs(self.samples, held)
                    losses = self.objective.losses(outputs, held, training=True)
                    stopping.should_stop(epoch, losses, model)
        if stopping.epoch:
            stopping.restore(model)


class _GIN(Ensemble):
    """The encoders take their scales and vocabularies from the training graphs, ``known``."""

    def __init__(self, known: Batch, hidden: int, layers: int, out: int, drop: float) -> None:
        super().__init__(["gin"], out)
        self.numbers = _numbers(known.x, hidden)
        self.edges = _numbers(known.edge_attr, hidden)
        self.tokens = nn.ModuleList(_tokens(each, known.batch, hidden) for each in known.tokens.T)
        conv = GINConv if self.edges is None else GINEConv
        self.convs = nn.ModuleList(
            conv(MLP([hidden] * 3, plain_last=False), train_eps=True) for _ in range(layers)
        )
        self.norm = nn.BatchNorm1d(hidden * (layers + 1))
        self.hidden, self.head = nn.Linear(hidden * (layers + 1), hidden), nn.Linear(hidden, out)
        self.drop = drop

    def prepare(self, samples: Array, indices: Array) -> Batch:
        return Batch.from_data_list(list(samples[indices]))

    def forward(self, batch: Batch, indices: Array) -> Tensor:
        parts = [encode(each) for encode, each in zip(self.tokens, batch.tokens.T, strict=True)]
        parts += [] if self.numbers is None else [self.numbers(batch.x)]
        states = [sum(parts[1:], parts[0])]
        edges = [] if self.edges is None else [self.edges(batch.edge_attr)]
        for conv in self.convs:
            states.append(conv(states[-1], batch.edge_index, *edges))
        sums = [global_add_pool(h, batch.batch, batch.num_graphs) for h in states]
        h = self.hidden(self.norm(torch.cat(sums, dim=1))).relu()
        return self.head(dropout(h, self.drop, self.training))[None]

    def parts(self, samples: Array, indices: Array) -> Iterable[Array]:
        return np.array_split(indices, -(-len(indices) // _AT_ONCE))

    def optimizers(
        self, samples: Array, objective: Objective, rate: float, batch_size: int
    ) -> list[torch.optim.Optimizer]:
        return [torch.optim.AdamW(self.parameters(), rate, fused=True)]


class _Numbers(NumericEncoder):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if len(x) else x.new_zeros(0, self.linear.out_features)


def _numbers(x: Tensor, hidden: int) -> nn.Module | None:
    return _Numbers.from_survey(Survey().add(x), hidden) if x.size(1) else None


def _tokens(x: Tensor, graph: Tensor, hidden: int) -> nn.Module:
    encoder = TokenEncoder.from_survey(Survey().add(x, StringTable(), graph), hidden, dropout=0.0)
    encoder.magnitude = None  # these are categories; amounts come in the float columns
    return encoder


def _inputs(graph: Data) -> Data:
    """Only what the network may see, always as a matrix ``x``, ``tokens`` and ``edge_attr``."""
    size, edge_index = graph.num_nodes, graph.edge_index
    if edge_index is None:
        edge_index = torch.empty(2, 0, dtype=torch.long)
    x, tokens = _matrix(graph.x, size), _matrix(graph.get("tokens"), size).long()
    if not x.is_floating_point():
        x, tokens = _matrix(None, size), torch.cat([x.long(), tokens], dim=1)
    if not x.size(1) and not tokens.size(1):
        x = tokens = edge_index[1].bincount(minlength=size)[:, None]
    edge_attr = _matrix(graph.edge_attr, edge_index.size(1)).float()
    return Data(x.float(), edge_index, edge_attr, tokens=tokens)


def _matrix(values: Tensor | None, rows: int) -> Tensor:
    if values is None:
        return torch.empty(rows, 0)
    return values.flatten(1) if values.dim() > 1 else values[:, None]
