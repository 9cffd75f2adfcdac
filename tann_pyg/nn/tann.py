"""A Trie-Augmented Neural Network."""

import inspect
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.data.data import BaseData
from torch_geometric.nn.inits import reset

from tann_pyg.data import Trie
from tann_pyg.nn.distributed import involve_idle
from tann_pyg.nn.experts import ExpertList, MLPBank, SparseRows
from tann_pyg.nn.experts.expert_list import placed
from tann_pyg.nn.experts.graph_batches import for_cutting
from tann_pyg.utils.arrays import Array, inverse, take_rows, to_array, to_tensor

COMBINES = ("leaf", "chain", "sum")


def expert_nodes(trie: Trie, combine: str) -> Array:
    """The nodes that hold an expert: those that a sample can make use of."""
    if combine not in COMBINES:
        raise ValueError(f"Unknown combine {combine!r}. Choose one of {', '.join(COMBINES)}.")
    return trie.leaves if combine == "leaf" and not trie.stops_anywhere else np.arange(len(trie))


class TANN(nn.Module):
    r"""A network in each node of a trie ("Trie-Augmented Neural Networks", arXiv 2406.10270).

    For a sample whose route is :math:`n_0, \dots, n_k`, ``combine`` gives

    * ``"leaf"``: :math:`f_{n_k}(x)`, as in the paper's experiments;
    * ``"chain"``: :math:`f_{n_k}(\dots f_{n_0}(x))`, as in its definition;
    * ``"sum"``: :math:`\sum_i f_{n_i}(x)`.

    Each expert sees all its samples at once. One that has none gets no gradient.

    Args:
        trie: A fitted router's ``trie``.
        make_expert: Makes one module, from tensors or from a PyG ``Batch`` to a row per sample. If
            it takes an argument, that is the node: an integer with ``depth`` and ``is_leaf``.
            An ``MLPBank`` may stand in its place.
        combine: See above. ``"leaf"`` makes no experts where no route can end. It is the default,
            but a prefix trie sums: a new key may stop there at a node where no training key did.
        trunk: A module that all samples pass first. It may turn graphs into vectors.
    """

    def __init__(
        self,
        trie: Trie,
        make_expert: Callable[..., nn.Module] | MLPBank,
        combine: str | None = None,
        trunk: nn.Module | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(trie, Trie):
            raise TypeError(f"TANN takes a Trie, such as router.trie, not a {type(trie).__name__}.")
        self._is_chosen = combine is not None  # If not, a prefix trie follows the weights it loads.
        if combine is None:
            combine = "sum" if trie.stops_anywhere else "leaf"
        self.trie, self.combine, self.trunk = trie, combine, trunk
        nodes = expert_nodes(trie, combine)
        self.expert_of = np.full(len(trie), -1)
        self.expert_of[nodes] = np.arange(len(nodes))
        self.experts: MLPBank | ExpertList
        if isinstance(make_expert, MLPBank):
            if make_expert.num_experts not in (1, len(nodes)):
                raise ValueError(
                    f"This trie needs {len(nodes)} experts, but the bank holds "
                    f"{make_expert.num_experts}, which would be lost. Pass a new MLPBank."
                )
            if make_expert.num_experts != len(nodes):
                make_expert.resize(len(nodes))
            self.experts = make_expert
        elif isinstance(make_expert, nn.Module):
            raise TypeError("make_expert must make a new module on each call: pass lambda: Net().")
        else:
            parameters = inspect.signature(make_expert).parameters.values()
            takes_node = any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
            self.experts = ExpertList(
                make_expert(trie[node]) if takes_node else make_expert() for node in nodes
            )

    def reset_parameters(self) -> None:
        reset(self.experts)
        reset(self.trunk)

    def expert(self, node: int) -> nn.Module:
        """The module in a trie node."""
        if isinstance(self.experts, MLPBank) or self.expert_of[node] < 0:
            raise ValueError(f"Node {node} has no module of its own.")
        return self.experts[self.expert_of[node]]

    # The groups depend on the routes, so a compiled model would recompile for every batch.
    @torch.compiler.disable
    def forward(self, x: Any, leaf: Tensor | Array | None = None) -> Tensor:
        """A row for each sample.

        Args:
            x: A tensor or array with a row per sample, a sparse matrix, or a ``Batch`` of graphs.
            leaf: Each sample's trie node, from the router; by default ``x.leaf``.
        """
        if leaf is None and (leaf := getattr(x, "leaf", None)) is None:
            raise ValueError("TANN needs each sample's leaf: pass it, or route the graphs first.")
        if isinstance(x, BaseData) and not isinstance(x, Batch):
            x = Batch.from_data_list([x])
        if self.trunk is not None:
            like = next(chain(self.trunk.parameters(), self.trunk.buffers()), None)
            if like is not None:
                x = placed(self._prepare(x) if isinstance(x, np.ndarray) else x, like)
            x = self.trunk(x)
        x = self._prepare(x)
        # Experts with no weights could not say where their graphs should go back to.
        if isinstance(x, Batch) and next(self.experts.parameters(), None) is not None:
            x = for_cutting(x, leaf)
        stops = self._checked(leaf, x.num_graphs if isinstance(x, Batch) else x.shape[0])
        if self.combine == "leaf":
            out = self.experts(x, self.expert_of[stops])
        else:
            out = self._sum(x, stops) if self.combine == "sum" else self._chain(x, stops)
        # Experts may return different types under autocast; the routes must not decide.
        if out.is_floating_point() and torch.is_autocast_enabled(out.device.type):
            out = out.to(torch.get_autocast_dtype(out.device.type))
        is_list = isinstance(self.experts, ExpertList)
        return involve_idle(self.experts, out, rest=True) if is_list else out

    def _sum(self, x: Any, stops: Array) -> Tensor:
        paths = self.trie.paths[stops]
        rows, depths = (paths >= 0).nonzero()
        parts = self.experts(x, paths[rows, depths], rows)
        total = parts.new_zeros(len(stops), *parts.shape[1:])
        return total.index_add_(0, to_tensor(rows, parts.device), parts)

    def _chain(self, x: Any, stops: Array) -> Tensor:
        samples, finished, outputs = np.arange(len(stops)), [], []
        for nodes in self.trie.paths[stops].T:
            nodes = nodes[samples]
            # Apart, since a last expert's output need not be as wide as one that is passed on.
            is_last = nodes == stops[samples]
            if is_last.any():
                outputs.append(self.experts(x, nodes[is_last], is_last.nonzero()[0]))
                finished.append(samples[is_last])
            if is_last.all():
                break
            x = self.experts(x, nodes[~is_last], (~is_last).nonzero()[0])
            samples = samples[~is_last]
        if len({output.shape[1:] for output in outputs}) > 1:
            shapes = sorted({tuple(output.shape[1:]) for output in outputs})
            raise ValueError(f"The last experts of all routes must return one shape, not {shapes}.")
        return take_rows(torch.cat(outputs), inverse(np.concatenate(finished)))

    def _prepare(self, x: Any) -> Any:
        if isinstance(x, Tensor) and x.layout == torch.strided:
            return x
        if isinstance(x, np.ndarray):
            dtype = self._dtype() if x.dtype.kind == "f" else None
            return torch.as_tensor(x.copy(), dtype=dtype, device="cpu")  # no negative strides
        if isinstance(x, list):
            raise TypeError(
                "TANN takes a tensor, an array or a Batch, not a list. Use "
                "torch.tensor(x), or Batch.from_data_list(x) for graphs."
            )
        if isinstance(x, Batch) and isinstance(self.experts, MLPBank):
            raise TypeError("An MLPBank takes vectors, not graphs. Pass a trunk that pools them.")
        if not (scipy.sparse.issparse(x) or isinstance(x, Tensor)):
            return x
        if isinstance(self.experts, MLPBank):
            rows = SparseRows.from_matrix(x)
            return rows._replace(values=rows.values.to(self._dtype()))
        if isinstance(x, Tensor):
            return x
        x, dtype = x.tocoo(), self._dtype()
        index = torch.from_numpy(np.array([x.row, x.col]))
        return torch.sparse_coo_tensor(
            index, x.data, x.shape, dtype=dtype, device="cpu", check_invariants=False
        )

    def _dtype(self) -> torch.dtype:
        floats = (each.dtype for each in self.experts.parameters() if each.is_floating_point())
        return next(floats, torch.get_default_dtype())

    def _checked(self, leaf: Tensor | Array, size: int) -> Array:
        stops = to_array(leaf) if isinstance(leaf, Tensor) else np.asarray(leaf)
        if stops.shape != (size,) or stops.dtype.kind not in "iu" or not size:
            raise ValueError(
                f"leaf must hold one integer for each of the {size} samples, of which there must "
                f"be some, but is {stops.dtype} of shape {list(stops.shape)}."
            )
        stops = stops.astype(np.int64, copy=False)
        valid = (
            (stops >= 0) & (stops < len(self.trie)) & (self.expert_of.take(stops, mode="clip") >= 0)
        )
        if not valid.all():
            raise ValueError(
                f"leaf holds {stops[~valid][0]}, where no route of {self.trie} ends. It must hold "
                "node numbers, as the router gives them."
            )
        return stops

    # A prefix trie has the same experts under "leaf" and "sum", so its weights say which it is.
    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.trie.stops_anywhere and self.combine == "sum":
            destination[prefix + "sums"] = torch.ones(())

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        if self.trie.stops_anywhere:
            sums = state.pop(prefix + "sums", None) is not None
            if not self._is_chosen and any(key.startswith(prefix + "experts.") for key in state):
                self.combine = "sum" if sums else "leaf"
        super()._load_from_state_dict(state, prefix, *others)

    def __repr__(self) -> str:
        return f"TANN({self.trie}, combine={self.combine})"
