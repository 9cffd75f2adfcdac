"""What users give the neurotree estimators, as trees that were all converted alike."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import check_array
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import scatter

from tann_pyg.convert import from_networkx
from tann_pyg.convert.graphs.from_networkx import is_networkx
from tann_pyg.convert.graphs.round_trip import find_record
from tann_pyg.data import NeuroTree, NeuroTreeDataset, find_roots
from tann_pyg.data.converter_record import Converter, common_converter
from tann_pyg.data.schema import CHILD_OF, NODE, TARGET
from tann_pyg.data.subtrees import label_subtrees
from tann_pyg.data.targets import has_target
from tann_pyg.estimators.checks.graph_attributes import is_direction_in_doubt, is_unfolded
from tann_pyg.estimators.checks.input_checks import InputChecks
from tann_pyg.estimators.checks.text_measurements import measured_domains
from tann_pyg.estimators.checks.tree_leaks import leaking_places
from tann_pyg.estimators.checks.unfamiliar_samples import Familiarity
from tann_pyg.transforms import ToNeuroTree
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.splits import validation_groups

Trees = NeuroTreeDataset | Iterable[Any]


class Inspection(NamedTuple):
    """The training trees as ``fit`` reads them, and what it has found out about them."""

    trees: NeuroTreeDataset
    checks: list[InputChecks]
    """One way to read trees, or two if the direction of their edges is in doubt."""
    groups: Array
    """Equal for the copies of a tree."""
    are_graphs: bool
    """Whether most trees are unfolded graphs."""


def inspect(trees: NeuroTreeDataset, y: Any, keep: Collection[str] | None) -> Inspection:
    """Find measurements in text, leaks, constants and copies among the training trees."""
    batch = trees.batch(hints=False)
    converter, measured = common_converter(trees), measured_domains(batch)
    if measured:
        trees = InputChecks(measured=measured).clean(trees)
        batch = trees.batch(hints=False)
    if left_out := leaking_places(batch, y, converter, keep):
        trees = InputChecks(left_out=left_out).clean(trees)
        batch = trees.batch(hints=False)
    keys = tree_keys(batch)
    checks = [InputChecks(converter, measured, left_out).learn(batch, Familiarity.of(batch, keys))]
    if is_direction_in_doubt(batch, converter):
        checks.append(replace(checks[0], is_reversed=True))
    return Inspection(trees, checks, validation_groups(keys), is_unfolded(batch))


def targets_and_weights(trees: NeuroTreeDataset, y: Any, sample_weight: Any) -> tuple[Any, Array]:
    """One of each for every training tree."""
    if len(trees) < 2:
        raise ValueError("fit needs at least two trees, but got 1 sample.")
    y = own_targets(trees.batch(hints=False)) if y is None else y
    y = y.numpy(force=True) if isinstance(y, Tensor) else y
    weights = np.ones(len(trees))
    if sample_weight is not None:
        weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    for name, values in (("y", y), ("sample_weight", weights)):
        if len(values) != len(trees):
            raise ValueError(f"There are {len(trees)} trees, but {name} has {len(values)} rows.")
    return y, weights


def as_trees(X: Trees, converter: Converter | None = None) -> NeuroTreeDataset:
    """Trees as they are; PyG and networkx graphs converted, with the ``converter``'s options."""
    if isinstance(X, NeuroTreeDataset):
        return NeuroTreeDataset(X)
    options = {} if converter is None else {converter["name"]: converter["options"]}
    unfold = ToNeuroTree(**options.get("ToNeuroTree", {}))

    def convert(number: int, item: Any) -> Any:
        try:
            if is_networkx(item):
                return from_networkx(item, **options.get("from_networkx", {}))
            return unfold(item) if isinstance(item, Data) else item
        except ValueError as error:
            raise ValueError(
                f"Graph {number}: {error} Options go to from_networkx or ToNeuroTree, whose trees "
                "the estimators take."
            ) from None

    return NeuroTreeDataset(convert(number, item) for number, item in enumerate(as_items(X)))


def as_items(X: Trees) -> Trees:
    """The trees or graphs one by one, also those of a batch, or a single one."""
    if isinstance(X, Batch):
        return X.to_data_list()
    return [X] if isinstance(X, Data | NeuroTree) or is_networkx(X) else X


def keys_of(item: Any) -> list[Hashable] | None:
    """The vertices' keys in a networkx graph, or in a tree that remembers them."""
    if is_networkx(item):
        return list(item)
    record = find_record(item) if isinstance(item, NeuroTree) else None
    return None if record is None else record.keys


def own_targets(batch: NeuroTree) -> Any:
    """The ``y`` of each tree, or else the targets of the one task that all roots have."""
    y, size = batch.own_store().get("y"), batch.num_graphs
    if y is None:
        y = _only_root_targets(batch)
    if y is None or (isinstance(y, list) and any(each is None for each in y)):
        raise ValueError(
            "The estimator needs targets: pass y, or give each tree a y, as "
            "from_networkx(graph, target=...) does."
        )
    if not isinstance(y, Tensor) or len(y) <= size:
        return y
    if "y" in batch.task_names and len(batch.targets("y")[1]) == len(y):
        raise ValueError(
            "Each graph's y has a row for each vertex, but the estimator predicts for whole "
            "graphs. If y is one vector for each graph, pass it to fit."
        )
    # Batching joins the trees' vectors end to end.
    return y if len(y) % size else y.reshape(size, -1)


def tree_keys(batch: NeuroTree) -> list[int]:
    """Equal for equal trees, in whatever order their unordered children stand."""
    label = label_subtrees(batch, by_columns=False).label
    roots = find_roots(batch[CHILD_OF]["edge_index"], len(label))
    owners = batch[NODE]["batch"][roots]
    return scatter(torch.from_numpy(label)[roots], owners, 0, batch.num_graphs).tolist()


def root_targets(batch: NeuroTree) -> dict[str, Tensor]:
    """Each task for which every root has a target, with those targets."""
    roots = find_roots(batch[CHILD_OF]["edge_index"], batch[NODE]["num_nodes"])
    columns = {name: batch[NODE][TARGET + name][roots] for name in batch.task_names}
    return {name: rows for name, rows in columns.items() if has_target(rows).all()}


def _only_root_targets(batch: NeuroTree) -> Any:
    if not batch.task_names:
        return None
    whole = root_targets(batch)
    if len(whole) != 1:
        raise ValueError(
            f"The estimator needs targets: pass y. Of the tasks {batch.task_names}, exactly one "
            f"must otherwise have a target on every root, but {list(whole) or 'none'} have."
        )
    [rows], strings = whole.values(), batch.string_table
    if len(rows) != batch.num_graphs:
        return None
    return strings.decode(rows) if strings.has_text(rows) else rows
