"""The direction in which converters read the edges of graphs."""

from collections.abc import Collection

import torch

from tann_pyg.data.converter_record import converters_of
from tann_pyg.data.dataset import NeuroTreeDataset
from tann_pyg.data.tree import NeuroTree


def directions_of(trees: NeuroTreeDataset | NeuroTree) -> set[str]:
    """Those of the trees that come from graphs."""
    options = [record["options"] for record in converters_of(trees) if record]
    return {each["direction"] or "parent_to_child" for each in options if "direction" in each}


def check_directions(trees: NeuroTree, fitted: Collection[str]) -> None:
    """Raise if the model has ``fitted`` directions, and some of these trees have another."""
    if fitted and (others := directions_of(trees).difference(fitted)):
        raise ValueError(
            f"The model's trees were converted with direction={min(fitted)!r}, but these with "
            f"direction={min(others)!r}. Convert them in the same way."
        )


class KnownDirections:
    """Those of a model's training ``trees``. Without these, it notes the ones it is trained on."""

    def __init__(self, trees: NeuroTreeDataset | None = None) -> None:
        self._is_fixed, self._known = trees is not None, directions_of(trees) if trees else set()

    def check(self, batch: object, training: bool) -> None:
        """Raise if some tree of the batch has another direction."""
        if isinstance(batch, NeuroTree):
            if not self._is_fixed and training and torch.is_grad_enabled():
                self._known |= directions_of(batch)
            check_directions(batch, self._known)
