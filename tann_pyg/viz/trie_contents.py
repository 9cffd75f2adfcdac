"""What a trie, a router or a trie estimator knows of its splits and its samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, column_or_1d
from torch_geometric.data import Dataset
from torch_geometric.data.data import BaseData

from tann_pyg.data import NeuroTree, NeuroTreeDataset, Trie
from tann_pyg.estimators.table_estimators import TableEstimator
from tann_pyg.estimators.tann_estimators import TANNEstimator
from tann_pyg.transforms import TrieRouter
from tann_pyg.transforms.routing.default_features import name_graph_summary, name_tree_summary
from tann_pyg.transforms.routing.hyperplanes import Hyperplanes
from tann_pyg.transforms.routing.prefixes import Prefixes
from tann_pyg.utils.arrays import Array

Names = Sequence[str] | None


@dataclass
class TrieContents:
    """A bare ``Trie`` has only the first of these."""

    trie: Trie
    rules: Hyperplanes | Prefixes | None = None
    names: Sequence[str] = ()
    sizes: Array | None = None
    """How many samples end in each node."""
    classes: Sequence[Any] = ()
    counts: Any = None
    """Sparse ``[nodes, classes]``, the same for each class."""
    values: Mapping[int, str] = field(default_factory=dict)
    """A regressor's mean target in each leaf."""
    lit: int | None = None
    """The node in which the chosen sample ends."""


def contents_of(subject: Any, sample: Any, data: Any, y: Any, names: Names) -> TrieContents:
    """The arguments are those of ``draw``."""
    route: Any
    if isinstance(subject, Trie):
        contents, route = TrieContents(subject), np.asarray
    elif isinstance(subject, TrieRouter):
        contents, route = _of_router(subject, names, (data, sample)), subject.route
    elif isinstance(subject, TANNEstimator):
        contents, route = _of_estimator(subject, names), subject.apply
    elif isinstance(subject, TableEstimator):
        contents = _of_table(subject, names)
        route = lambda rows: subject.estimator_.apply(subject.vectorizer_.transform(rows))  # noqa: E731
    else:
        hint = "Of many trees, draw one: trees[0]."
        if hasattr(subject, "explain"):
            hint = "Draw one of its explanations: model.explain(tree)[0]."
        elif hasattr(subject, "number_of_nodes") or isinstance(subject, BaseData):
            hint = "Convert a graph first, with from_networkx or ToNeuroTree."
        raise TypeError(
            "draw takes a neurotree, a batch, an explanation, a Trie, a TrieRouter or a trie "
            f"estimator, not a {type(subject).__name__}. {hint}"
        )
    if sample is not None:
        ends = _ends(route(_as_many(sample, contents)), contents.trie)
        if len(ends) != 1:
            raise ValueError(f"sample must be one sample, but has {len(ends)} routes.")
        contents.lit = int(ends[0])
    if data is not None:
        return _counted(contents, _ends(route(data), contents.trie), y)
    if y is not None:
        raise ValueError("y labels the samples in data. Pass data= too.")
    return contents


def _of_router(router: TrieRouter, names: Names, examples: tuple[Any, Any]) -> TrieContents:
    rules = router.rules
    if isinstance(rules, Prefixes):
        return TrieContents(rules.trie, rules)
    if names is None and router.features is None and router.level == "graph":
        names = _summary_names(examples, len(rules.scales))
    names = rules.name_features(router.column_names if names is None else names)
    return TrieContents(rules.trie, rules, names)


def _summary_names(examples: tuple[Any, Any], width: int) -> Names:
    """Where the examples are trees or graphs, the names of what the router reads of them."""
    first = next(_graphs(examples), None)
    if not isinstance(first, NeuroTree):
        return None if first is None else name_graph_summary(width)
    names = name_tree_summary(each for each in _graphs(examples) if isinstance(each, NeuroTree))
    return names if len(names) == width else None  # routing says what is wrong


