"""The element-wise operations, written out as one function for Triton."""

import linecache
from collections.abc import Callable
from typing import Any

from tann_pyg.nn.sweep.native.operations import ARITY, ELEMENTWISE

_FUNCTIONS = {"fabs": "tl.abs", "floor": "tl.floor", "sqrt": "tl.sqrt_rn"}


def _operator(pattern: str) -> Callable[..., "Formula"]:
    return lambda self, *others: self.new(pattern, *others)


class Formula:
    """A tile of floats by its name. Operators add to the ``lines`` that compute such tiles."""

    def __init__(self, lines: list[str], name: str) -> None:
        self.lines, self.name = lines, name

    def new(self, pattern: str, *others: "Formula | float") -> "Formula":
        expression = pattern.format(*(self.like(each).name for each in (self, *others)))
        self.lines.append(f"v{len(self.lines)} = {expression}")
        return Formula(self.lines, f"v{len(self.lines) - 1}")

    def like(self, other: "Formula | float") -> "Formula":
        if isinstance(other, Formula):
            return other
        return Formula(self.lines, f"tl.full(a.shape, {float(other)}, tl.float32)")

    __add__ = __radd__ = _operator("{} + {}")
    __mul__ = __rmul__ = _operator("{} * {}")
    __sub__, __rsub__ = _operator("{} - {}"), _operator("{1} - {0}")
    __truediv__, __rtruediv__ = _operator("tl.div_rn({}, {})"), _operator("tl.div_rn({1}, {0})")
    __lt__, __le__ = _operator("{} < {}"), _operator("{} <= {}")
    __gt__, __ge__ = _operator("{} > {}"), _operator("{} >= {}")
    equals, differs = _operator("{} == {}"), _operator("{} != {}")
    __neg__, choose = _operator("{} * -1.0"), _operator("tl.where({1}, {0}, {2})")
    times_plus = _operator("tl.fma({}, {}, {})")

    def call(self, name: str, *others: "Formula | float") -> "Formula":
        function = _FUNCTIONS.get(name, f"libdevice.{name}")
        return self.new(f"{function}({', '.join(['{}'] * (1 + len(others)))})", *others)

    def shifted_bits(self, places: int) -> "Formula":
        shifted = f"({{}}.to(tl.int32, bitcast=True) << {places})"
        return self.new(shifted + ".to(tl.float32, bitcast=True)")


def elementwise(namespace: dict[str, Any]) -> Callable[..., Any]:
    """``apply(operation, a, b, c)``, for a ``namespace`` that has ``tl`` and ``libdevice``."""
    lines = ["def apply(operation, a, b, c):", "    result = a"]
    for number, (name, operation) in enumerate(ELEMENTWISE.items()):
        body: list[str] = []
        result = operation(*[Formula(body, each) for each in "abc"[: ARITY[name]]])
        lines.append(f"    if operation == {number}:")
        lines += [f"        {line}" for line in (*body, f"result = {result.name}")]
    source, file = "\n".join([*lines, "    return result", ""]), f"<{__name__}>"
    # Triton reads a function's source.
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    made: dict[str, Any] = {}
    exec(compile(source, file, "exec"), namespace, made)
    return made["apply"]
