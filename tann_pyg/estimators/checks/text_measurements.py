"""Graph attributes whose numbers are stored as text.

One graph cannot show whether ``"120"`` is a length or a code, so an estimator decides on all its
training graphs, and reads new graphs in the same way.
"""

import copy
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from tann_pyg.data import NeuroTree
from tann_pyg.data.payloads import as_numbers
from tann_pyg.data.schema import LINK, NODE, feeds
from tann_pyg.io.tables.numbers import Notation, is_gap, parse_numeral
from tann_pyg.utils.arrays import kept_columns, to_array
from tann_pyg.utils.user_warnings import warn

Measured = Mapping[str, list[Any]]
"""For each domain of measurements, the fields of its ``Notation``."""

_CODE = re.compile(r"0\d+|\d{16,}")  # no amount has a leading zero, or more digits than a float
_WHOLE = re.compile(r"[-+]?\d{1,15}")
_MOST_STRAYS = 0.05  # of an attribute's distinct texts


def measured_domains(trees: NeuroTree) -> Measured:
    """The domains of a graph's tree, or of a batch of such, whose texts are measurements."""
    if "vertex" not in trees[NODE]:
        return {}
    strings = trees.string_table
    return {
        domain: list(notation)
        for domain in trees.domain_names + trees.link_domain_names
        if strings.has_text(x := trees[domain]["x"])
        and (notation := _notation(map(str, strings.decode(x.unique()))))
    }


def with_numbers(tree: NeuroTree, domains: Measured) -> NeuroTree:
    """The tree with numbers for these domains' texts. A text that is no number is absent."""
    tree, strings = copy.copy(tree), tree.string_table
    for domain in set(domains) & {*tree.domain_names, *tree.link_domain_names}:
        x, pairs = tree.shared_payload(domain)
        if not strings.has_text(x):
            continue
        texts = [str(text).strip() for text in strings.decode(x)]
        notation = Notation(*domains[domain])
        values = [_number(text, notation) for text in texts]
        for text, value in zip(texts, values, strict=True):
            if value is None and not is_gap(text):
                message = f"{domain!r} holds measurements, so {text!r:.40} counts as missing."
                warn(message)
        kept = np.flatnonzero([value is not None for value in values])
        rows, owners = to_array(pairs)
        columns, rows = kept_columns(rows, kept, len(values))
        tree[domain]["x"] = as_numbers([values[row] for row in kept], domain)
        key = feeds(domain, NODE if domain in tree.domain_names else LINK)
        tree[key]["edge_index"] = torch.from_numpy(np.array([rows, owners[columns]]))
    return tree


def _notation(texts: Iterable[str]) -> Notation | None:
    """How these measurements are written, or ``None`` if they are words or codes."""
    given = {text: parse_numeral(text) for text in map(str.strip, texts) if not is_gap(text)}
    notation = Notation.of(given.values())
    numbers = [text for text, numeral in given.items() if notation.read(numeral) is not None]
    if not numbers or len(numbers) < (1 - _MOST_STRAYS) * len(given):
        return None
    return None if any(map(_CODE.fullmatch, numbers)) else notation


def _number(text: str, notation: Notation) -> float | None:
    """An integer stays one, and so is both an amount and a token, in case it is a code."""
    value = notation.read(parse_numeral(text))
    return int(value) if value is not None and _WHOLE.fullmatch(text) else value
