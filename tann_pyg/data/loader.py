"""Mini-batches of neurotrees."""

from collections.abc import Iterable
from typing import Any

from torch.utils.data import DataLoader, Dataset

from tann_pyg.data.dataset import NeuroTreeDataset
from tann_pyg.data.tree import NeuroTree


class NeuroTreeLoader(DataLoader[Any]):
    """Yields PyG ``Batch`` objects, cut from concatenated storage with vector operations.

    Unlike PyG's ``DataLoader`` it takes trees with different domains. Its batches also carry
    each node's height and a label of its subtree, which spare ``AAN`` that work.

    Args:
        dataset: A ``NeuroTreeDataset``, or trees from which one is made now.
        batch_size: Trees per batch.
        shuffle: Whether to draw a new order for every pass.
        **kwargs: As for ``torch.utils.data.DataLoader``, except ``collate_fn``.
    """

    def __init__(
        self,
        dataset: NeuroTreeDataset | Iterable[NeuroTree],
        batch_size: int = 1,
        shuffle: bool | None = None,
        **kwargs: Any,
    ) -> None:
        self.trees = dataset if isinstance(dataset, NeuroTreeDataset) else NeuroTreeDataset(dataset)
        if kwargs.get("num_workers"):
            self.trees.batch([0])  # Labels the subtrees here, not again in every worker.
        super().__init__(_Batches(self.trees), batch_size, shuffle, collate_fn=_keep, **kwargs)


class _Batches(Dataset[NeuroTree]):
    """The trees, from which torch fetches a whole batch in one call."""

    def __init__(self, trees: NeuroTreeDataset) -> None:
        self.trees = trees

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, index: Any) -> Any:
        return self.trees[index]

    def __getitems__(self, indices: list[int]) -> NeuroTree:
        return self.trees.batch(indices)


def _keep(batch: Any) -> Any:
    return batch
