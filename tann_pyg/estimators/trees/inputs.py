"""What users give the neurotree estimators, as trees that were all converted alike."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import scatter

from tann_pyg.convert import from_networkx
from tann_pyg.convert.graphs.from_networkx import is_networkx
from tann_pyg.convert.graphs.round_trip import find_record
from tann_pyg.data import NeuroTree, NeuroTreeDataset, find_roots
from tann_pyg.data.converter_record import Converter
from tann_pyg.data.schema import CHILD_OF, NODE, TARGET
from tann_pyg.data.subtrees import label_subtrees
from tann_pyg.data.targets import has_target
from tann_pyg.transforms import ToNeuroTree

Trees = NeuroTreeDataset | Iterable[Any]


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
    y, size = batch._global_store.get("y"), batch.num_graphs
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
