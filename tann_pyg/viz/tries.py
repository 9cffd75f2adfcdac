"""The picture of a trie."""

from typing import Any

import numpy as np

from tann_pyg.estimators.tries.explanation import conditions
from tann_pyg.transforms.routing.hyperplanes import Hyperplanes
from tann_pyg.transforms.routing.prefixes import Prefixes
from tann_pyg.utils.arrays import commonest
from tann_pyg.utils.text import count, legible
from tann_pyg.viz.diagram import Diagram, bar, line
from tann_pyg.viz.folding import fold
from tann_pyg.viz.picture import Picture
from tann_pyg.viz.style import ACCENT, GREY, INK, PALETTE, RULE, tint
from tann_pyg.viz.trie_contents import TrieContents

_LISTED = 3  # classes in a leaf
_BAR = 0.65  # the strength of a class's colour in a strip


def draw_trie(contents: TrieContents, max_nodes: int, title: str | None) -> Picture:
    """Splits above, and leaves with their samples below."""
    trie = contents.trie
    path = [] if contents.lit is None else [contents.lit]
    while path and path[-1]:
        path.append(int(trie.parents[path[-1]]))
    sizes = np.zeros(len(trie)) if contents.sizes is None else contents.sizes
    wanted = path[: max_nodes // 4] + path[::-1][: max_nodes // 4] + path[:1]
    view = fold(np.arange(1, len(trie)), trie.parents[1:], sizes, max_nodes, wanted)
    diagram = Diagram(view)
    colours = _class_colours(contents)
    # A break after each name puts each term of a split on a line of its own.
    names = [f"{legible(name, 32)}\n" for name in contents.names]
    symbols = list(contents.rules.child) if isinstance(contents.rules, Prefixes) else []

    for node in view.depths:
        lit: dict[str, Any] = {"color": ACCENT, "penwidth": 2} if node in path else {}
        kind = "leaf" if trie.is_leaf[node] else "node"
        lines = [line(f"{kind} {node}", GREY, 8), *_split(contents, node, names)]
        diagram.box(node, lines + _samples(contents, node, colours), **lit)
        if (above := int(trie.parents[node])) in view.depths:
            words = []
            if symbols:
                words = [line(legible(repr(symbols[node - 1][1]), 20), INK, 10)]
            elif contents.rules is not None:
                words = [line(" yes" if node % 2 == 0 else " no", ACCENT if lit else GREY, 9)]
            diagram.edge(node - 1, above, node, words, **lit)
    for node, box in view.folds.items():
        diagram.fold_box(
            node, [] if contents.sizes is None else [count(round(box.total), "sample")]
        )

    for code, colour in colours.items():
        diagram.key("■", tint(colour, _BAR), legible(contents.classes[code], 18))
    if len(colours) < len(contents.classes):
        diagram.key("■", RULE, f"{len(contents.classes) - len(colours):,} more")
    if path:
        diagram.key("━", ACCENT, "the sample's path")
    leaves = f"{len(trie.leaves):,} {'leaf' if len(trie) == 1 else 'leaves'}"
    notes = [f"{len(view.depths):,} of {len(trie):,} nodes are shown"] * bool(view.folds)
    return diagram.picture(title or f"A trie of {leaves}, {trie.depth} deep", notes)


def _class_colours(contents: TrieContents) -> dict[int, str]:
    """Those of the commonest classes."""
    if contents.counts is None:
        return {}
    return dict(
        zip(commonest(contents.counts.sum(axis=0), len(PALETTE)).tolist(), PALETTE, strict=False)
    )


def _split(contents: TrieContents, node: int, names: list[str]) -> list[str]:
    """The condition on which a sample goes right."""
    rules = contents.rules
    if not isinstance(rules, Hyperplanes) or (split := rules.split_of[node]) < 0:
        return []
    # A small threshold keeps two digits.
    decimals = int(np.clip(1 - np.floor(np.log10(abs(rules.thresholds[split]) or 1)), 2, 9))
    text = conditions(rules, split, names, decimals)[1]
    return [line(each.strip(), INK, 10) for each in text.splitlines()]


def _samples(contents: TrieContents, node: int, colours: dict[int, str]) -> list[str]:
    """How many samples end in a node, and their classes or their mean."""
    if contents.sizes is None or not (contents.sizes[node] or contents.trie.is_leaf[node]):
        return []
    size = int(contents.sizes[node])
    lines = [line(count(size, "sample"), INK, 10, bold=True)]
    if node in contents.values:
        lines.append(line(f"mean {legible(contents.values[node])}", INK, 10))
    if contents.counts is not None and size:
        shares = contents.counts[[node]].toarray()[0] / size
        parts = [(tint(colour, _BAR), shares[code]) for code, colour in colours.items()]
        lines.append(bar([*parts, (RULE, 1 - shares[list(colours)].sum())], 72))
        lines += [
            line(
                f"{legible(contents.classes[code], 18)} {shares[code]:.0%}",
                colours.get(code, GREY),
                9,
            )
            for code in (-shares).argsort(kind="stable")[:_LISTED].tolist()
            if shares[code] >= min(0.005, shares.max())
        ]
    return lines
