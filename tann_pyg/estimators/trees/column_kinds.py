"""Which columns of a domain are labels, and which are amounts."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree
from tann_pyg.data.from_edge_index import neutral_rows
from tann_pyg.data.schema import LINK, NODE
from tann_pyg.utils.arrays import commonest, to_array

_MOST_TOKENS = 128
_MOST_COLUMNS = 512


class Layout(NamedTuple):
    """What the training trees showed of one domain. The name ``"link"`` means ``edge_attr``."""

    owner: str
    """``"node"`` or ``"link"``."""
    width: int
    is_label: bool
    """Whether the rows are integers, which can be compared whole."""
    tokens: list[int]
    """The commonest texts, ascending."""
    flags: list[int]
    """The columns that hold only 0 and 1."""
    amounts: list[int]
    """The other columns, unless they hold texts."""


def find_layouts(batch: NeuroTree) -> dict[str, Layout]:
    """The layout of each domain that has rows, the domains with most rows first."""
    owners = dict.fromkeys(batch.domain_names, NODE) | dict.fromkeys(batch.link_domain_names, LINK)
    layouts, strings = {}, batch.string_table
    for domain, owner in sorted((owners | {LINK: LINK}).items()):
        x = batch[domain].get("x")
        if x is None or not x.numel() or x.is_complex():
            continue
        is_label, width = not x.is_floating_point(), x[0].numel()
        if x.dim() == 1 and strings.has_text(x):
            tokens, counts = np.unique(to_array(x), return_counts=True)
            kept = tokens[commonest(counts, _MOST_TOKENS)]
            layouts[domain] = Layout(owner, width, True, kept.tolist(), [], [])
            continue
        rows = x.reshape(-1, width)
        is_flag = to_array(((rows == 0) | (rows == 1)).all(dim=0))
        flags, amounts = is_flag.nonzero()[0], (~is_flag).nonzero()[0]
        spread = amounts[:: -(-len(amounts) // _MOST_COLUMNS) or 1]
        layouts[domain] = Layout(owner, width, is_label, [], flags.tolist(), spread.tolist())
    return dict(sorted(layouts.items(), key=lambda item: -batch[item[0]]["x"].size(0)))


def rows_of(batch: NeuroTree, domain: str, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
    """A domain's ``[rows, width]`` payloads, their owners and their trees; no rows if it lacks."""
    x = batch[domain].get("x") if domain in batch.node_types else None
    if x is None or not x.size(0):
        none = torch.arange(0)
        return none.view(0, layout.width), none, none
    if x[0].numel() != layout.width:
        raise ValueError(
            f"The rows of {'edge_attr' if domain == LINK else repr(domain)} had {layout.width} "
            f"numbers in training, but now have shape {list(x.shape[1:])}."
        )
    rows, tree = x.reshape(-1, layout.width), batch[domain]["batch"]
    if domain != LINK:
        return rows, batch.shared_payload(domain)[1], tree
    # Whether a tree's links are padded depends on the other trees.
    given = (x != neutral_rows(x, 1)).reshape(-1, layout.width).any(dim=1).nonzero().view(-1)
    return rows[given], given, tree[given]
