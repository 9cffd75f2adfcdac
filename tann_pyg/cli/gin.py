"""The baseline: PyG's graph isomorphism network (Xu et al. 2019) as a scikit-learn estimator."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, GINConv, GINEConv, global_add_pool

from tann_pyg.data import StringTable
from tann_pyg.estimators.base.early_stopping import EarlyStopping
from tann_pyg.nn.encoders.basic import NumericEncoder, TokenEncoder
from tann_pyg.nn.encoders.statistics import Survey
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.splits import hold_out

_AT_ONCE = 256  # graphs in a batch that needs no gradient


class GINEstimator(BaseEstimator):
    """GIN, or GINE for graphs with ``edge_attr``, with the sums of all layers as its readout.

    A sample is a ``Data``. A float ``x`` holds measurements; an integer ``x``, or an attribute
    ``tokens``, holds a category in each column. Degrees stand in where there is neither. Messages
    follow ``edge_index`` as it is given. The validation part and the rule that chooses the epoch
    are those of ``NeuroTreeClassifier``.

    Attributes:
        epoch_: The epoch whose weights were kept, from 1.
    """

    _dropout: float

    def __init__(
        self,
        hidden_channels: int = 64,
        num_layers: int = 4,
        *,
        epochs: int = 100,
        batch_size: int = 32,
        learning_rate: float = 5e-3,
        validation_fraction: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        self.hidden_channels = hidden_channels
        self.num_layers = num_layers
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(self, X: Iterable[Data], y: Any) -> Self:
        graphs = [_inputs(graph) for graph in X]
        if len(graphs) != len(y) or len(y) < 2:
            raise ValueError(
                f"fit needs two graphs or more and a target for each, not {len(graphs)} graphs "
                f"and {len(y)} targets."
            )
        targets, strata, width = self._learn_targets(np.asarray(y))
        seed = check_random_state(self.random_state).randint(2**31)
        rng = np.random.default_rng(seed)
        train, held = hold_out(strata, self.validation_fraction, rng)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            known = _batch(graphs, train)
            network = _GIN(known, self.hidden_channels, self.num_layers, width, self._dropout)
            self.epoch_ = self._train(network, graphs, targets, train, held, rng)
        self.network_ = network
        return self

    def _train(
        self,
        network: nn.Module,
        graphs: list[Data],
        targets: Tensor,
        train: Array,
        held: Array,
        rng: np.random.Generator,
    ) -> int:
        steps = max(len(train) // max(self.batch_size, 2), 1)  # batch norm needs two graphs
        optimizer = torch.optim.AdamW(network.parameters(), self.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.epochs * steps)
        stopping = EarlyStopping(patience=self.epochs)  # the last, slow epochs are often the best
        for epoch in range(1, self.epochs + 1):
            network.train()
            for chosen in np.array_split(rng.permutation(train), steps):
                optimizer.zero_grad()
                self._losses(network(_batch(graphs, chosen)), targets[chosen]).mean().backward()
                optimizer.step()
                schedule.step()
            if len(held):
                losses = self._losses(_outputs(network, graphs, held), targets[held])
                stopping.should_stop(epoch, losses, network)
        if stopping.epoch:
            stopping.restore(network)
        return stopping.epoch or self.epochs

    def _predict(self, X: Iterable[Data]) -> Array:
        check_is_fitted(self, "network_")
        graphs = [_inputs(graph) for graph in X]
        return _outputs(self.network_, graphs, np.arange(len(graphs))).double().numpy()

    def _learn_targets(self, y: Array) -> tuple[Tensor, Array, int]:
        """The targets as the loss takes them, their strata, and the number of outputs."""
        raise NotImplementedError

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError


class GINClassifier(ClassifierMixin, GINEstimator):
    """Predicts a label for each graph. See ``GINEstimator``."""

    _dropout = 0.5

    def predict(self, X: Iterable[Data]) -> Array:
        best = self._predict(X).argmax(axis=1)
        return self.classes_[best]

    def _learn_targets(self, y: Array) -> tuple[Tensor, Array, int]:
        self.classes_, codes = np.unique(y, return_inverse=True)
        return torch.from_numpy(codes), codes, len(self.classes_)

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # Without smoothing, a few confident mistakes would choose an epoch that is far too early.
        return F.cross_entropy(outputs, targets, reduction="none", label_smoothing=0.1)


class GINRegressor(RegressorMixin, GINEstimator):
    """Predicts a number, or a vector, for each graph. See ``GINEstimator``."""

    _dropout = 0.0

    def predict(self, X: Iterable[Data]) -> Array:
        outputs = self._predict(X)
        return self.scaler_.inverse_transform(outputs).reshape(-1, *self.target_shape_)

    def _learn_targets(self, y: Array) -> tuple[Tensor, Array, int]:
        self.scaler_, self.target_shape_ = StandardScaler(), y.shape[1:]
        targets = torch.from_numpy(self.scaler_.fit_transform(y.reshape(len(y), -1))).float()
        return targets, np.zeros(len(y), dtype=np.int64), targets.size(1)

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square().sum(dim=1)


class _GIN(nn.Module):
    """The encoders take their scales and vocabularies from the training graphs, ``known``."""

    def __init__(self, known: Batch, hidden: int, layers: int, out: int, dropout: float) -> None:
        super().__init__()
        self.numbers = _numbers(known.x, hidden)
        self.edges = _numbers(known.edge_attr, hidden)
        self.tokens = nn.ModuleList(_tokens(each, known.batch, hidden) for each in known.tokens.T)
        conv = GINConv if self.edges is None else GINEConv
        self.convs = nn.ModuleList(
            conv(MLP([hidden] * 3, plain_last=False), train_eps=True) for _ in range(layers)
        )
        self.norm = nn.BatchNorm1d(hidden * (layers + 1))
        self.head = MLP([hidden * (layers + 1), hidden, out], dropout=dropout, norm=None)

    def forward(self, batch: Batch) -> Tensor:
        parts = [encode(each) for encode, each in zip(self.tokens, batch.tokens.T, strict=True)]
        parts += [] if self.numbers is None else [self.numbers(batch.x)]
        states = [sum(parts[1:], parts[0])]
        edges = [] if self.edges is None else [self.edges(batch.edge_attr)]
        for conv in self.convs:
            states.append(conv(states[-1], batch.edge_index, *edges))
        sums = [global_add_pool(h, batch.batch, batch.num_graphs) for h in states]
        return self.head(self.norm(torch.cat(sums, dim=1)))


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


def _batch(graphs: Sequence[Data], chosen: Array) -> Batch:
    return Batch.from_data_list([graphs[index] for index in chosen.tolist()])


@torch.no_grad()
def _outputs(network: nn.Module, graphs: Sequence[Data], chosen: Array) -> Tensor:
    network.eval()
    parts = np.array_split(chosen, -(-len(chosen) // _AT_ONCE))
    return torch.cat([network(_batch(graphs, part)) for part in parts])
