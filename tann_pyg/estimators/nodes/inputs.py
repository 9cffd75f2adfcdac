"""How the node classifier reads a hierarchy, which ``fit`` decides for all later ones."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.converter_record import common_converter
from tann_pyg.data.directions import check_directions, directions_of
from tann_pyg.data.reversal import is_direction_open, reversed_tree
from tann_pyg.data.schema import CHILD_OF, DEGREE, NODE
from tann_pyg.estimators.checks.constant_inputs import Constant, find_constants, hold_constant
from tann_pyg.estimators.checks.text_measurements import Measured, measured_domains, with_numbers
from tann_pyg.estimators.checks.tree_leaks import without
from tann_pyg.estimators.checks.unfamiliar_samples import Familiarity
from tann_pyg.estimators.nodes.network import with_places
from tann_pyg.utils.arrays import to_array

_GROWTH = 8  # times the fitted size, beyond which a hierarchy is unfamiliar


class NodeInputs(NamedTuple):
    """The defaults read a hierarchy as it is."""

    left_out: Mapping[str, Any] = {}
    measured: Measured = {}  # noqa: RUF012
    constants: dict[str, Constant] = {}  # noqa: RUF012
    familiarity: Sequence[Any] = ()
    directions: Sequence[str] = ()
    is_reversed: bool = False

    @classmethod
    def candidates(cls, tree: NeuroTree, left_out: Mapping[str, Any]) -> list["NodeInputs"]:
        """One way to read the training ``tree``, or two if its direction is in doubt."""
        inputs = cls(left_out, measured_domains(tree), directions=sorted(directions_of(tree)))
        batch = inputs._chosen(tree).batch(hints=False)
        constants = find_constants(batch)
        for domain in batch.domain_names:  # each node is a sample of its own
            batch[domain]["batch"] = torch.arange(len(batch[domain]["x"]))
        familiarity = Familiarity.of(batch)._replace(size_limit=_GROWTH * tree[NODE]["num_nodes"])
        inputs = inputs._replace(constants=constants, familiarity=list(familiarity))
        return [inputs, inputs._replace(is_reversed=True)] if _is_in_doubt(tree) else [inputs]

    def read(self, tree: NeuroTree, domains: Iterable[str] | None = None) -> NeuroTree:
        """What the network is given. A new tree is checked, and keeps only these ``domains``."""
        trees = self._chosen(tree)
        if domains is not None:
            check_directions(tree, self.directions)
            [batch] = Familiarity(*self.familiarity).watch([trees.only(domains).batch(hints=False)])
            trees = hold_constant(batch, self.constants)
        return with_places(reversed_tree(trees[0]) if self.is_reversed else trees[0])

    def _chosen(self, tree: NeuroTree) -> NeuroTreeDataset:
        return without(NeuroTreeDataset([with_numbers(tree, self.measured)]), self.left_out)


def _is_in_doubt(tree: NeuroTree) -> bool:
    """One top above several leaves shows the direction, as it does to the converters."""
    if DEGREE in tree.domain_names or not is_direction_open(tree, common_converter(tree)):
        return False
    num_leaves = tree[NODE]["num_nodes"] - len(np.unique(to_array(tree[CHILD_OF]["edge_index"])[1]))
    return num_leaves == 1 or bool(tree[NODE]["vertex"][-1] < 0)
