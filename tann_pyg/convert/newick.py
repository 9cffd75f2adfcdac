"""Phylogenetic trees in the Newick format."""

import re
from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import torch

from tann_pyg.convert.newick_annotations import details, pair_tokens, unquoted
from tann_pyg.convert.newick_networks import build_network, merge_hybrids
from tann_pyg.convert.newick_syntax import (
    FIELDS,
    MARK,
    NAME,
    START,
    Clauses,
    branch_lengths,
    next_token,
    parse_tree,
)
from tann_pyg.convert.tensors import Tokens, build_tree, described, measurements, present, revised
from tann_pyg.convert.text import (
    FormatError,
    Found,
    OnError,
    as_text,
    error_at,
    line_starts,
    only_tree,
    valid_trees,
)
from tann_pyg.data import NeuroTree
from tann_pyg.utils.arrays import Array

_COUNTS = re.compile(r"(?:\s*+[0-9]++(?:[ \t]++[0-9]++)?+[ \t]*+\n(?=\s*+\())?")  # PHYLIP's header
# What ends a malformed tree: its ';' or, if it was cut short, a line on which a tree starts.
_END = r";(?=[ \t]*+(?:[(\[]|$))|\Z|"
_NEXT_TREE = re.compile(rf"{_END}[^\s,(\]]\s*\n(?=\(|\[&[RU]\])", re.MULTILINE)
_NEXT_LINE = re.compile(rf"{_END}\n(?=[(\[])", re.MULTILINE)


def from_newick(
    text: str | bytes, *, ordered: bool = False, names: bool = True, filename: str = "<newick>"
) -> NeuroTree:
    """The tree of ``((A:1,B:2)C,D);``, with the root as node 0.

    Its domains are ``type`` (``leaf`` or ``clade``), ``name``, ``length`` (of the branch above),
    ``support`` (a clade's label, if that is a number) and ``annotation`` (the pairs in NHX and
    BEAST comments). A node has only what the text gives it. In extended Newick, the nodes with
    one tag, such as ``#H1``, are one node with several parents.

    Args:
        text: One tree. Bytes are UTF-8.
        ordered: Whether the order of a clade's children means something.
        names: ``False`` leaves out the names, and annotations that are not numbers.
        filename: Named in an error.

    Raises:
        FormatError: If the text is not exactly one tree. It is a ``ValueError`` and a
            ``SyntaxError``.
    """
    text = as_text(text, filename)
    return only_tree(_read(text, ordered, names, filename), text, filename, "iter_newick")


def iter_newick(
    text: str | bytes,
    *,
    ordered: bool = False,
    names: bool = True,
    filename: str = "<newick>",
    on_error: OnError = None,
) -> Iterator[tuple[int, NeuroTree]]:
    """Each tree of a text, after the line on which it starts. See ``from_newick``.

    ``on_error`` is called with the ``FormatError`` of each malformed tree, which is then skipped.
    """
    return valid_trees(_read(as_text(text, filename), ordered, names, filename), on_error)


def _read(text: str, ordered: bool, names: bool, filename: str) -> Found:
    if text.lstrip()[:6].upper() == "#NEXUS":
        raise error_at("This is NEXUS. Export its trees as Newick.", text, text.find("#"), filename)
    lines, position = line_starts(text), next(_COUNTS.finditer(text)).end()
    is_line_by_line = 2 * text.count(";\n") >= len(lines)
    while position < len(text):
        parsed = None
        try:
            parsed = first, last, _ = parse_tree(text, position, filename)
            position, start = last[0].end(), first[0].start(START)
            if start < last[0].start(MARK):
                line = lines.searchsorted([each.start(START) for each in first], "right")
                yield start, int(line[0]), _build(*parsed, line, ordered, names, filename)
        except FormatError as error:
            yield error
            if parsed is None:
                ends = _NEXT_LINE if is_line_by_line else _NEXT_TREE
                position = next(ends.finditer(text, next_token(text, position).start(1))).end()


def _build(
    first: Clauses,
    last: Clauses,
    parents: list[int],
    line: Array,
    ordered: bool,
    names: bool,
    filename: str,
) -> NeuroTree:
    text, labels = first[0].string, [clause[NAME] for clause in last]
    source = text[first[0].start() : last[0].end()]
    lengths, measured = branch_lengths(first[0], last, filename)
    try:
        defining = merge_hybrids(labels, parents) if "#" in source else None
    except ValueError as error:
        raise error_at(str(error), text, first[0].start(START), filename) from None
    if defining is None and (extra := next(filter(itemgetter(FIELDS), last), None)):
        message = "A second ':' belongs in a network with hybrids. A name with ':' needs quotes."
        raise error_at(message, text, extra.start(FIELDS), filename)

    types, clades = ["leaf"] * len(last), set(parents[1:])
    for node in clades:
        types[node] = "clade"
    if "'" in source or '"' in source:
        labels = [label and unquoted(label) for label in labels]
    supports, annotations, annotated = {}, [], []
    is_revised = defining is not None or "{{" in source
    # Only a comment, or a clade's label, can hold more than a name.
    for node in range(len(last)) if "[" in source else sorted(filter(labels.__getitem__, clades)):
        label = labels[node]
        labels[node], support, pairs = details(first[node], label, last[node])
        is_revised |= bool(label and label != labels[node] and label.strip("0123456789./eE+-"))
        if support is not None:
            supports[node] = support
        for key, value in pairs:
            texts = pair_tokens(key.strip(), value.strip(), names)
            annotations += texts
            annotated += [node] * len(texts)
    tokens: Tokens = {
        "type": (types, np.arange(len(types))),
        "name": present(labels if names else []),
        "annotation": (annotations, annotated),
    }
    converter = described("from_newick", ordered=bool(ordered), names=bool(names))
    converter = revised(converter) if is_revised else converter
    if defining is not None:
        branches = {"length": dict(zip(measured, lengths, strict=True)), "support": supports}
        return build_network(defining, parents, last, tokens, branches, line, converter, ordered)
    return build_tree(
        parents[1:],
        tokens,
        converter,
        ordered=bool(ordered),
        numbers={
            "length": (measurements(lengths), measured),
            "support": (measurements(np.array(list(supports.values()))), list(supports)),
        },
        node_attrs={"line": torch.from_numpy(line)},
    )
