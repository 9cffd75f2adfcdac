"""Imports PyG, and mends what keeps its release 2.8 from running on Python 3.15."""

import typing
import warnings
from types import SimpleNamespace
from typing import Any

import torch  # noqa: F401  Its own filters of warnings must outlast the block below.

with warnings.catch_warnings():
    # PyG scripts two classes of its own, which a user can do nothing about.
    warnings.filterwarnings("ignore", "`torch.jit.script` is")
    from torch_geometric import inspector
    from torch_geometric.nn import sequential


def _eval_type(value: Any, _globals: dict[str, Any]) -> Any:
    holder = SimpleNamespace(__annotations__={"value": value})
    return typing.get_type_hints(holder, _globals, include_extras=True)["value"]


# Every MessagePassing reads its annotations through a private function of typing, in a way that
# Python 3.14 warns of and 3.15 refuses.
try:
    with warnings.catch_warnings(action="error"):
        inspector.eval_type(int, {})
except (DeprecationWarning, TypeError):
    inspector.eval_type = sequential.eval_type = _eval_type
