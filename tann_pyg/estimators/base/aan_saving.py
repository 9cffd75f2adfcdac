"""An ``AAN`` with built-in parts, as plain values."""

from typing import Any

from tann_pyg.estimators.base.saving import plain_options
from tann_pyg.nn import AAN
from tann_pyg.nn.encoders.choice import BUILT_IN


def describe_aan(aan: AAN, options: dict[str, Any]) -> dict[str, Any]:
    """The shape of ``aan``, which ``AAN.from_trees`` made with these ``options``."""
    options = plain_options(options)
    encoders: dict[str, Any] = dict(aan.encoders.items())
    first: Any = aan.convs[0]
    return {
        "encoders": {
            domain: [type(encoder).__name__, encoder.arguments()]
            for domain, encoder in encoders.items()
        },
        "options": {name: value for name, value in options.items() if name != "encoders"}
        | {
            "edge_dim": aan.edge_scale and len(aan.edge_scale.mean),
            "sibling_dim": first.cell.dimensions.sibling_dim,
            "link_domains": aan.link_domains,
        },
    }


def rebuild_aan(saved: dict[str, Any]) -> AAN:
    """An ``AAN`` of the described shape, ready for its ``state_dict``."""
    encoders = {
        domain: BUILT_IN[kind](**arguments)
        for domain, (kind, arguments) in saved["encoders"].items()
    }
    return AAN(encoders, **saved["options"])
