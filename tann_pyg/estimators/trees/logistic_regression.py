"""Logistic regression on a tree's numbers, which learns a rare class from far fewer samples."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch_geometric.utils import scatter

from tann_pyg.convert.json import decode_numbers
from tann_pyg.data import NeuroTree
from tann_pyg.data.display import is_json
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.checks.payload_places import common_places, node_places
from tann_pyg.estimators.trees.member import Member, TrainingSet
from tann_pyg.nn.encoders.basic import StandardizeInputs
from tann_pyg.utils.arrays import Array, among, to_array
from tann_pyg.utils.splits import FEW, deal

_MOST_COLUMNS = 512
_FOLDS = 5
_SKEWED = 0.9  # the share of the commonest class, beside which the others are rare

Places = dict[str, tuple[Tensor, int]]
"""For each domain its places, ascending, and how many numbers each has."""


@dataclass
class Logistic(Member):
    """Reads the mean of each number at each place that most training trees have."""

    key, names = "logistic_regression", ("logistic_regression",)

    places: Places
    scale: StandardizeInputs
    weight: Tensor
    """``[columns, classes]``."""
    bias: Tensor

    @classmethod
    def for_trees(cls, data: TrainingSet) -> tuple[Self, Tensor] | None:
        """It is built only where all classes but one are rare. Its outputs come from folds."""
        objective, groups, labels = data.objective, data.groups, data.objective.strata
        sizes = np.bincount(labels)
        if len(sizes) == 1 or sizes.max() < _SKEWED * sizes.sum():
            return None
        places = _find_places(batch := data.trees.batch(hints=False))
        first = np.unique(groups, return_index=True)[1]
        if not places or np.bincount(labels[first], minlength=len(sizes)).min() < 2:
            return None
        x = _features(batch, places)
        scale = StandardizeInputs(x.size(1))
        scale.fit(x.where(~x.isnan(), x.nanmedian(dim=0).values))
        x = scale(x).nan_to_num()

        def fit(rows: Array) -> tuple[Tensor, Tensor]:
            weights = objective.weights[rows].numpy()
            model = LogisticRegression(max_iter=1000).fit(x[rows].numpy(), labels[rows], weights)
            both = torch.from_numpy(np.vstack([model.coef_.T, model.intercept_]))
            both = torch.cat([-both, both], dim=1) / 2 if both.size(1) == 1 else both
            return both[:-1], both[-1] - objective.prior + objective.prior.mean()

        fold = deal(labels, groups, _FOLDS, data.rng)
        outputs = x.new_zeros(len(x), len(objective.prior))
        for number in np.unique(fold):
            weight, bias = fit(fold != number)
            outputs[fold == number] = x[fold == number] @ weight + bias
        return cls(places, scale, *fit(fold >= 0)), outputs.to(objective.prior.dtype)

    def can_be_weighed(self, data: TrainingSet) -> bool:
        labels = data.objective.strata
        return np.sum(labels[data.held] != np.bincount(labels).argmax()) >= FEW

    def encode(self, batch: NeuroTree) -> Tensor:
        x = self.scale(_features(batch, self.places)).nan_to_num()
        return (x @ self.weight + self.bias).to(torch.get_default_dtype())

    def scores(self, batch: NeuroTree, directions: Tensor) -> Array:
        """The nodes at a place share what its numbers add to the outputs."""
        x = self.scale(_features(batch, self.places)).nan_to_num()
        parts, start = x * (directions[0].double() @ self.weight.t()), 0
        scores, at = np.zeros(batch[NODE]["num_nodes"]), node_places(batch)
        for domain, (places, width) in self.places.items():
            _, nodes, cell = _cells(batch, domain, places, width, at)
            own = parts[:, start : (start := start + len(places) * width)]
            shares = own.reshape(-1, width).sum(dim=1)[cell] / cell.bincount()[cell]
            np.add.at(scores, nodes, to_array(shares))
        return scores

    def describe(self) -> dict[str, Any]:
        return vars(self) | {"scale": dict(self.scale.state_dict())}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        scale = StandardizeInputs(len(saved["weight"]))
        scale.load_state_dict(saved["scale"])
        return cls(saved["places"], scale, saved["weight"], saved["bias"])


def _find_places(batch: NeuroTree) -> Places:
    found, room, at, strings = {}, _MOST_COLUMNS, node_places(batch), batch.string_table
    for domain in batch.domain_names:
        x = batch[domain]["x"]
        if x.numel() and not (batch.is_ragged(domain) or x.is_complex() or strings.has_text(x)):
            rows, nodes = _numbers(batch, domain)
            places = common_places(at[nodes], to_array(batch[NODE]["batch"])[nodes], len(batch))
            if len(places := places[: room // rows.size(1)]):
                found[domain] = torch.from_numpy(places), rows.size(1)
                room -= len(places) * rows.size(1)
    return found


def _features(batch: NeuroTree, places: Places) -> Tensor:
    """``[B, columns]``, with NaN where a tree lacks a place."""
    at, size, columns = node_places(batch), batch.num_graphs, []
    for domain, (own, width) in places.items():
        rows, _, cell = _cells(batch, domain, own, width, at)
        counts = cell.bincount(minlength=size * len(own))[:, None]
        columns.append((scatter(rows, cell, 0, len(counts)) / counts).view(size, -1))
    return torch.cat(columns, dim=1)


def _cells(
    batch: NeuroTree, domain: str, places: Tensor, width: int, at: Array
) -> tuple[Tensor, Array, Tensor]:
    """The rows at these places, their nodes, and for each a number for its tree and place."""
    rows, nodes = torch.zeros(0, width, dtype=torch.double), np.arange(0)
    if domain in batch.domain_names and len(batch[domain]["x"]):
        rows, nodes = _numbers(batch, domain)
    if rows.size(1) != width:
        raise ValueError(f"A row of {domain!r} must have {width} numbers, not {rows.size(1)}.")
    hit = among(at[nodes], places.numpy())
    nodes = nodes[hit]
    place = torch.from_numpy(places.numpy().searchsorted(at[nodes]))
    return rows[hit], nodes, batch[NODE]["batch"][nodes] * len(places) + place


def _numbers(batch: NeuroTree, domain: str) -> tuple[Tensor, Array]:
    x, nodes = batch.payload(domain)
    if domain == "number" and is_json(batch):
        x = torch.from_numpy(decode_numbers(to_array(x)))
    return x.reshape(len(x), x.shape[1:].numel()).double(), to_array(nodes)
