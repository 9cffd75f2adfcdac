"""What the training graphs had in common, which new graphs must have too."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tann_pyg.convert.graphs.attribute_names import batch_names, check_names
from tann_pyg.data import NeuroTree
from tann_pyg.data.converter_record import Converter
from tann_pyg.data.reversal import is_direction_open
from tann_pyg.data.schema import CHILD_OF, DEGREE, NODE, ROLES
from tann_pyg.utils.arrays import to_array

_KEPT, _UNFOLDED = "hierarchies", "unfolded graphs"


class Expectations(NamedTuple):
    """Both are empty for trees that come from no graphs."""

    kinds: Sequence[str] = ()
    domains: Sequence[str] = ()
    """Those that every training graph had."""

    @classmethod
    def of(cls, batch: NeuroTree, converter: Converter | None) -> "Expectations":
        """Those of the training ``batch``, which is checked."""
        if converter is None or "vertex" not in batch[NODE]:
            return cls()
        if converter["name"] == "from_networkx":
            check_names(converter["options"], batch_names(batch, converter["options"]))
        strings = batch.string_table
        for domain in batch.domain_names + batch.link_domain_names:
            if converter["name"] == "ToNeuroTree" and f"{domain}.0" in batch.node_types:
                raise ValueError(
                    f"{domain!r} holds integers, which are labels, in some graphs and floats in "
                    "others. Give all one type, as with x.float()."
                )
            x, tree = batch[domain]["x"], batch[domain]["batch"]
            if strings.has_text(x) and int(x.min()) not in strings:
                raise ValueError(
                    f"The attribute {domain!r} holds text in graph {tree[x.argmax()]} and numbers "
                    f"in graph {tree[x.argmin()]}. For a missing value, use None or NaN."
                )
        inputs = [domain for domain in batch.domain_names if domain not in (DEGREE, *ROLES)]
        everywhere = [name for name in inputs if _holders(batch, name) == batch.num_graphs]
        return cls([kind for kind, count in _kinds(batch).items() if count], everywhere)

    def check(self, batches: Iterable[NeuroTree]) -> None:
        """Raise if the model would answer these trees from input that it never learned."""
        met: set[str] = set()
        for batch in batches if any(self) else ():
            met.update(name for name in batch.domain_names if _holders(batch, name))
            for kind, count in _kinds(batch).items() if self.kinds else ():
                if count and kind not in self.kinds:
                    raise ValueError(
                        f"The model was fitted on {self.kinds[0]}, but is given {kind}. A directed "
                        "acyclic graph is kept, and an undirected one is unfolded."
                    )
        if lacking := [domain for domain in self.domains if domain not in met]:
            raise ValueError(
                f"Every training graph had the input {lacking[0]!r}, but none of these has. "
                f"They have {sorted(met)}."
            )


def is_unfolded(batch: NeuroTree) -> bool:
    """Whether most of these trees are unfolded graphs. A graph with no edges is neither kind."""
    counts = _kinds(batch)
    return counts[_UNFOLDED] > counts[_KEPT]


def is_direction_in_doubt(batch: NeuroTree, converter: Converter | None) -> bool:
    """Whether nobody stated it, and some DAG's shape does not show it.

    One top above several leaves does show it, as it does to the converters.
    """
    if _holders(batch, DEGREE) or not is_direction_open(batch, converter):
        return False
    tree, parent = to_array(batch[NODE]["batch"]), to_array(batch[CHILD_OF]["edge_index"])[1]
    is_leaf = np.bincount(parent, minlength=len(tree)) == 0
    has_one_leaf = (np.bincount(tree, is_leaf) == 1) & (np.bincount(tree) > 1)
    return bool(has_one_leaf.any() or (batch[NODE]["vertex"] < 0).any())


def _kinds(batch: NeuroTree) -> dict[str, int]:
    unfolded = _holders(batch, DEGREE)
    if "vertex" not in batch[NODE]:
        return {_KEPT: 0, _UNFOLDED: unfolded}
    vertex, tree = to_array(batch[NODE]["vertex"]), to_array(batch[NODE]["batch"])
    parent = to_array(batch[CHILD_OF]["edge_index"])[1]
    has_children = np.bincount(tree[parent[vertex[parent] >= 0]], minlength=batch.num_graphs) > 0
    if unfolded:
        has_children[to_array(batch[DEGREE]["batch"])] = False
    return {_KEPT: int(has_children.sum()), _UNFOLDED: unfolded}


def _holders(batch: NeuroTree, domain: str) -> int:
    """How many trees have rows of this domain."""
    return int(batch[domain]["ptr"].diff().count_nonzero()) if domain in batch.domain_names else 0
