"""Neurotrees built by hand, a node at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tann_pyg.data.from_edge_index import neutral_rows
from tann_pyg.data.levels import heights
from tann_pyg.data.payloads import as_numbers, concatenate
from tann_pyg.data.ragged import stack_domains
from tann_pyg.data.strings import StringTable
from tann_pyg.data.targets import is_missing, node_targets
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.text import brief


class NeuroNode:
    """One node of a neurotree. A node that stands under several parents is computed once.

    Args:
        x: The payload: a string or an integer (a token), a float, an array of any shape, or a
            ``Ragged`` sequence. A dictionary gives a payload for each of several domains.
            ``None`` is an empty node.
        domain: Names the encoder that reads ``x``.
        children: In their order. One child may stand twice.
        adjacency: A_c, ``[C, C]`` for ``C`` children, or E_c, ``[C, C, D]``. Entry ``[i, j]``
            weighs the edge from child ``i`` to child ``j``. The diagonal is ignored.
        edge_attr: ``[C]`` weights or ``[C, D]`` features of the edges from the children.
        ordered: Whether the children's order means something.
        task: The task that runs at this node, or a list of them.
        target: Its answer: a label, a number or an array; for several tasks, a dictionary, which
            names them too. It is never an input.
    """

    def __init__(
        self,
        x: Any = None,
        domain: str = "x",
        children: Iterable["NeuroNode"] = (),
        adjacency: Any = None,
        edge_attr: Any = None,
        ordered: bool = True,
        *,
        task: str | Sequence[str] | None = None,
        target: Any = None,
    ) -> None:
        if not isinstance(domain, str):
            raise TypeError(
                f"A node's second argument is its domain's name, not {domain!r:.80}. "
                "Pass children as children=[...]."
            )
        self.x = x
        self.domain = domain
        self.children = list(children)
        self.adjacency = adjacency
        self.edge_attr = edge_attr
        self.ordered = ordered
        self.task = task
        self.target = target

    def to_tree(self, y: Any = None) -> NeuroTree:
        """The tree below this node, with the target ``y``. Children are numbered first."""
        nodes = self._children_first()
        number = {id(node): index for index, node in enumerate(nodes)}
        links: list[tuple[int, int, int]] = []
        values, owners = defaultdict(list), defaultdict(list)
        targets: dict[str, dict[int, Any]] = defaultdict(dict)
        edge_attrs, sibling_indices, sibling_attrs = {}, [], []
        for index, node in enumerate(nodes):
            for domain, value in node._payloads().items():
                values[domain].append(value)
                owners[domain].append(index)
            for task, target in node._targets().items():
                if not is_missing(target):
                    targets[task][index] = target
            if node.edge_attr is not None:
                edge_attrs[len(links)] = node._per_child("edge_attr", node.edge_attr, 1)
            if node.adjacency is not None and (node.children or len(node.adjacency)):
                matrix = node._per_child("adjacency", node.adjacency, 2)
                pairs = (matrix if matrix.dim() == 2 else matrix.any(dim=2)).nonzero().t()
                pairs = pairs[:, pairs[0] != pairs[1]]
                sibling_indices.append(pairs + len(links))
                sibling_attrs.append(matrix[pairs[0], pairs[1]])
            links += [
                (number[id(child)], index, position if node.ordered else 0)
                for position, child in enumerate(node.children)
            ]

        texts: set[str] = set()
        rows, steps = stack_domains(values, texts)
        payloads = {name: (x, torch.tensor(owners[name], device="cpu")) for name, x in rows.items()}
        node_attrs: dict[str, Tensor] = {}
        for task, given in targets.items():
            node_attrs |= node_targets(task, list(given.values()), list(given), len(nodes), texts)
        columns = torch.tensor(links, dtype=torch.long, device="cpu").view(-1, 3).t().contiguous()
        heights(columns[0].numpy(), columns[1].numpy(), len(nodes), name=lambda n: repr(nodes[n]))
        weights = concatenate(sibling_attrs, "adjacency") if sibling_attrs else None
        if weights is not None and weights.dim() == 1 and (weights == 1).all():
            weights = None
        tree = NeuroTree.assemble(
            len(nodes),
            columns[:2],
            columns[2],
            payloads,
            edge_attr=_spread(edge_attrs, len(links)) if edge_attrs else None,
            sibling_index=torch.cat(sibling_indices, dim=1) if sibling_indices else None,
            sibling_attr=weights,
            steps=steps,
            node_attrs=node_attrs,
            root_tasks=list(self._targets()),
            strings=StringTable(sorted(texts)),
            y=y,
        )
        tree.validate()
        return tree

    def _payloads(self) -> dict[str, Any]:
        given = self.x if isinstance(self.x, Mapping) else {self.domain: self.x}
        return {domain: value for domain, value in given.items() if value is not None}

    def _targets(self) -> dict[str, Any]:
        """Each task that this node names, with its target or ``None``."""
        if self.task is None and self.target is None:
            return {}
        names = [self.task] if isinstance(self.task, str) else list(self.task or ())
        if not isinstance(self.target, Mapping):
            if self.target is not None and len(names) != 1:
                raise ValueError(
                    f"The target of {self!r} needs one task: pass task='name', or a dictionary "
                    "of targets."
                )
            targets = dict.fromkeys(names, self.target)
        else:
            targets = dict.fromkeys(names) | dict(self.target)
        for name in targets:
            if not isinstance(name, str):
                raise TypeError(f"A task's name is a string, not {name!r:.40}.")
        return targets

    def _per_child(self, name: str, value: Any, dims: int) -> Tensor:
        tensor, shape = as_numbers(value, name), [len(self.children)] * dims
        if list(tensor.shape[:dims]) != shape or tensor.dim() > dims + 1:
            raise ValueError(
                f"The {name} of {self!r} must have shape {shape}, or one more dimension for "
                f"features, but has {list(tensor.shape)}."
            )
        return tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype())

    def _children_first(self) -> list["NeuroNode"]:
        """Each node below this one once. Only in a cycle does a child follow its parent."""
        done, path, seen = [], [(self, iter(self.children))], {id(self)}
        while path:
            for child in path[-1][1]:
                if not isinstance(child, NeuroNode):
                    raise TypeError(f"A child must be a NeuroNode, not {child!r:.80}.")
                if id(child) not in seen:
                    seen.add(id(child))
                    path.append((child, iter(child.children)))
                    break
            else:
                done.append(path.pop()[0])
        return done

    def __repr__(self) -> str:
        parts = [f"{domain}={brief(value)}" for domain, value in self._payloads().items()]
        return f"NeuroNode({', '.join([*parts, f'{len(self.children)} children'])})"


def _spread(blocks: dict[int, Tensor], num_links: int) -> Tensor:
    """One row per link, from blocks of rows keyed by their first link."""
    given = concatenate(list(blocks.values()), "edge_attr")
    rows = neutral_rows(given, num_links)
    rows[[start + row for start, block in blocks.items() for row in range(len(block))]] = given
    return rows
