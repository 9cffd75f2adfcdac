"""The small patterns that a tree contains, as hashes. They need only its labels and links."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tann_pyg.data import NeuroTree, StringTable, label_id
from tann_pyg.data.payloads import whole_rows
from tann_pyg.data.ragged import are_tokens, steps_of
from tann_pyg.data.schema import CHILD_OF, LINK, NODE
from tann_pyg.utils.arrays import Array, neighbouring_links, offsets, ranges, scramble, to_array

_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_SPELLED = 64  # the letters of a text that count
_TREE_BITS = 16
_TREE_MASK = 2**_TREE_BITS - 1
KINDS = 2


class Found(NamedTuple):
    """Some occurrences of patterns."""

    kind: int
    """0 for token n-grams: the labels, their parts and their letter 3- and 4-grams.

    1 for subtrees: those of height 1 and 2, and pairs of a parent and a child or of neighbouring
    siblings, with each domain's labels alone and with all together.
    """
    hashes: Array
    places: list[Array]
    """Where each stands; for a pair, where each of its two nodes does."""
    height: int = 0
    """How far below that place it reaches."""

    @property
    def patterns(self) -> Array:
        """Numbers whose remainder by ``KINDS`` is the kind. Saved models rely on them."""
        return (self.hashes >> _TREE_BITS + 1) * KINDS + self.kind


def find_patterns(batch: NeuroTree) -> tuple[Array, Array]:
    """Each distinct pair of a pattern and one of at most 65,536 trees, sorted by pattern."""
    tree = to_array(batch[NODE]["batch"])
    found = [each.patterns << _TREE_BITS | each.places[0] for each in locate_patterns(batch, tree)]
    pairs = _unique(np.concatenate([np.arange(0), *found]))
    return pairs >> _TREE_BITS, pairs & _TREE_MASK


def locate_patterns(batch: NeuroTree, place: Array) -> Iterator[Found]:
    """All occurrences, by the ``place`` of their nodes: each node's tree, or its own number."""
    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    position = to_array(batch[LINK]["position"])
    left, right = neighbouring_links(parent, position)

    views = []
    for domain in batch.domain_names:
        if batch.is_ragged(domain):
            yield from _text_patterns(batch, domain, place)
            continue
        x, nodes = batch.payload(domain)
        rows, tokens = whole_rows(x)
        if not len(rows):
            continue
        owners = to_array(nodes)[rows]
        labels = scramble(tokens + label_id(domain))
        yield Found(0, labels, [place[owners]])
        yield _spellings(tokens, place[owners], batch.own_store()["strings"][0])
        views.append(np.zeros(len(place), dtype=np.int64))
        np.add.at(views[-1], owners, labels)

    for own in [*views, np.sum(views, axis=0)] if views else []:
        # A node with no label is 0, and so is whatever is made of such nodes alone.
        below = own
        for height in (1, 2):
            received = np.zeros_like(own)
            np.add.at(received, parent, _pair(position, below[child]) * (below[child] != 0))
            below = _pair(own, received) * ((own | received) != 0)
            yield Found(1, below[received != 0], [place[received != 0]], height)
        for salt, (first, second) in enumerate(((parent, child), (child[left], child[right]))):
            both = (own[first] != 0) & (own[second] != 0)
            first, second = first[both], second[both]
            yield Found(1, _pair(own[first] + salt, own[second]), [place[first], place[second]])


def _text_patterns(batch: NeuroTree, domain: str, place: Array) -> Iterator[Found]:
    """A ragged domain's tokens count as labels, and pairs of neighbouring ones as subtrees."""
    lengths, (rows, nodes) = batch.shared_payload(domain)
    steps = batch[domain]["ragged_steps"]
    if are_tokens(steps):
        labels = scramble(to_array(steps_of(lengths, steps, rows).long()) + label_id(domain))
        text = np.arange(len(rows)).repeat(to_array(lengths[rows]))
        owners, inside = place[to_array(nodes)][text], text[1:] == text[:-1]
        yield Found(0, labels, [owners])
        yield Found(1, _pair(labels[:-1], labels[1:])[inside], [owners[1:][inside]])


def _spellings(tokens: Array, places: Array, strings: StringTable) -> Found:
    vocabulary = _unique(tokens)
    spelled = [_spell((strings.get(token) or "")[:_SPELLED]) for token in vocabulary.tolist()]
    counts = np.array([len(patterns) for patterns in spelled])
    pairs = _unique(vocabulary.searchsorted(tokens) << 32 | places)
    word, places = pairs >> 32, pairs & 2**32 - 1
    rows = ranges(offsets(counts)[word], counts[word])
    return Found(0, np.concatenate(spelled)[rows], [places.repeat(counts[word])])


@lru_cache(maxsize=2**16)
def _spell(text: str) -> Array:
    padded = f"<{text.lower()}>" if text else ""
    grams = [padded[start : start + n] for n in (3, 4) for start in range(len(padded) - n + 1)]
    parts = [f"part {part.lower()}" for part in _PARTS.findall(text)]
    return np.array([label_id(piece) for piece in grams + parts], dtype=np.int64)


def _pair(first: Array, second: Array) -> Array:
    return scramble(scramble(first) + second)


def _unique(values: Array) -> Array:
    """Several times faster than ``np.unique``, which hashes before it sorts."""
    values = np.sort(values)
    return values[np.diff(values, prepend=values[:1] - 1) != 0]
