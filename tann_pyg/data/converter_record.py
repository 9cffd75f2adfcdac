"""Whether trees were converted alike, by the record that each keeps of its converter."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from tann_pyg.data.dataset import NeuroTreeDataset
from tann_pyg.data.tree import NeuroTree

Converter = dict[str, Any]


def common_converter(trees: NeuroTreeDataset | NeuroTree) -> Converter | None:
    """How these training trees were made, or ``None`` if some were made by hand.

    Several converters give one record, with their names joined by ``+`` and all their options.
    """
    records = converters_of(trees)
    known = [record for record in records if record]
    for first, second in pairwise(known):
        if first["name"] == second["name"] and _inputs(first) != _inputs(second):
            raise ValueError(
                f"Some trees come from {_call(first)} and some from {_call(second)}. "
                "Convert them in the same way."
            )
    options = {name: value for record in known for name, value in record["options"].items()}
    common = {"name": "+".join(sorted({record["name"] for record in known})), "options": options}
    agree = all(_fits(record, common) for record in known)
    return common if agree and len(known) == len(records) else None


def check_converter(trees: NeuroTreeDataset | NeuroTree, fitted: Converter) -> bool:
    """Raise if another converter made some tree; else say whether the ``fitted`` one made all."""
    records = converters_of(trees)
    for record in filter(None, records):
        if not _fits(record, fitted):
            raise ValueError(
                f"The model was fitted on trees from {_call(fitted)}, but these come from "
                f"{_call(record)}. Convert them in the same way."
            )
    return all(records)


def converters_of(trees: NeuroTreeDataset | NeuroTree) -> list[Any]:
    """The distinct records of these trees, with ``None`` for trees that were made by hand."""
    found: Iterable[str | None]
    if isinstance(trees, NeuroTree):
        own = trees.own_store().get("converter")
        found = own if isinstance(own, list) else [own]
    else:
        found = trees.attribute("converter")
    records = sorted({record or "" for record in found})
    return [json.loads(record) if record else None for record in records]


def _inputs(converter: Converter) -> dict[str, Any]:
    """The options that shape the input. New graphs may well have no target to name."""
    return {name: value for name, value in converter["options"].items() if name != "target"}


def _fits(record: Converter, fitted: Converter) -> bool:
    names, mine, theirs = fitted["name"].split("+"), _inputs(record), _inputs(fitted)
    if record["name"] == "from_python":
        mine.setdefault("flow", False)  # recorded only where it is set
        theirs.setdefault("flow", False)
    return record["name"] in names and all(theirs.get(name) == mine[name] for name in mine)


def _call(converter: Converter) -> str:
    options = ", ".join(f"{name}={value!r}" for name, value in converter["options"].items())
    return f"{converter['name']}({options})"
