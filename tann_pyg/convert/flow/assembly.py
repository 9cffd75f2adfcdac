"""The nodes and links that turn a syntax tree into the paper's program neurotree."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from tann_pyg.convert.flow.blocks import Blocks
from tann_pyg.convert.flow.calls import link_calls
from tann_pyg.convert.flow.definitions import Definitions
from tann_pyg.convert.flow.statements import find_blocks
from tann_pyg.convert.flow.syntax import Syntax
from tann_pyg.data.arrays import Array, ranks


class Shape(NamedTuple):
    """A tree's links, and the labels of the nodes that follow the syntax nodes."""

    child: Array
    parent: Array
    position: Array
    siblings: Array  # [2, S]
    types: list[str]
    lines: list[int]
    fields: list[str]  # of the first few only


def plain_shape(syntax: Syntax) -> Shape:
    """The syntax tree as it is."""
    first = np.array(syntax.first)
    child = np.arange(1, len(syntax.nodes))
    parent = np.arange(len(syntax.nodes)).repeat(first[1:] - first[:-1])
    return Shape(child, parent, child - first[parent], np.empty((2, 0), np.int64), [], [], [])


def flow_shape(syntax: Syntax) -> Shape:
    """A module's blocks below its root, and the values that reach a read below that read."""
    blocks = find_blocks(syntax)
    definitions = Definitions(blocks)
    link_calls(blocks, definitions)
    child, parent = plain_shape(syntax)[:2]

    # Bodies leave their statements, as in the paper. So that their nesting is not lost, each
    # compound statement gets an outline: a node above its header and its bodies' statements.
    size = len(syntax.nodes)
    nested = np.array(blocks.statements, dtype=np.int64) - 1  # as links
    compound = sorted(set(parent[nested].tolist()) - {0})
    outlined = [*compound, 0]
    whole = np.arange(size)
    whole[outlined] = np.arange(size, size + len(outlined))
    child[nested], parent[nested] = whole[child[nested]], whole[parent[nested]]

    first_block = size + len(outlined)
    numbers = range(first_block, first_block + len(blocks.kinds))
    flow = _DataFlow(blocks, definitions, first_block)
    # The root's links come first, so that a block's number is that of its link.
    child = _join([*numbers, *compound, first_block - 1, *blocks.pieces], child, flow.child)
    above = [0] * len(numbers) + [*range(size, first_block - 1), first_block]
    parent = _join(above + [first_block + block for block in blocks.piece_blocks], parent)
    ordered = len(parent)
    carrying = [(ordered + source, ordered + target) for source, target in flow.siblings]
    siblings = _join(list(chain.from_iterable([*dict.fromkeys(blocks.edges), *carrying])))
    return Shape(
        child,
        _join(parent, flow.parent),
        _join(ranks(parent), flow.position),
        np.ascontiguousarray(siblings.reshape(-1, 2).T),
        [f"{syntax.types[node]}Outline" for node in outlined] + blocks.kinds + flow.types,
        [syntax.lines[node] for node in outlined] + blocks.lines + flow.lines,
        [syntax.fields[node] for node in compound],
    )


class _DataFlow:
    """The links from reads to their sources, and nodes for those proxies that a read leads to."""

    def __init__(self, blocks: Blocks, definitions: Definitions, first_block: int) -> None:
        self.types: list[str] = []
        self.lines: list[int] = []
        self.siblings: list[tuple[int, int]] = []  # as indices into the links here
        self._blocks, self._proxies = blocks, definitions.proxies
        self._start = first_block + len(blocks.kinds)
        self._numbers: dict[int, int] = {}
        self._needed: list[int] = []
        self.child: list[int] = []
        self.parent: list[int] = []
        for read, sources in zip(blocks.reads, definitions.reaching, strict=True):
            for source in sources:
                if source >= 0:
                    self.child.append(source)
                    self.parent.append(read)
                else:
                    self._link(source, read)
        self.position = [1] * len(self.child)  # after the name's context, in no order

        for source in self._needed:  # which grows
            carried, block, sources_of = self._proxies[~source]
            node = above = self._numbers[source]
            if carried:
                above = self._add("Carry", 0)
                self.child += above, node
                self.parent += first_block + block, above
            start = len(self.child)
            for inner in sources_of:
                self._link(inner, above)
            if carried:
                self.siblings += [(link, start - 1) for link in range(start, len(self.child))]
        self.position += [0] * (len(self.child) - len(self.position))

    def _link(self, source: int, parent: int) -> None:
        if source < 0:
            carried, block, sources = self._proxies[~source]
            if not sources:
                return
            if source not in self._numbers:
                kind = "Carried" if carried else "Join"
                self._numbers[source] = self._add(kind, self._blocks.lines[block])
                self._needed.append(source)
            source = self._numbers[source]
        self.child.append(source)
        self.parent.append(parent)

    def _add(self, kind: str, line: int) -> int:
        self.types.append(kind)
        self.lines.append(line)
        return self._start + len(self.types) - 1


def _join(*parts: Array | list[int]) -> Array:
    return np.concatenate([np.asarray(part, dtype=np.int64) for part in parts])
