"""The nodes and links that turn a syntax tree into the paper's program neurotree."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from tann_pyg.convert.python.flow.blocks import Blocks
from tann_pyg.convert.python.flow.calls import link_calls
from tann_pyg.convert.python.flow.definitions import Definitions
from tann_pyg.convert.python.flow.statements import find_blocks
from tann_pyg.convert.python.syntax import Syntax
from tann_pyg.utils.arrays import Array, ranks


class Shape(NamedTuple):
    """A tree's links, and the labels of the nodes that follow the syntax nodes."""

    edge_index: Array
    position: Array
    siblings: Array  # [2, S]
    types: list[str]
    lines: list[int]
    fields: list[str]  # of the first few only


def plain_shape(syntax: Syntax) -> Shape:
    """The syntax tree as it is."""
    first = np.array(syntax.first)
    edge_index = _syntax_links(first)
    position = edge_index[0] - first[edge_index[1]]
    return Shape(edge_index, position, np.empty((2, 0), np.int64), [], [], [])


def flow_shape(syntax: Syntax) -> Shape:
    """A module's blocks below its root, and the values that reach a read below that read."""
    blocks = find_blocks(syntax)
    definitions = Definitions(blocks)
    link_calls(blocks, definitions)
    links = _syntax_links(np.array(syntax.first))

    # Bodies leave their statements, as in the paper. So that their nesting is not lost, each
    # compound statement gets an outline: a node above its header and its bodies' statements.
    size = len(syntax.nodes)
    nested = np.array(blocks.statements, dtype=np.int64) - 1  # as links
    ends = links.take(nested, axis=1)
    compound = sorted(set(ends[1].tolist()) - {0})
    outlined = [*compound, 0]
    first_block = size + len(outlined)
    whole = np.arange(size)
    whole.put(outlined, np.arange(size, first_block))
    links[:, nested] = whole[ends]

    numbers = range(first_block, first_block + len(blocks.kinds))
    flow = _DataFlow(blocks, definitions, first_block)
    # The root's links come first, so that a block's number is that of its link.
    child = [*numbers, *compound, first_block - 1, *blocks.pieces]
    parent = [0] * len(numbers) + [*range(size, first_block - 1), first_block]
    parent += [first_block + block for block in blocks.piece_blocks]
    ordered = len(child) + size - 1
    edge_index = np.empty((2, ordered + len(flow.child)), np.int64)
    edge_index[:, : len(child)] = child, parent
    edge_index[:, len(child) : ordered] = links
    edge_index[:, ordered:] = flow.child, flow.parent
    position = ranks(edge_index[1])
    position[ordered:] = flow.position
    carrying = [(ordered + source, ordered + target) for source, target in flow.siblings]
    siblings = np.fromiter(chain(*dict.fromkeys(blocks.edges), *carrying), np.int64)
    return Shape(
        edge_index,
        position,
        siblings.reshape(-1, 2).T.copy(),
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


def _syntax_links(first: Array) -> Array:
    nodes = np.arange(len(first) - 1)
    return np.array([nodes[1:], nodes.repeat(first[1:] - first[:-1])])
