"""The tree autoencoder, which encodes with ``DFCConv`` and decodes with ``DFDConv``."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.directions import KnownDirections
from tann_pyg.data.schema import NODE
from tann_pyg.data.structure import Structure
from tann_pyg.nn.aan import AAN
from tann_pyg.nn.aggregation_choice import choose_aggr
from tann_pyg.nn.cells import Cell
from tann_pyg.nn.dfc_conv import DFCConv
from tann_pyg.nn.dfd_conv import DFDConv
from tann_pyg.nn.distributed import involve_idle
from tann_pyg.nn.domain_dict import DomainDict
from tann_pyg.nn.encoders.statistics import Trees, as_dataset
from tann_pyg.nn.module_utils import evaluating
from tann_pyg.nn.tasks import Own, Task, source_tasks
from tann_pyg.utils.arrays import take_rows, to_array
from tann_pyg.utils.transfers import moved

_MOST_CLASSES = 4096
_MOST_CHILDREN = 16  # that have an input of their own


class Autoencoder(nn.Module):
    """Sweeps a tree up into its root's state, and rebuilds the payloads on the way down.

    The decoder is given that state and the tree's shape: its links, their order and A_c. It sees
    no payload, no edge's features, and not which domains a node has.

    Args:
        encoder: Its embedding is the code; with ``pool="root"`` that is the root's state.
        tasks: For each domain, a ``Classify`` or ``Regress`` with ``source=Own(domain)``.
        cell: The decoder's cell.
    """

    def __init__(self, encoder: AAN, tasks: Mapping[str, Task], cell: str | Cell = "gau") -> None:
        super().__init__()
        width = encoder.hidden_channels
        self.encoder = encoder
        self.num_children = nn.Embedding(_MOST_CHILDREN + 1, width)
        self.shape = DFCConv(width, width, "ran", aggr="position")
        self.from_code = nn.Linear(encoder.embedding_channels, width)
        self.decoder = DFDConv(width, width, cell)
        self.hidden = nn.Linear(2 * width, width)
        self.presence = nn.Linear(width, len(tasks))
        self.tasks, self._directions = DomainDict(tasks), KnownDirections()
        for task in tasks.values():
            task.head = nn.Linear(width, task.out_channels) if task.head is None else task.head

    @classmethod
    def from_trees(
        cls,
        trees: Trees,
        hidden_channels: int,
        cell: str | Cell = "gau",
        *,
        domains: Sequence[str] | None = None,
        **options: Any,
    ) -> Self:
        """A model for the training ``trees``. Tokens are rebuilt as their 4,096 commonest.

        Args:
            domains: Those to rebuild; by default all that are not ragged.
            **options: For ``AAN.from_trees``. ``aggr`` is by default ``"auto"``, as in the
                estimators.
        """
        dataset = as_dataset(trees)
        known = {
            name: batch.is_ragged(name) for batch in dataset.scan() for name in batch.domain_names
        }
        domains = [domains] if isinstance(domains, str) else domains
        wanted = list(domains or (name for name, is_ragged in known.items() if not is_ragged))
        tasks = source_tasks(dataset, {name: Own(name) for name in wanted}, _MOST_CLASSES)
        if not tasks or set(domains or ()) - set(tasks):
            raise ValueError(
                f"The trees have no payloads to rebuild in {wanted}. Their nodes' domains are "
                f"{list(known)}."
            )
        if options.setdefault("aggr", "auto") == "auto":
            options["aggr"] = choose_aggr(dataset, cell)
        encoder = AAN.from_trees(dataset, hidden_channels, None, copy.deepcopy(cell), **options)
        model = cls(encoder, tasks, cell)
        model._directions = KnownDirections(dataset)
        return model

    @torch.compiler.disable
    def encode(self, batch: NeuroTree) -> Tensor:
        """``[B, channels]``, each tree's code."""
        self._directions.check(batch, self.training)
        return self.encoder.embed(batch)

    def decode(self, code: Tensor, batch: NeuroTree) -> Tensor:
        """``[N, hidden_channels]``, from the codes and the shapes of the trees in ``batch``."""
        structure = Structure(batch)
        graph, size = structure.graph(merged=False), batch[NODE]["num_nodes"]
        counts = graph.edge_index[1].bincount(minlength=size).clamp(max=_MOST_CHILDREN)
        tree = structure.tree[NODE].get("batch")
        if len(code) != (1 if tree is None else batch.num_graphs):
            raise ValueError(f"There must be one code for each tree, not {len(code)}.")
        links = (graph.edge_index, None, graph.sibling_index, None, graph.schedule)
        x = self.shape(self.num_children.weight, *links, position=graph.position, x_index=counts)
        x = x + take_rows(self.from_code(code), to_array(counts * 0 if tree is None else tree))
        h = self.decoder(x, *links, position=graph.position)
        return self.hidden(torch.cat([x, h], dim=1)).relu()

    def forward(self, batch: NeuroTree, code: Tensor | None = None, *, loss: bool = False) -> Any:
        """For each domain, a row of logits or of standardised numbers for every node.

        With ``loss`` it returns ``self.loss``, since ``DistributedDataParallel`` wraps only this.
        """
        if loss:
            return self.loss(batch, code)
        h = self._states(batch, code)
        return {domain: _head(task)(h) for domain, task in self.tasks.items()}

    def loss(self, batch: NeuroTree, code: Tensor | None = None) -> Tensor:
        """Each domain's mean loss on its payloads, plus that of saying which nodes have any."""
        h = self._states(batch, code)
        total, present = h.new_zeros(()), h.new_zeros(h.size(0), len(self.tasks), device="cpu")
        for column, (domain, task) in enumerate(self.tasks.items()):
            values, nodes = Own(domain)(batch)
            present[nodes, column] = 1
            targets, nodes = task.prepare(domain, values, nodes, batch.string_table)
            total = total + task.mean_loss(_head(task)(take_rows(h, to_array(nodes))), targets)
        return total + F.binary_cross_entropy_with_logits(
            self.presence(h), moved(present, h.device)
        )

    def rebuild(self, batch: NeuroTree, code: Tensor | None = None) -> dict[str, list[Any]]:
        """For each domain, each node's payload as text or numbers, or ``None``."""
        with evaluating(self):
            h = self._states(batch, code)
            values = {domain: task.decode(_head(task)(h)) for domain, task in self.tasks.items()}
            presence = (self.presence(h) > 0).t().tolist()
        return {
            domain: [
                value if is_there else None
                for value, is_there in zip(values[domain], column, strict=True)
            ]
            for domain, column in zip(values, presence, strict=True)
        }

    def _states(self, batch: NeuroTree, code: Tensor | None) -> Tensor:
        return involve_idle(self, self.decode(self.encode(batch) if code is None else code, batch))


def _head(task: Task) -> nn.Module:
    assert task.head is not None
    return task.head
