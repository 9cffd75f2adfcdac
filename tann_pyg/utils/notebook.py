"""How a tree shows itself in a notebook, although pictures are made far above it."""

from collections.abc import Callable
from typing import Any

draw: Callable[[Any], str]
"""From a tree to its SVG. The package's root, which knows both ends, sets it."""
