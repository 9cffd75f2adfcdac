"""The Artificial Association Network: encoders, sweeps, a readout and a head."""

import copy
import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch_geometric.nn.inits import reset

from tann_pyg.data import NeuroTree
from tann_pyg.data.checks import check_domain_name
from tann_pyg.data.from_edge_index import neutral_rows
from tann_pyg.data.merging import Graph
from tann_pyg.data.schema import LINK, NODE, SIBLING
from tann_pyg.data.structure import Structure
from tann_pyg.nn.cells import Cell
from tann_pyg.nn.dfc_conv import DFCConv
from tann_pyg.nn.dfd_conv import DFDConv
from tann_pyg.nn.distributed import involve_idle
from tann_pyg.nn.domain_dict import DomainDict
from tann_pyg.nn.encoders.basic import StandardizeInputs
from tann_pyg.nn.encoders.choice import EncoderChoice
from tann_pyg.nn.encoders.domains import encode_domain
from tann_pyg.nn.encoders.statistics import Survey, Trees, as_dataset
from tann_pyg.nn.pooling import POOLS, SCOPES, Pooling
from tann_pyg.nn.subtree_merging import are_row_wise, needs_input_gradients
from tann_pyg.utils.arrays import Array, is_identity, take_rows, to_array, to_tensors
from tann_pyg.utils.transfers import beside, moved_like

_SWEEPS = {"up": [DFCConv], "down": [DFDConv], "both": [DFCConv, DFDConv]}
_WORTH_MERGING = 512  # nodes; with no backward pass, hashing fewer costs more than it saves


class Reading(NamedTuple):
    """What one pass over a batch gives."""

    embedding: Tensor | None
    """``[B, embedding_channels]``, if the model has pools."""
    distinct: Tensor
    merged: Array | None
    """``[N]``, each node's row of ``distinct``, unless each has its own."""

    def states(self, nodes: Tensor | None = None) -> Tensor:
        """The states of these nodes, or of all."""
        rows = None if nodes is None else to_array(nodes)
        if self.merged is not None:
            rows = self.merged if rows is None else self.merged[rows]
        return take_rows(self.distinct, rows)