def _graphs(examples: tuple[Any, Any]) -> Iterator[BaseData]:
    """A few at a time, since a data set may be larger than memory."""
    for each in examples:
        if isinstance(each, NeuroTreeDataset):
            yield from each.scan()
        elif isinstance(each, list | tuple | Dataset):
            yield from takewhile(lambda item: isinstance(item, BaseData), each)
        elif isinstance(each, BaseData):
            yield each


def _of_estimator(model: TANNEstimator, names: Names) -> TrieContents:
    names = model.name_features(names)
    contents = TrieContents(model.trie_, model.network_.rules, names, model.leaf_samples_)
    outputs = model.leaf_outputs_
    if is_classifier(model):
        counts = scipy.sparse.csr_array(np.rint(outputs * model.leaf_samples_[:, None]))
        return replace(contents, classes=model.classes_.tolist(), counts=counts)
    means = outputs * model.target_scale_.ravel() + model.target_mean_.ravel()
    return replace(contents, values=_mean_texts(means, contents.trie.leaves))


def _mean_texts(means: Array, nodes: Array) -> dict[int, str]:
    return {int(at): ", ".join(f"{mean:.4g}" for mean in means[at]) for at in nodes}


def _of_table(model: TableEstimator, names: Names) -> TrieContents:
    """With the splits in the columns' own units, where the estimator saw standardised ones."""
    check_is_fitted(model)
    vectorizer, rules = model.vectorizer_, model.estimator_.network_.rules
    names = vectorizer.get_feature_names_out().tolist() if names is None else names
    contents = _of_estimator(model.estimator_, names)
    mean, scale = vectorizer.standardisation()
    weights = scipy.sparse.csr_array(rules.weights) @ scipy.sparse.diags_array(1 / scale)
    # A split on one column is then that column against a value.
    largest = abs(weights).max(axis=1).toarray().ravel()
    thresholds = (rules.thresholds + weights @ mean) / largest
    weights.data /= largest.repeat(np.diff(weights.indptr))
    contents.rules = replace(
        rules, weights=weights, thresholds=thresholds, scales=rules.scales * scale
    )
    return contents


def _as_many(sample: Any, contents: TrieContents) -> Any:
    """One row, key or graph, as the routers take several."""
    if hasattr(sample, "stores") or hasattr(sample, "columns"):
        return sample
    if isinstance(contents.rules, Prefixes) or isinstance(sample, Mapping):
        return [sample]
    if hasattr(sample, "to_frame"):
        return sample.to_frame().T
    if isinstance(sample, list | tuple) and all(isinstance(each, Real) for each in sample):
        return [sample]
    return sample.reshape(1, -1) if getattr(sample, "ndim", None) == 1 else sample


def _ends(nodes: Any, trie: Trie) -> Array:
    ends = np.asarray(nodes.cpu() if hasattr(nodes, "cpu") else nodes).reshape(-1)
    if ends.dtype.kind not in "iu" or ((ends < 0) | (ends >= len(trie))).any():
        raise ValueError(
            f"A Trie has no rules, so a sample is the number of its node, 0 to {len(trie) - 1}. "
            "To route samples, draw the TrieRouter."
        )
    return ends


def _counted(contents: TrieContents, ends: Array, y: Any) -> TrieContents:
    """With these samples in the place of the training samples."""
    sizes = np.bincount(ends, minlength=len(contents.trie))
    counted = TrieContents(contents.trie, contents.rules, contents.names, sizes, lit=contents.lit)
    if y is None:
        return counted
    y = np.asarray(y, dtype=float) if contents.values else column_or_1d(y)
    if len(y) != len(ends):
        raise ValueError(f"data has {len(ends)} samples, but y has {len(y)} labels.")
    if contents.values or (y.dtype.kind == "f" and (y != y.round()).any()):
        sums = np.array([np.bincount(ends, each, len(sizes)) for each in np.atleast_2d(y.T)])
        means = (sums / np.maximum(sizes, 1)).T
        return replace(counted, values=_mean_texts(means, sizes.nonzero()[0]))
    classes, codes = np.unique(y, return_inverse=True)
    counts = scipy.sparse.csr_array((np.ones(len(y)), (ends, codes)), (len(sizes), len(classes)))
    return replace(counted, classes=classes.tolist(), counts=counts)
