"""What the training trees were like, so that a warning can name a sample that is not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.converter_record import converters_of
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.checks.payload_places import KEYS
from tann_pyg.utils.arrays import Array, among, commonest, distinct, scramble, to_array
from tann_pyg.utils.user_warnings import warn

_MOST_TOKENS = 20_000
_UNLIKELY = 1e-6
_CLOSED = 0.01  # the usual share of unknown tokens, above which a domain is open, as names are
_MARGINS = 3, 8  # times the largest size: the least, and the most, where sizes vary widely


Vocabulary = tuple[Tensor, float, float]
"""A domain's tokens, the usual share of unknown ones, and the share that is too much for a tree.

Both shares come from the training trees, each compared with all the others.
"""


class Familiarity(NamedTuple):
    """The defaults are for models of version 0.3 or earlier, which recorded none of this."""

    vocabularies: dict[str, Vocabulary] = {}  # noqa: RUF012
    largest: int = 0
    size_limit: float = float("inf")
    grammars: dict[str, list[str]] = {}  # noqa: RUF012

    @classmethod
    def of(cls, batch: NeuroTree, keys: list[int] | None = None) -> "Familiarity":
        """That of the training ``batch``. Trees with equal ``keys`` are copies, and count once."""
        vocabularies, strings = {}, batch.string_table
        for domain in batch.domain_names + batch.link_domain_names:
            tokens, tree = _tokens(batch, domain)
            if keys is not None:
                is_original = among(tree, distinct(np.array(keys))[0])
                tokens, tree = tokens[is_original], tree[is_original]
            found, which, counts = np.unique(tokens, return_inverse=True, return_counts=True)
            # A single text is a constant, which has no effect, unless it is a key.
            if strings.has_text(torch.from_numpy(found)) and (len(found) > 1 or domain == KEYS):
                kept = commonest(counts, _MOST_TOKENS)
                is_unknown = (counts[which] == 1) | ~among(which, kept)
                usual, unknown = float(is_unknown.mean()), np.bincount(tree, is_unknown)
                shares = unknown / np.bincount(tree).clip(min=1)
                # Apart from the highest hundredth, only trees with enough tokens to tell count.
                high = np.quantile(shares, 0.99, method="higher")
                high = shares[usual**unknown < _UNLIKELY].max(initial=high)
                vocabularies[domain] = torch.from_numpy(found[kept]), usual, float(1 + high) / 2
        sizes = np.diff(to_array(batch[NODE]["ptr"]))
        margin = np.clip((sizes.max() / np.median(sizes)) ** 2, *_MARGINS)
        return cls(vocabularies, int(sizes.max()), float(margin * sizes.max()), _grammars(batch))

    def watch(self, batches: Iterable[NeuroTree]) -> Iterator[NeuroTree]:
        """The same batches. After the last, there is one warning for each cause."""
        causes, total = defaultdict[str, list[int]](list), 0
        for batch in batches:
            for cause, is_hit in self._causes(batch):
                causes[cause] += (total + is_hit.nonzero()[0]).tolist()
            total += batch.num_graphs
            yield batch
        for cause, samples in causes.items():
            if samples:
                warn(
                    f"{len(samples):,} of {total:,} samples (first sample {samples[0]}) are unlike "
                    f"the training data, so their predictions are unreliable: {cause}."
                )

    def check_parsers(self, trees: NeuroTreeDataset) -> None:
        """Warn if another version of a reader or grammar parsed some of these trees."""
        is_old = not self.largest
        if is_old and any(record and record.get("revised") for record in converters_of(trees)):
            warn(
                "The model was fitted by version 0.3 or earlier, which read some of these files "
                "differently, so its predictions for them may change. Fit the model again."
            )
        for name, versions in _grammars(trees).items() if self.grammars else ():
            if others := sorted(set(versions) - set(self.grammars.get(name, versions))):
                warn(
                    f"The model was fitted on trees from the grammar {name} "
                    f"{self.grammars[name][0]}, but is given some from version {others[0]}, whose "
                    "nodes may differ. Use the same version, or fit the model again."
                )

    def _causes(self, batch: NeuroTree) -> Iterator[tuple[str, Array]]:
        yield (
            f"their size is far beyond that of the largest training tree, {self.largest:,} nodes",
            np.diff(to_array(batch[NODE]["ptr"])) > self.size_limit,
        )
        domains = [domain for domain in self.vocabularies if domain in batch.node_types]
        found, size = {domain: _tokens(batch, domain) for domain in domains}, batch.num_graphs
        total = sum(np.bincount(tree, minlength=size) for _, tree in found.values())
        for domain, (tokens, tree) in found.items():
            known, usual, limit = self.vocabularies[domain]
            unknown = np.bincount(tree, ~among(tokens, known.numpy()), size)
            is_hit = unknown > limit * np.bincount(tree, minlength=size)
            if usual > _CLOSED and domain != KEYS:
                is_hit &= 2 * unknown > total  # new names in a familiar program are ordinary
            noun = "keys" if domain == KEYS else "tokens"
            yield (
                f"most of their {noun} in the domain {domain!r} are unknown",
                is_hit & (usual**unknown < _UNLIKELY),
            )


def _tokens(batch: NeuroTree, domain: str) -> tuple[Array, Array]:
    """Each distinct pair of an integer in the domain and its tree."""
    x, tree = batch[domain]["x"], batch[domain]["batch"]
    if batch.is_ragged(domain):
        x, tree = batch[domain]["ragged_steps"], tree.repeat_interleave(x)
    if x.dtype != torch.long or x.dim() != 1:
        return np.arange(0), np.arange(0)
    first, _ = distinct(scramble(to_array(x)) + to_array(tree))
    return to_array(x)[first], to_array(tree)[first]


def _grammars(trees: NeuroTreeDataset | NeuroTree) -> dict[str, list[str]]:
    versions = defaultdict(list)
    for record in filter(None, converters_of(trees)):
        for name, version in record.get("grammars", {}).items():
            versions[name].append(version)
    return dict(versions)
