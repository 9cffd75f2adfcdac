"""Mini-batches of neurotrees."""

from collections.abc import Iterable
from typing import Any

from torch.utils.data import DataLoader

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
        numbers: Any = range(len(self.trees))
        super().__init__(numbers, batch_size, shuffle, collate_fn=self.trees.batch, **kwargs)
