"""The model inside the estimators: a sweep and a bag of patterns, whose outputs are blended."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.arrays import Array
from tann_pyg.estimators.bag import Bag, find_occurrences
from tann_pyg.estimators.heads import HEADS
from tann_pyg.estimators.patterns import KINDS
from tann_pyg.nn import AAN, NumericEncoder, TokenEncoder

_ENCODERS = {kind.__name__: kind for kind in (NumericEncoder, TokenEncoder)}
_TOKEN_DROPOUT = 0.2
_NODES_AT_ONCE = 50_000


class Samples(NamedTuple):
    """Trees, and their rows for the bag."""

    trees: NeuroTreeDataset
    rows: scipy.sparse.csr_array | None


class Network(nn.Module):
    """The sweep and the bag's paths, each trained on the targets by itself, as an ensemble is.

    The result is ``prior + blend @ paths``: where no path helps, the prior is left.
    """

    prior: Tensor
    blend: Tensor

    def __init__(
        self,
        aan: AAN,
        options: dict[str, Any],
        bag: Bag | None,
        out_channels: int,
        head: str,
    ) -> None:
        super().__init__()
        self.aan = aan
        self.options = options
        self.head_name = head
        self.head = HEADS[head](aan.embedding_channels, out_channels)
        self.bag = bag
        self.register_buffer("prior", torch.zeros(out_channels))
        self.register_buffer("blend", torch.ones(1 if bag is None else 1 + KINDS))

    @classmethod
    def for_trees(
        cls,
        trees: NeuroTreeDataset,
        out_channels: int,
        with_bag: bool,
        head: str,
        **options: Any,
    ) -> tuple["Network", Samples]:
        """A new network for these training trees. ``options`` are those of ``AAN``."""
        aan = AAN.from_trees(trees, token_dropout=_TOKEN_DROPOUT, **options)
        bag, rows = None, None
        if with_bag:
            occurrences = find_occurrences(trees)
            bag = Bag.from_occurrences(occurrences, out_channels)
            bag, rows = (bag, bag.vectorize(occurrences)) if len(bag.patterns) else (None, None)
        return cls(aan, options, bag, out_channels, head), Samples(trees, rows)

    def samples(self, trees: NeuroTreeDataset) -> Samples:
        """New trees, ready for ``forward``."""
        rows = None if self.bag is None else self.bag.vectorize(find_occurrences(trees))
        return Samples(trees, rows)

    def forward(self, samples: Samples, indices: Array) -> Tensor:
        """``[paths, B, out_channels]``, what each path would add to the prior."""
        swept = self.head(self.aan(samples.trees.batch(indices)))[None]
        return swept if self.bag is None else torch.cat([swept, self.bag(samples.rows, indices)])

    @torch.no_grad()
    def paths(self, samples: Samples, indices: Array) -> Tensor:
        """``forward`` in evaluation mode, on any number of trees."""
        self.eval()
        return torch.cat([self(samples, part) for part in _parts(samples.trees, indices)], dim=1)

    def predict(self, trees: NeuroTreeDataset) -> Tensor:
        """``[B, out_channels]``, the blend of the paths."""
        paths = self.paths(self.samples(trees), np.arange(len(trees)))
        return self.prior + torch.tensordot(self.blend, paths, dims=1)

    @torch.no_grad()
    def embed(self, trees: NeuroTreeDataset) -> Tensor:
        """The sweep's pooled states, as its head sees them."""
        self.eval()
        parts = _parts(trees, np.arange(len(trees)))
        return torch.cat([self.head.norm(self.aan(trees.batch(part))) for part in parts])

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes this network again."""
        encoders: dict[str, Any] = {name: self.aan.encoders[name] for name in self.aan.encoders}
        first: Any = self.aan.convs[0]
        dimensions = first.cell.dimensions
        return {
            "encoders": {
                domain: [type(encoder).__name__, encoder.arguments()]
                for domain, encoder in encoders.items()
            },
            "options": {name: value for name, value in self.options.items() if name != "encoders"}
            | {"edge_dim": dimensions.edge_dim, "sibling_dim": dimensions.sibling_dim},
            "num_patterns": None if self.bag is None else len(self.bag.patterns),
            "out_channels": len(self.prior),
            "head": self.head_name,
            "state": dict(self.state_dict()),
        }

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> "Network":
        """The network that ``describe`` described."""
        out_channels, num_patterns = saved["out_channels"], saved["num_patterns"]
        # No weights are drawn or allocated: the saved tensors take their place.
        with torch.device("meta"):
            encoders = {
                domain: _ENCODERS[kind](**arguments)
                for domain, (kind, arguments) in saved["encoders"].items()
            }
            bag = None if num_patterns is None else Bag(num_patterns, out_channels)
            aan = AAN(encoders, **saved["options"])
            network = cls(aan, saved["options"], bag, out_channels, saved["head"])
        network.load_state_dict(saved["state"], assign=True)
        return network.eval()


def _parts(trees: NeuroTreeDataset, indices: Array) -> Iterator[Array]:
    """Runs of ``indices`` with a bounded number of nodes, or of one tree."""
    run = trees.node_counts[indices].cumsum() // _NODES_AT_ONCE
    yield from np.split(indices, np.diff(run).nonzero()[0] + 1)
