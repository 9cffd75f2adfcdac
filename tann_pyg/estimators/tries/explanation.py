"""Why a trie estimator routed and predicted as it did."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from tann_pyg.estimators.tries.network import TANNNetwork, TrieSamples
from tann_pyg.nn.experts import SparseRows
from tann_pyg.transforms.routing.hyperplanes import Hyperplanes
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.matrices import row_entries

Evidence = list[tuple[str, float]]
_TERMS = 3  # of a split that its text shows


class Step(NamedTuple):
    """One split on a sample's route."""

    node: int
    child: int
    features: Evidence
    """Each feature's part in the margin: positive towards ``child``, negative away from it."""


class Explanation(NamedTuple):
    """One sample's way to its prediction."""

    route: list[int]
    steps: list[Step]
    prediction: Any
    features: Evidence
    """Each feature's part in the prediction: positive for the class, or for a higher value."""

    def __str__(self) -> str:
        lines = [(f"node {step.node} -> {step.child}", step.features) for step in self.steps]
        lines.append((f"predicts {self.prediction}", self.features))
        return "\n".join(
            f"{title}: {', '.join(f'{name} {part:+.3g}' for name, part in features)}"
            for title, features in lines
        )


def feature_parts(
    network: TANNNetwork, rows: TrieSamples, leaf: Array, slopes: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Any]:
    """The outputs, and gradient times input for what grows with them by their ``slopes``.

    A ReLU network is linear around a sample, so these parts and its biases add up to the output.
    """
    outputs, blocks = [], []
    for part in network.parts(rows, np.arange(rows.size)):
        x = rows.select(part)
        values = x.values if isinstance(x, SparseRows) else x
        with torch.enable_grad():
            values.requires_grad_()
            out = network.prior + network.blended(network.eval().output(x, leaf[part])[None])
            outputs.append(out.detach())
            [gradient] = torch.autograd.grad(out, values, slopes(outputs[-1]))
        parts: Any = (gradient * values.detach()).numpy()
        if isinstance(x, SparseRows):
            columns = x.columns if network.columns is None else network.columns.numpy()[x.columns]
            parts = (parts, columns, x.ptr)
        blocks.append(scipy.sparse.csr_array(parts, shape=(len(part), rows.x.shape[1])))
    return torch.cat(outputs), scipy.sparse.vstack(blocks, format="csr")


def explain(
    network: TANNNetwork,
    rows: TrieSamples,
    predict: Callable[[Tensor], Array],
    slopes: Callable[[Tensor], Tensor],
    names: Sequence[str],
    top: int,
) -> Iterator[Explanation]:
    """An explanation for each sample. ``predict`` and ``slopes`` read the network's outputs."""
    rules = network.rules
    leaf = rules.route(rows.x)
    outputs, parts = feature_parts(network, rows, leaf, slopes)
    predictions = predict(outputs).tolist()
    # A feature counts by its distance from its centre, which is 0 for most sparse ones.
    center = scipy.sparse.csr_array(network.center.numpy()[None])

    def strongest(columns: Array, values: Array) -> Evidence:
        order = (-np.abs(values)).argsort(kind="stable")[:top]
        return [(names[columns[at]], float(values[at])) for at in order if values[at]]

    for sample, path in enumerate(rules.trie.paths[leaf]):
        route = path[path >= 0].tolist()
        columns, values = row_entries(scipy.sparse.csr_array(rows.x[[sample]]) - center, 0)
        steps = []
        for node, child in pairwise(route):
            places = rules.split_of[node] * len(names) + columns
            weights = 0 if callable(rules.split) else rules.weights_at(places)
            towards = -1 if child % 2 else 1
            steps.append(Step(node, child, strongest(columns, towards * weights * values)))
        yield Explanation(route, steps, predictions[sample], strongest(*row_entries(parts, sample)))


def trie_text(
    rules: Hyperplanes,
    leaf: Callable[[int], str],
    names: Sequence[str],
    max_depth: int,
    decimals: int,
) -> str:
    """The trie in the layout of scikit-learn's ``export_text``."""
    lines = []
    pending = [(0, 0, "")]
    while pending:
        node, depth, condition = pending.pop()
        if condition:
            lines.append(f"{'|   ' * (depth - 1)}|--- {condition}")
        if (split := rules.split_of[node]) < 0:
            lines.append(f"{'|   ' * depth}|--- {leaf(node)}")
        elif depth > max_depth:
            lines.append(f"{'|   ' * depth}|--- truncated branch")
        else:
            left, right = conditions(rules, split, names, decimals)
            pending += [(2 * split + 2, depth + 1, right), (2 * split + 1, depth + 1, left)]
    return "".join(f"{line}\n" for line in lines)


def conditions(rules: Hyperplanes, split: int, names: Sequence[str], decimals: int) -> list[str]:
    """In words, when a sample goes left and when it goes right."""
    if callable(rules.split):
        return ["split is False", "split is True"]
    used, weights = rules.plane(split)
    if len(used) == 1 and weights[0] == -1:
        bound = -rules.thresholds[split]
        return [f"{names[used[0]]} {sign} {bound:z.{decimals}f}" for sign in ("> ", "<=")]
    order = (-np.abs(weights * rules.scales[used])).argsort(kind="stable")
    terms = [f"{weights[at]:+.{decimals}g} {names[used[at]]}" for at in order[:_TERMS]]
    if len(used) > _TERMS:
        terms.append(f"+ ... ({len(used) - _TERMS} more)")
    total = names[used[0]] if len(used) == 1 and weights[0] == 1 else " ".join(terms)
    return [f"{total} {sign} {rules.thresholds[split]:.{decimals}f}" for sign in ("< ", ">=")]
