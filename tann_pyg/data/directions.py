"""The direction in which converters read the edges of graphs."""

from collections.abc import Collection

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
