"""Lets a tree draw itself in a notebook, although ``data`` may not import ``viz``."""

from collections.abc import Callable
from typing import Any

draw: Callable[[Any], str]
"""From a tree to its SVG. The package's root, which knows both ends, sets it."""
