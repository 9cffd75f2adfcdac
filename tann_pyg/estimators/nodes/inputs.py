"""How the node classifier reads a hierarchy, which ``fit`` decides for all later ones."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import batched
from typing import Any

import torch

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.converter_record import common_converter
from tann_pyg.data.leaks import find_leaks, warn_of
from tann_pyg.data.schema import NODE
from tann_pyg.estimators.checks.graph_attributes import is_direction_in_doubt
from tann_pyg.estimators.checks.input_checks import InputChecks
from tann_pyg.estimators.checks.text_measurements import measured_domains
from tann_pyg.estimators.checks.tree_leaks import Place
from tann_pyg.estimators.checks.unfamiliar_samples import Familiarity
from tann_pyg.estimators.nodes.hierarchy import Hierarchy
from tann_pyg.estimators.nodes.labels import Labels
from tann_pyg.estimators.nodes.network import with_places

_COLUMNS_AT_ONCE = 32
_GROWTH = 8  # times the fitted size, beyond which a hierarchy is unfamiliar


def candidate_checks(tree: NeuroTree, left_out: Mapping[str, Any]) -> list[InputChecks]:
    """One way to read the training ``tree``, or two if its direction is in doubt."""
    checks = InputChecks(measured=measured_domains(tree), left_out=left_out)
    batch = checks.clean(NeuroTreeDataset([tree])).batch(hints=False)
    is_in_doubt = is_direction_in_doubt(batch, common_converter(tree))
    for domain in batch.domain_names:  # each node is a sample of its own
        batch[domain]["batch"] = torch.arange(len(batch[domain]["x"]))
    familiarity = Familiarity.of(batch)._replace(size_limit=_GROWTH * tree[NODE]["num_nodes"])
    checks = checks.learn(batch, familiarity)
    return [checks, replace(checks, is_reversed=True)] if is_in_doubt else [checks]


def training_tree(tree: NeuroTree, checks: InputChecks) -> NeuroTree:
    """What the network is given in ``fit``."""
    return with_places(checks.for_training(checks.clean(NeuroTreeDataset([tree])))[0])


def new_tree(tree: NeuroTree, checks: InputChecks, domains: Iterable[str]) -> NeuroTree:
    """What a network that knows these ``domains`` is given later."""
    [batch] = checks.read(NeuroTreeDataset([tree]).only(domains), domains)
    return with_places(batch[0])


def leaking_inputs(hierarchy: Hierarchy, labels: Labels) -> dict[str, tuple[Any, ...]]:
    """By name, the ``Place`` of each input that gives the labels away. A warning names it."""
    targets, found = [labels.get(key) for key in hierarchy.keys], dict[str, tuple[Any, ...]]()
    for some in batched(_columns(hierarchy), _COLUMNS_AT_ONCE):
        leaks = find_leaks({name: values for name, _, values in some}, targets)
        warn_of(leaks, "node_attrs")
        found |= {name: tuple(place) for name, place, _ in some if name in leaks}
    return found


def _columns(hierarchy: Hierarchy) -> Iterator[tuple[str, Place, list[Any]]]:
    """Each text or number that vertices hold."""
    tree = hierarchy.tree
    for domain in filter(tree.domain_names.__contains__, hierarchy.domains):
        x, owners = tree.payload(domain)
        if x.dim() > 2 or tree.is_ragged(domain):
            continue
        columns = x[None] if x.dim() == 1 else x.t()
        for number, column in enumerate(columns):
            values = hierarchy.by_vertex(column, owners)
            if len(columns) == 1:
                yield domain, Place(domain), values
            else:
                yield f"{domain}[{number}]", Place(domain, number), values
