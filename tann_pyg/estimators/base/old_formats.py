"""Saved models of earlier releases, translated into today's format."""

import math
from typing import Any

import torch

from tann_pyg.data.schema import MASKS

_OWNERS = {
    "aan": "network.aan",
    "head": "network.head",
    "experts": "network.experts",
    "bag": "ngrams",
}


def upgrade(saved: dict[str, Any]) -> dict[str, Any]:
    """The content of a model's file of any version, as the estimators' ``rebuild`` takes it."""
    if saved["version"] >= 4:
        return saved
    checks = {"expectations": saved.get("expectations", ()), "familiarity": ()}
    match saved["estimator"]:
        case "NeuroTreeClassifier" | "NeuroTreeRegressor":
            network, converter = saved["network"], saved["converter"]
            network["router"] = network["router"] and {"columns": None} | network["router"]
            members = {"network": network}
            if (size := network["num_patterns"]) is not None:
                members["ngrams"] = {"num_patterns": size, "out_channels": network["out_channels"]}
            if kernel := network.get("kernel"):
                kernel["statistics"] = kernel.pop("profiles")
                members["wl_kernel"] = kernel
            # A model that learned a split's masks as inputs must go on getting them.
            has_masks = any(name.removeprefix("edge.") in MASKS for name in network["encoders"])
            if has_masks and converter and "from_networkx" in converter["name"]:
                converter["options"]["mask_inputs"] = True
            saved["network"] = {"members": members, "state": network["state"]}
            saved["checks"] = checks | {"converter": converter}
        case "NeuroNodeClassifier":
            saved |= {"checks": checks, "directions": []}
        case "TANNClassifier" | "TANNRegressor":
            design = {"linear": False, "penalty": 0.0, "num_used": None}
            saved["network"]["design"] = design | saved["network"]["design"]
            saved["left_out"] = {}
        case "TableClassifier" | "TableRegressor":
            saved["model"] = upgrade(saved["model"] | {"version": saved["version"]})
            saved["vectorizer"] |= {"reach": torch.tensor(math.inf), "left_out": {}}
    return saved


def upgrade_state_dict(state: dict[str, Any], prefix: str) -> None:
    """Move the weights of an ensemble on trees under their members, where 0.3.0 had none."""
    for old, new in _OWNERS.items():
        for name in [name for name in state if name.startswith(f"{prefix}{old}.")]:
            state[prefix + new + name.removeprefix(prefix + old)] = state.pop(name)
