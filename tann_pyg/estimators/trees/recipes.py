"""Chooses the ensemble's members and the network's defaults for each kind of data."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.schema import SIBLING
from tann_pyg.estimators.trees.kernel_ridge import KernelRidge
from tann_pyg.estimators.trees.logistic_regression import Logistic
from tann_pyg.estimators.trees.member import Member
from tann_pyg.estimators.trees.ngram_model import NgramModel
from tann_pyg.nn.aggregation_choice import choose_aggr

OPEN = {"hidden_channels": None, "detectors": None, "cell": "auto", "aggr": "auto", "pool": "auto"}
"""The values with which a user leaves an option of the ``AAN`` to the recipe."""


@dataclass(frozen=True)
class Recipe:
    """It fills in only what the user has left open."""

    members: tuple[type[Member], ...] = (NgramModel, Logistic)
    """Those beside the network. One that finds nothing to read is left out."""
    hidden_channels: int = 128
    detectors_per_channel: int = 4
    pool: str | tuple[str, ...] = ("root", "max", "mean")
    over: str = "nodes"
    ordered: bool = True
    """Whether the aggregation sees the children's order."""
    shares_head: bool = False
    """Whether one linear head labels all nodes, and so learns from far more labels."""
    epochs: int = 14
    """Small data sets get more."""
    most_nodes: float = math.inf
    """In all epochs together, unless that leaves fewer epochs than ``TREES`` has."""

    def aan_options(self, given: Mapping[str, Any], trees: NeuroTreeDataset) -> dict[str, Any]:
        """The arguments of ``AAN.from_trees``: the user's ``given`` ones, and then ours."""
        options: dict[str, Any]
        options = {"hidden_channels": self.hidden_channels, "pool": self.pool, "over": self.over}
        if given["encoders"] or not isinstance(given["cell"], str):
            options["hidden_channels"] = TREES.hidden_channels  # a user's module was made for it
        options |= {
            name: copy.deepcopy(value)
            for name, value in given.items()
            if name not in OPEN or value != OPEN[name]
        }
        options.setdefault("detectors", self.detectors_per_channel * options["hidden_channels"])
        if "cell" not in options:
            between = trees[0][SIBLING].get("edge_attr")
            options["cell"] = "egnn_c" if between is not None and between.dim() > 1 else "gau"
        if "aggr" not in options:
            options["aggr"] = choose_aggr(trees, options["cell"], ordered=self.ordered)
        return options

    def affordable(self, epochs: int, trees: NeuroTreeDataset) -> int:
        """These ``epochs``, or fewer if they would pass ``most_nodes``."""
        return int(min(epochs, max(self.most_nodes / trees.node_counts.sum(), TREES.epochs)))


TREES = Recipe()
TREEBANK = replace(TREES, pool="root", detectors_per_channel=0, shares_head=True, epochs=6)
GRAPHS = Recipe(
    members=(KernelRidge,),
    hidden_channels=64,
    pool=("root", "max", "mean", "sum"),
    over="children",
    ordered=False,
    epochs=40,  # since graphs have no names to learn quickly from
    most_nodes=30_000_000,
)


def choose_recipe(are_graphs: bool, can_share_head: bool) -> Recipe:
    """By whether most trees are unfolded graphs, and whether one head could label all nodes."""
    if are_graphs:
        return GRAPHS
    return TREEBANK if can_share_head else TREES
