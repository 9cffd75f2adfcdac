"""Learning on hierarchies with PyTorch Geometric.

Names are imported on first use, so that ``tann-pyg --help`` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tann_pyg.utils import notebook

if TYPE_CHECKING:
    from tann_pyg.convert import (
        from_brackets,
        from_json,
        from_networkx,
        from_newick,
        from_python,
        from_source,
        to_networkx,
    )
    from tann_pyg.data import NeuroNode, NeuroTree, NeuroTreeDataset, NeuroTreeLoader, Ragged
    from tann_pyg.estimators import (
        NeuroNodeClassifier,
        NeuroTreeClassifier,
        NeuroTreeRegressor,
        TANNClassifier,
        TANNRegressor,
        load,
    )

__version__ = "0.3.0"

__all__ = [
    "NeuroNode",
    "NeuroNodeClassifier",
    "NeuroTree",
    "NeuroTreeClassifier",
    "NeuroTreeDataset",
    "NeuroTreeLoader",
    "NeuroTreeRegressor",
    "Ragged",
    "TANNClassifier",
    "TANNRegressor",
    "from_brackets",
    "from_json",
    "from_networkx",
    "from_newick",
    "from_python",
    "from_source",
    "load",
    "to_networkx",
]

# In the order of their dependencies, so that a name costs no import that it does not need.
_PACKAGES = ("data", "convert", "nn", "io", "transforms", "estimators")


def __getattr__(name: str) -> Any:
    if name in (*_PACKAGES, "viz"):
        return import_module(f"{__name__}.{name}")
    if name in __all__:
        for package in _PACKAGES:
            module = import_module(f"{__name__}.{package}")
            if name in module.__all__:
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


notebook.draw = lambda tree: __getattr__("viz").draw(tree).svg()


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_PACKAGES})
