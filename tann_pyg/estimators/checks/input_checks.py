"""All that ``fit`` decides about its inputs, which holds for every later sample too."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tann_pyg.data import NeuroTree, NeuroTreeDataset
from tann_pyg.data.converter_record import Converter, check_converter, converters_of
from tann_pyg.data.reversal import reversed_tree
from tann_pyg.estimators.checks.constant_inputs import (
    Constants,
    find_constant_keys,
    find_constants,
    hold_constant,
    without_values,
)
from tann_pyg.estimators.checks.graph_attributes import Expectations
from tann_pyg.estimators.checks.text_measurements import Measured, with_numbers
from tann_pyg.estimators.checks.tree_leaks import places_of_key, without
from tann_pyg.estimators.checks.unfamiliar_samples import Familiarity


@dataclass(frozen=True)
class InputChecks:
    """``fit`` calls ``clean``, ``learn`` and ``for_training``, and predictions call ``read``.

    The defaults take trees as they are.
    """

    converter: Converter | None = None
    measured: Measured = field(default_factory=dict)
    left_out: Mapping[str, Any] = field(default_factory=dict)
    is_reversed: bool = False
    constants: Constants = field(default_factory=dict)
    constant_keys: list[int] = field(default_factory=list)
    expectations: Expectations = field(default_factory=Expectations)
    familiarity: Familiarity = field(default_factory=Familiarity)

    def clean(self, trees: NeuroTreeDataset) -> NeuroTreeDataset:
        """The trees with numbers for measurements in text, and without the inputs that leak."""
        if self.measured:
            trees = NeuroTreeDataset(with_numbers(tree, self.measured) for tree in trees)
        return without(trees, self.hidden(trees))

    def hidden(self, trees: NeuroTreeDataset) -> Mapping[str, Any]:
        """The inputs that leaked, and the labels' JSON key if new documents still have it."""
        key = _json_target(self.converter)
        if key is None or all(map(_json_target, converters_of(trees))):
            return self.left_out
        return {**self.left_out, **places_of_key(trees, key)}

    def learn(self, batch: NeuroTree, familiarity: Familiarity) -> Self:
        """These checks, with what the clean training trees have in common."""
        return replace(
            self,
            expectations=Expectations.of(batch, self.converter),
            constants=find_constants(batch),
            constant_keys=find_constant_keys(batch),
            familiarity=familiarity,
        )

    def for_training(self, trees: NeuroTreeDataset) -> NeuroTreeDataset:
        """Clean training trees, as the model reads them."""
        if self.constant_keys:
            trees = NeuroTreeDataset(without_values(tree, self.constant_keys) for tree in trees)
        return NeuroTreeDataset(trees, reversed_tree) if self.is_reversed else trees

    def read(self, trees: NeuroTreeDataset, domains: Iterable[str]) -> Iterator[NeuroTree]:
        """New trees for a model that knows these ``domains``, one batch in memory at a time.

        It raises if they are of another kind than the training trees, and warns if they are odd.
        """
        trees = self.clean(trees)
        if self.converter is not None and check_converter(trees, self.converter):
            self.expectations.check(trees.scan())
            # An attribute that no training graph had is as unknown as a word that none had.
            trees = trees.only(domains)
        self.familiarity.check_parsers(trees)
        if self.is_reversed:
            trees = copy.copy(trees)
            trees.transform = reversed_tree
        batches = self.familiarity.watch(trees.scan())
        held = (hold_constant(batch, self.constants) for batch in batches)
        return (without_values(batch, self.constant_keys) for batch in held)

    def describe(self) -> dict[str, Any]:
        """The tensors and plain values from which ``rebuild`` makes these checks again."""
        return vars(self) | {name: list(getattr(self, name)) for name in _RECORDS}

    @classmethod
    def rebuild(cls, saved: dict[str, Any]) -> Self:
        """The checks that ``describe`` described."""
        records = {name: kind(*saved[name]) for name, kind in _RECORDS.items()}
        return cls(**saved | records)


def _json_target(converter: Converter | None) -> str | None:
    if converter is None or "from_json" not in converter["name"]:
        return None
    return converter["options"].get("target")


_RECORDS = {"expectations": Expectations, "familiarity": Familiarity}
