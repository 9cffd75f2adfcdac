"""Mini-batches of neurotrees."""

from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data import DataLoader, Dataset, RandomSampler, SequentialSampler, get_worker_info

from tann_pyg.data.batch_sampler import Budget, NodeBatchSampler
from tann_pyg.data.dataset import NeuroTreeDataset
from tann_pyg.data.structure import with_structure
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.devices import host_by_default

_NO_LIMIT = 2**32


class NeuroTreeLoader(DataLoader[Any]):
    """Yields PyG ``Batch`` objects, cut from concatenated storage with vector operations.

    Unlike PyG's ``DataLoader`` it takes trees with different domains. Its batches also carry
    each node's height and a label of its subtree, which spare ``AAN`` that work. Workers also
    merge equal subtrees and schedule the upward sweep.

    Args:
        dataset: A ``NeuroTreeDataset``, or trees from which one is made now.
        batch_size: Trees per batch; by default 1. With ``max_nodes``, the most trees.
        shuffle: Whether to draw a new order for every pass.
        max_nodes: The most neuronodes in a batch. A larger tree has a batch to itself.
        **kwargs: As for ``torch.utils.data.DataLoader``, except ``collate_fn``.
    """

    def __init__(
        self,
        dataset: NeuroTreeDataset | Iterable[NeuroTree],
        batch_size: int | None = None,
        shuffle: bool | None = None,
        *,
        max_nodes: int | None = None,
        **kwargs: Any,
    ) -> None:
        # Lightning calls this again with the loader's own attributes, to put in its sampler.
        trees = dataset.trees if isinstance(dataset, _Batches) else dataset
        if kwargs.setdefault("collate_fn", _keep) is not _keep:
            raise TypeError("NeuroTreeLoader cuts whole batches, so it takes no collate_fn.")
        self.trees = trees if isinstance(trees, NeuroTreeDataset) else NeuroTreeDataset(trees)
        if kwargs.get("num_workers") and len(self.trees) and self.trees.transform is None:
            self.trees.batch([0])  # Labels the subtrees here, not again in every worker.
        if max_nodes is not None and kwargs.get("batch_sampler") is None:
            kwargs["batch_sampler"] = self._capped(max_nodes, batch_size, shuffle, kwargs)
            batch_size = shuffle = None
        is_capped = isinstance(getattr(kwargs.get("batch_sampler"), "batch_size", None), Budget)
        if max_nodes is not None and not is_capped:
            raise ValueError("A batch_sampler chooses the batches, so leave out max_nodes.")
        batch_size = 1 if batch_size is None else batch_size
        super().__init__(_Batches(self.trees), batch_size, shuffle, **kwargs)
        if is_capped:
            # For ``loader.sampler.set_epoch``; torch would leave a stand-in here.
            vars(self)["sampler"] = kwargs["batch_sampler"].sampler

    def _capped(
        self, max_nodes: int, batch_size: int | None, shuffle: bool | None, kwargs: dict[str, Any]
    ) -> NodeBatchSampler:
        for name, value in (("max_nodes", max_nodes), ("batch_size", batch_size)):
            if value is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value}.")
        if (sampler := kwargs.pop("sampler", None)) is None:
            sampler = SequentialSampler(self.trees)
            if shuffle:
                sampler = RandomSampler(self.trees, generator=kwargs.get("generator"))
        elif shuffle:
            raise ValueError("A sampler chooses the order, so leave out shuffle.")
        sizes = self.trees.node_counts
        budget = Budget(int(min(max_nodes, _NO_LIMIT)), batch_size or _NO_LIMIT, sizes)
        return NodeBatchSampler(sampler, budget, kwargs.pop("drop_last", False))

    def __iter__(self) -> Iterator[NeuroTree]:  # type: ignore[override]
        # torch's samplers draw on the host, and fail under another default device.
        with host_by_default():
            return _Epoch(self, super().__iter__())


class _Epoch(Iterator[NeuroTree]):
    """One pass over a loader, which knows its length, as torch's does."""

    def __init__(self, loader: NeuroTreeLoader, batches: Iterator[NeuroTree]) -> None:
        self.loader, self.batches = loader, batches

    def __len__(self) -> int:
        return len(self.loader)

    def __next__(self) -> NeuroTree:
        with host_by_default():
            batch = next(self.batches)
        if self.loader.num_workers:
            strings = [self.loader.trees.strings] * batch.num_graphs
            batch.own_store().setdefault("strings", strings)
        return batch


class _Batches(Dataset[NeuroTree]):
    """The trees, from which torch fetches a whole batch in one call."""

    def __init__(self, trees: NeuroTreeDataset) -> None:
        self.trees = trees

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, index: Any) -> Any:
        return self.trees[index]

    def __getitems__(self, indices: list[int]) -> NeuroTree:
        batch = self.trees.batch(indices)
        if get_worker_info() is None:
            return batch
        if batch.string_table is self.trees.strings:
            del batch.own_store()["strings"]  # All texts would go with every batch.
        return with_structure(batch)


def _keep(batch: Any) -> Any:
    return batch