class AAN(nn.Module):
    r"""The model of "Artificial Association Networks" (arXiv 2111.00424).

    A node's input is :math:`\sum_d \psi_d(\mathrm{payload}) + b_d` over its domains. Sweeps turn
    inputs into states, a readout turns a tree's states into one vector, and a linear head follows.

    Equal subtrees in a batch are computed once wherever that changes neither values nor gradients.
    A batch may lie on the model's device, or stay on the host.

    Args:
        encoders: A module for each domain, from its payload rows to ``[rows, hidden_channels]``.
            Ragged rows come padded if the module takes ``lengths``, and else one length at a time.
        hidden_channels: The width of inputs and states.
        out_channels: The width of the result, or ``None`` for no head.
        cell: A built-in cell's name, or a ``Cell``. Further sweeps get copies of it.
        pool: ``"root"``, or ``"max"``, ``"mean"`` or ``"sum"`` over all nodes, or a list of these,
            which are concatenated. ``None`` gives a result for each node.
        over: ``"children"`` lets the pools and detectors read only the root's children, which in
            an unfolded graph are the vertices.
        detectors: That many linear maps of a state, whose maxima over the tree are appended to
            the pools. A few hundred let a narrow sweep report many things that it found.
        num_layers: How many times to sweep.
        direction: ``"up"``, ``"down"``, or ``"both"``, which sweeps up and then down in each
            layer, so that every node sees the whole tree.
        aggr: The upward sweeps' aggregation.
        link_domains: Whether some encoders read payloads on child edges. Their sum joins the
            features of the edges.
        merge: ``False`` never merges equal subtrees.
        **kwargs: For the sweeps: ``edge_dim``, ``sibling_dim``, ``max_depth`` and so on.
    """

    def __init__(
        self,
        encoders: Mapping[str, nn.Module],
        hidden_channels: int,
        out_channels: int | None = None,
        cell: str | Cell = "gau",
        *,
        pool: str | Sequence[str] | None = "root",
        over: str = "nodes",
        detectors: int = 0,
        num_layers: int = 1,
        direction: str = "up",
        aggr: Any = None,
        link_domains: bool = False,
        merge: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.pools = [pool] if isinstance(pool, str) else list(pool or ())
        if not set(self.pools) <= set(POOLS):
            raise ValueError(f"Unknown pool {pool!r}. Choose from {', '.join(POOLS)}, or None.")
        if over not in SCOPES:
            raise ValueError(f"Unknown over={over!r}. Choose from {', '.join(SCOPES)}.")
        if detectors < 0:
            raise ValueError(f"detectors must be at least 0, not {detectors}.")
        if detectors and not self.pools:
            raise ValueError("detectors report on whole trees, so they need a pool.")
        if direction not in _SWEEPS:
            raise ValueError(f"Unknown direction {direction!r}. Choose up, down or both.")
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, not {num_layers}.")
        for domain in encoders:
            check_domain_name(domain)
        self.hidden_channels = hidden_channels
        self.over = over
        self.merge = merge
        self.encoders = DomainDict(encoders)
        self.biases = nn.ParameterDict(
            {DomainDict.key(name): nn.Parameter(torch.zeros(hidden_channels)) for name in encoders}
        )
        edge_dim = kwargs.get("edge_dim")
        self.edge_scale = StandardizeInputs(edge_dim) if edge_dim and edge_dim > 0 else None
        self.link_domains = link_domains
        if link_domains and edge_dim != -1:
            kwargs["edge_dim"] = (edge_dim or 0) + hidden_channels

        layers = _SWEEPS[direction] * num_layers
        parts = [(cell, aggr), *(copy.deepcopy((cell, aggr)) for _ in layers[1:])]
        aggr_kwargs = kwargs.pop("aggr_kwargs", None)
        self.convs = nn.ModuleList()
        for layer, (own_cell, own_aggr) in zip(layers, parts, strict=True):
            readout = {} if layer.downward else {"aggr": own_aggr, "aggr_kwargs": aggr_kwargs}
            self.convs.append(
                layer(hidden_channels, hidden_channels, own_cell, **readout, **kwargs)
            )
        self.embedding_channels = hidden_channels * max(1, len(self.pools)) + detectors
        self.detectors = nn.Linear(hidden_channels, detectors, bias=False) if detectors else None
        self.head: nn.Module = nn.Identity()
        if out_channels is not None:
            self.head = nn.Linear(self.embedding_channels, out_channels)

    @classmethod
    def from_trees(
        cls,
        trees: Trees,
        hidden_channels: int,
        out_channels: int | None = None,
        cell: str | Cell = "gau",
        *,
        encoders: Mapping[str, nn.Module | str] | None = None,
        token_dropout: float = 0.0,
        **kwargs: Any,
    ) -> Self:
        """A model with an encoder for each domain of the training ``trees``.

        Tokens get an embedding with a row for unknown ones; numbers and the features of child
        edges are standardised. ``edge_dim`` and ``sibling_dim`` are read off the trees, which
        are read once, a few megabytes at a time.

        Args:
            encoders: For some domains, a module, or ``"lenet5"``, ``"m5"`` or ``"text_cnn"``.
            token_dropout: See ``TokenEncoder``; it applies to large vocabularies.
        """
        given, choices = dict(encoders or {}), dict[str, EncoderChoice]()
        domains, edges = set[str](), Survey()
        for batch in as_dataset(trees).scan():
            for domain in batch.domain_names + batch.link_domain_names:
                if domain not in domains and not isinstance(name := given.get(domain), nn.Module):
                    choices[domain] = EncoderChoice(domain, name)
                domains.add(domain)
                if domain in choices:
                    choices[domain].see(batch)
            edge_attr, sibling_attr = batch[LINK].get("x"), batch[SIBLING].get("edge_attr")
            if batch.link_domain_names:
                kwargs.setdefault("link_domains", True)
                edge_attr = None if edge_attr is None else _as_features(edge_attr)
            if edge_attr is not None:
                edges.add(edge_attr)
            for option, value in (("edge_dim", edge_attr), ("sibling_dim", sibling_attr)):
                if value is not None and value.dim() == 2:
                    kwargs.setdefault(option, value.size(1))
        if unknown := set(given) - domains:
            raise ValueError(f"Unknown domain {min(unknown)!r}. The trees have {sorted(domains)}.")
        made: dict[str, Any] = given | {
            domain: choices[domain].make(hidden_channels, token_dropout)
            for domain in sorted(choices)
        }
        model = cls(made, hidden_channels, out_channels, cell, **kwargs)
        if model.edge_scale is not None:
            model.edge_scale.adopt(edges)
        return model

    def add_domain(self, domain: str, encoder: nn.Module) -> list[nn.Parameter]:
        """Add a domain, also to a trained model, and return its parameters.

        Trees without it give what they gave, and go on doing so if only these are trained.
        """
        check_domain_name(domain)
        if domain in self.encoders:
            raise ValueError(f"The model has an encoder for the domain {domain!r} already.")
        like = next(self.parameters(), torch.empty(0))
        self.encoders[domain] = encoder.to(like.device).train(self.training)
        self.biases[DomainDict.key(domain)] = bias = nn.Parameter(
            like.new_zeros(self.hidden_channels)
        )
        return [*encoder.parameters(), bias]

    def reset_parameters(self) -> None:
        """Draw all weights anew. Vocabularies and scales stay."""
        for module in (self.encoders, self.convs, self.detectors, self.head):
            reset(module)
        for bias in self.biases.values():
            nn.init.zeros_(bias)

    def forward(self, batch: NeuroTree | Structure) -> Tensor:
        """``[B, out_channels]`` for a batch or one tree; ``[N, out_channels]`` with no ``pool``."""
        return self.head(self.embed(batch))

    @torch.compiler.disable
    def embed(self, batch: NeuroTree | Structure) -> Tensor:
        """What the head is given."""
        if not self.pools:
            return self.states(batch)
        structure, graph = self._structure_and_graph(batch)
        pooling = self._pooling(structure, graph)
        return pooling(self._sweep(structure, graph, pooling.wanted), self.detectors)

    @torch.compiler.disable
    def states(self, batch: NeuroTree | Structure) -> Tensor:
        """``[N, hidden_channels]``, the last sweep's state at every node of the batch."""
        return self.read(batch, pooled=False).states()

    @torch.compiler.disable
    def read(self, batch: NeuroTree | Structure, pooled: bool = True) -> Reading:
        """``states`` and, if ``pooled``, ``embed``, from one pass."""
        structure, graph = self._structure_and_graph(batch)
        h = self._sweep(structure, graph, None)
        if not (pooled and self.pools):
            return Reading(None, h, graph.merged)
        pooling = self._pooling(structure, graph)
        return Reading(pooling(take_rows(h, pooling.wanted), self.detectors), h, graph.merged)

    def prepare(self, batch: NeuroTree) -> Structure:
        """The host's share of a pass, done ahead by any thread. It stands in for the batch."""
        structure, graph = self._structure_and_graph(batch)
        if self.pools:
            self._pooling(structure, graph)
        convs: Any = self.convs
        has_siblings = graph.sibling_index.numel() > 0
        for conv in convs:
            graph.schedule.plan(conv.downward, conv.cell.depths, conv.downward and has_siblings)
        return structure

    def can_merge(self, batch: NeuroTree) -> bool:
        """Whether equal subtrees of this batch would be computed once, in the present mode."""
        return self._structure_and_graph(batch)[1].merged is not None

    def _structure_and_graph(self, batch: NeuroTree | Structure) -> tuple[Structure, Graph]:
        if isinstance(batch, Structure):
            structure = batch
        else:
            self._check(batch)
            structure = Structure(batch)
        convs: Any = self.convs
        return structure, structure.graph(
            merged=self.merge
            and (torch.is_grad_enabled() or structure.tree[NODE]["num_nodes"] >= _WORTH_MERGING)
            and not any(conv.downward or conv.cell.by_depth or conv.explain for conv in convs)
            and not needs_input_gradients(structure.batch)
            and structure.is_whole
            and are_row_wise(chain(self.encoders.modules(), self.convs.modules()))
        )

    def _pooling(self, structure: Structure, graph: Graph) -> Pooling:
        options = (tuple(self.pools), self.over, self.detectors is not None)
        return structure.once(
            (options, graph.merged is None), lambda: Pooling(structure.tree, *options, graph.merged)
        )

    def _sweep(self, structure: Structure, graph: Graph, wanted: Array | None) -> Tensor:
        """The states of the ``wanted`` nodes of the graph, or else of all."""
        h = self._encode(structure, NODE, graph.inputs)
        edge_attr = self._edge_attr(structure, graph, h)
        sibling_attr = structure.batch[SIBLING].get("edge_attr")
        if sibling_attr is not None:
            sibling_attr = beside(take_rows(sibling_attr, graph.pairs), h)
        out_index = None if wanted is None else torch.from_numpy(wanted)
        for number, conv in enumerate(self.convs):
            h = conv(
                h,
                graph.edge_index,
                edge_attr,
                graph.sibling_index,
                sibling_attr,
                graph.schedule,
                position=graph.position,
                x_index=graph.x_index if number == 0 else None,
                out_index=out_index if number == len(self.convs) - 1 else None,
            )
        return involve_idle(self, h)

    def _edge_attr(self, structure: Structure, graph: Graph, like: Tensor) -> Tensor | None:
        batch = structure.batch
        if (edge_attr := batch[LINK].get("x")) is not None:
            edge_attr = take_rows(edge_attr, graph.links)
        if self.link_domains and edge_attr is not None:
            edge_attr = _as_features(edge_attr)
        if self.edge_scale is not None:
            mean = self.edge_scale.mean
            if edge_attr is None:  # what it would be given beside trees that have features
                edge_attr = neutral_rows(mean[None], len(graph.position))
            if edge_attr.shape[1:] == mean.shape:  # else the sweep names the mismatch
                edge_attr = self.edge_scale(edge_attr)
        if not self.link_domains:
            for domain in batch.link_domain_names:
                if batch[domain]["x"].size(0):
                    raise ValueError(
                        f"The domain {domain!r} lies on links, but the model was made without "
                        "link_domains=True."
                    )
            return None if edge_attr is None else beside(edge_attr, like)
        encoded = self._encode(structure, LINK, graph.links)
        if edge_attr is None:
            return encoded
        return torch.cat([moved_like(edge_attr, encoded), encoded], dim=1)

    def _encode(self, structure: Structure, owner: str, nodes: Array | None) -> Tensor:
        """The inputs of these nodes or links, or of all."""
        batch = structure.tree
        count = batch[owner]["num_nodes"]
        size, parts = count if nodes is None else len(nodes), []
        for domain in batch.domain_names if owner == NODE else batch.link_domain_names:
            if not batch.shared_payload(domain)[1].size(1):
                continue
            if domain not in self.encoders:
                raise ValueError(
                    f"Unknown domain {domain!r}: the model has encoders for {list(self.encoders)}."
                )
            encoder, bias = self.encoders[domain], self.biases[DomainDict.key(domain)]
            parts.append(encode_domain(structure, domain, encoder, bias, nodes, count))
        like = next(self.parameters(), torch.empty(0))
        if len(parts) == 1 and is_identity(parts[0][1], size):
            return parts[0][0].to(like.dtype)
        total = like.new_zeros(size, self.hidden_channels)
        for (h, _), rows in zip(parts, to_tensors([rows for _, rows in parts], like), strict=True):
            total.index_add_(0, rows, h.to(total.dtype))
        return total

    @staticmethod
    def _check(batch: NeuroTree) -> None:
        if not isinstance(batch, NeuroTree):
            raise TypeError(
                f"AAN takes a NeuroTree or a batch of them, not {type(batch).__name__}."
            )
        schemas = batch.own_store().get("schema")
        if isinstance(schemas, list) and len(set(schemas)) > 1:
            parts = [set(json.loads(schema)) for schema in set(schemas)]
            uneven = sorted(set.union(*parts) - set.intersection(*parts))
            raise ValueError(
                f"Only some trees of this batch have {', '.join(uneven)}, and PyG's collation "
                "drops or misplaces such stores. Use NeuroTreeLoader, or give PyG's DataLoader a "
                "NeuroTreeDataset."
            )


def _as_features(edge_attr: Tensor) -> Tensor:
    """Weights as a feature that is 0 where an edge was given none."""
    return edge_attr[:, None] - 1 if edge_attr.dim() == 1 else edge_attr
