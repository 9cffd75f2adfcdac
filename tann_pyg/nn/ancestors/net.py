"""A layer that learns child -> parent, and gives all ancestors."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.nn.ancestors.feature_encoders import as_features, as_tensor, named_features
from tann_pyg.nn.ancestors.feature_step import FeatureStep
from tann_pyg.nn.ancestors.items import Edges, describe_unknown, number_items, plain
from tann_pyg.nn.ancestors.parent_step import ParentStep
from tann_pyg.nn.ancestors.paths import ParentPaths, best_paths
from tann_pyg.utils.archive import FilePath, blaming, read_archive, write_archive
from tann_pyg.utils.arrays import to_array
from tann_pyg.utils.devices import HOST, host_by_default
from tann_pyg.utils.seeding import seeded

_KIND, _VERSION = "AncestorNet", 1
_SHOWN = 10  # roots in the repr


class AncestorNet(nn.Module):
    r"""Maps an item to itself and all its ancestors, having learned direct edges alone.

    After the post "Hierarchies in Neural Nets" (github.com/cooledge/nn). Embeddings give the chance
    :math:`p_{ij}` that ``j`` is a parent of ``i``, and that step is repeated:

    .. math:: s_j \leftarrow \max(s_j, \max_i s_i\, p_{ij})

    Make one with ``from_edges`` or ``load``; the constructor gives an untrained one.

    Args:
        items: The names, in the order of the output's columns.
        num_parents: How many of the first items can be parents.
        hidden_channels: The embeddings' width.
        in_channels: The number of features, if items may be given by them.
        num_used: For sparse features, how many of them occur in training.
    """

    is_root: Tensor

    def __init__(
        self,
        items: Sequence[Hashable],
        num_parents: int,
        hidden_channels: int = 64,
        in_channels: int | None = None,
        num_used: int | None = None,
    ) -> None:
        super().__init__()
        if hidden_channels < 1:
            raise ValueError(f"hidden_channels must be at least 1, not {hidden_channels}.")
        self.items = list(items)
        self.num_items, self.in_channels = len(self.items), in_channels
        self._sizes = [num_parents, hidden_channels, in_channels, num_used]
        self._numbers = {item: number for number, item in enumerate(self.items)}
        self.step = ParentStep(self.num_items, num_parents, hidden_channels)
        self.first_step = FeatureStep(in_channels, num_parents, num_used) if in_channels else None
        self._parent_paths = ParentPaths()
        self.register_buffer("is_root", torch.ones(self.num_items, dtype=torch.bool))

    @classmethod
    @torch.inference_mode(False)
    @torch.enable_grad()
    @host_by_default()
    def from_edges(
        cls, edges: Edges, features: Any = None, hidden_channels: int | None = None
    ) -> "AncestorNet":
        """A trained network, on the CPU. It draws on torch's random numbers, as any layer does.

        Args:
            edges: ``(child, parent)`` pairs, or ``{child: parent}``, or ``{child: [parents]}``.
                A root may be given itself, ``None`` or ``""`` as its parent.
            features: ``{name: vector}`` or ``(names, matrix)``, dense or sparse, for some or all
                items. Unseen items can then be given by their features.
            hidden_channels: By default 64, and more where many items have many parents.

        Raises:
            ValueError: If the edges hold a cycle.
        """
        items, edge_index, depth = number_items(edges)
        counts = edge_index[0].bincount(minlength=len(items))
        num_parents = len(edge_index[1].unique())
        if hidden_channels is None:
            hidden_channels = 32 * int(np.clip(np.quantile(to_array(counts), 0.99), 2, 16))
        names, x = ([], None) if features is None else named_features(features)
        in_channels = None if x is None else x.shape[1]
        num_used = len(np.unique(x.indices)) if x is not None and sp.issparse(x) else None
        net = cls(items, num_parents, hidden_channels, in_channels, num_used)
        described = net.index(names)
        if x is not None and not counts[described].any():
            raise ValueError("Only roots have features. Give them for items that have a parent.")
        if num_used == 0:
            raise ValueError("The features are all zero, so nothing can be learned from them.")
        net.is_root[net.step.fit(edge_index, depth)[0]] = False
        if net.first_step is not None:
            with torch.no_grad():
                paths = net._parent_paths(net.step)
            above = sp.csr_array((to_array(paths.values()), tuple(to_array(paths.indices()))))
            net.first_step.fit(x, described, edge_index, above[:num_parents].T.tocsr())
        return net

    @property
    def roots(self) -> list[Hashable]:
        """The items that training left without a parent. A surprise here is often a misspelling."""
        return [self.items[number] for number in self.is_root.nonzero()[:, 0].tolist()]

    def index(self, items: Iterable[Hashable]) -> Tensor:
        """The numbers of ``items``: the layer's input, and their columns in its output."""
        if isinstance(items, str):
            raise TypeError(f"index takes several items: pass [{items!r}].")
        try:
            numbers = [self._numbers[plain(item)] for item in items]
        except KeyError as error:
            raise KeyError(describe_unknown(error.args[0], self.items)) from None
        return torch.tensor(numbers, dtype=torch.long, device=self.is_root.device)

    def forward(self, x: Any, sparse: bool = False) -> Tensor:
        """Scores within ``[0, 1]``, ``[B, num_items]``.

        Args:
            x: Items' numbers ``[B]``, or features ``[B, in_channels]``. A network without
                features takes one-hot rows ``[B, num_items]``, or distributions over the items.
            sparse: Whether to return a sparse tensor. For items' numbers no dense one is made.
        """
        if isinstance(x, Tensor) and x.dim() == 1 and not x.is_floating_point():
            scores = best_paths(self.step, self._checked_numbers(x))
            return scores if sparse else scores.to_dense()
        scores = self._from_rows(x)
        return scores.to_sparse() if sparse else scores

    @torch.no_grad()
    def ancestors(
        self, item: Hashable = None, *, x: Any = None, threshold: float = 0.5
    ) -> dict[Hashable, float]:
        """The item and its ancestors that score above ``threshold``, each before those above it.

        Give either a known ``item``, or the features ``x`` of any one item.
        """
        is_vector = not isinstance(item, Hashable) or (isinstance(item, Tensor) and item.dim() > 0)
        if (item is None) == (x is None) or is_vector:
            raise TypeError("ancestors takes either an item, or its features as x=.")
        if not 0 <= threshold < 1:
            raise ValueError(f"threshold must be at least 0 and below 1, not {threshold}.")
        scores = self(self.index([item])) if x is None else self._from_rows(x)
        if len(scores) != 1:
            raise ValueError(
                f"x must be one row, not {len(scores)}. For a batch, call the network."
            )
        numbers = (scores[0] > threshold).nonzero()[:, 0].tolist()
        # Parents are numbered from the bottom up, but leaves after them all.
        numbers.sort(key=lambda number: number < len(self.step.parent))
        return dict(zip((self.items[n] for n in numbers), scores[0, numbers].tolist(), strict=True))

    def save(self, path: FilePath) -> None:
        """Write the names and the weights. Names must be strings, numbers or tuples of them."""
        state = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        content = {"items": self.items, "sizes": self._sizes, "state": state}
        write_archive(path, _KIND, _VERSION, content)

    @classmethod
    def load(cls, path: FilePath) -> "AncestorNet":
        """Read what ``save`` wrote, without running any code from the file."""
        content = read_archive(path, _KIND, _VERSION)
        # The weights, soon replaced, are to take no global draws.
        with blaming(path), seeded(0, HOST):
            net = cls(content["items"], *content["sizes"])
            net.load_state_dict(content["state"])
        return net

    def __repr__(self) -> str:
        roots = self.roots
        more = f" and {len(roots) - _SHOWN} more" if len(roots) > _SHOWN else ""
        return f"{type(self).__name__}({self.num_items} items, roots={roots[:_SHOWN]}{more})"

    def _checked_numbers(self, index: Tensor) -> Tensor:
        if index.dtype == torch.bool:
            raise ValueError("x must hold items' numbers, not a mask. Pass mask.nonzero()[:, 0].")
        index = index.long()
        if len(outside := index[(index < 0) | (index >= self.num_items)]):
            raise ValueError(f"There is no item {int(outside[0])}: there are {self.num_items}.")
        return index

    def _from_rows(self, x: Any) -> Tensor:
        """The ancestors of each item that a row may start from, weighted by its chance."""
        if isinstance(x, str) or (isinstance(x, list) and x and isinstance(x[0], str)):
            raise TypeError("The layer takes numbers, not names. Pass net.index(names).")
        x = as_features(x)
        if self.first_step is not None:
            if x.shape[1] != self.in_channels:
                raise ValueError(f"x has {x.shape[1]} features, but needs {self.in_channels}.")
            start, paths = self.first_step(x), self._parent_paths(self.step)
        elif x.shape[1] != self.num_items:
            raise ValueError(
                f"x has {x.shape[1]} columns, but a network without features takes one for each of "
                f"its {self.num_items} items. Pass features= to from_edges to use features."
            )
        else:
            start = as_tensor(x).to(self.is_root.device)
            if ((start - 0.5).abs() > 0.501).any():  # with room for rounding
                raise ValueError("x must hold chances within [0, 1]. Apply a softmax to logits.")
            # A chance of zero still has a gradient.
            index = (start.any(0) | start.requires_grad).nonzero()[:, 0]
            start, paths = start[:, index], best_paths(self.step, index).t().coalesce()
        start = start.to(paths.dtype)
        if not len(start):
            return start.new_zeros(0, self.num_items)
        target, source = paths.indices()
        starts = torch.searchsorted(target, torch.arange(self.num_items, device=target.device))
        # torch.sparse.mm would make the paths' gradient dense.
        scores = F.embedding_bag(
            source,
            start.T.contiguous(),
            starts,
            mode="sum",
            per_sample_weights=paths.values(),
        )
        return scores.T.clamp(0, 1)
