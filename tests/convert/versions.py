"""Test cases whose syntax an older Python lacks."""

import sys

import pytest


def since(version, *values):
    """A case for ``parametrize`` that is skipped before this version of Python."""
    is_older = sys.version_info < tuple(map(int, version.split(".")))
    return pytest.param(*values, marks=pytest.mark.skipif(is_older, reason=f"needs {version}"))
