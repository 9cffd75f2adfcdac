"""The kernel's operations on rows. To add one, add a line to ``ELEMENTWISE``.

An operation is named as in ``torch.ops.aten``, and takes that operator's leading arguments, up to
three, be they tensors or numbers. Truth values are 0 and 1. It is run once, on vectors whose
operators write the kernel's code.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from tann_pyg.nn.sweep.native.cpu.vectors import Vector

ELEMENTWISE: dict[str, Callable[..., Vector]] = {
    "copy": lambda a: a,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "rsub": lambda a, b: b - a,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "addcmul": lambda a, b, c: b.times_plus(c, a),
    "neg": lambda a: -a,
    "reciprocal": lambda a: 1 / a,
    "abs": lambda a: a.call("fabs"),
    "sgn": lambda a: _truth(a, a > 0) - _truth(a, a < 0),
    "floor": lambda a: a.call("floor"),
    "sqrt": lambda a: a.call("sqrt"),
    "rsqrt": lambda a: 1 / a.call("sqrt"),
    "pow": lambda a, b: a.call("pow", b),
    "exp": lambda a: _exp(a),
    "expm1": lambda a: a.call("expm1"),
    "log": lambda a: a.call("log"),
    "log1p": lambda a: a.call("log1p"),
    "sin": lambda a: a.call("sin"),
    "cos": lambda a: a.call("cos"),
    "erf": lambda a: _erf(a),
    "sigmoid": lambda a: 1 / (1 + _exp(-a)),
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "tanh": lambda a: _tanh(a),
    "tanh_backward": lambda grad, y: grad * (-y).times_plus(y, 1),
    "relu": lambda a: a.like(0).choose(a < 0, a),
    "threshold_backward": lambda grad, a, limit: a.like(0).choose(a <= limit, grad),
    "leaky_relu": lambda a, slope: a.choose(a > 0, a * slope),
    "leaky_relu_backward": lambda grad, a, slope: grad.choose(a > 0, grad * slope),
    "maximum": lambda a, b: a.choose(a.differs(a), a.choose(a > b, b)),
    "minimum": lambda a, b: a.choose(a.differs(a), a.choose(a < b, b)),
    "where": lambda condition, a, b: a.choose(condition.differs(0), b),
    "eq": lambda a, b: _truth(a, a.equals(b)),
    "ne": lambda a, b: _truth(a, a.differs(b)),
    "lt": lambda a, b: _truth(a, a < b),
    "le": lambda a, b: _truth(a, a <= b),
    "gt": lambda a, b: _truth(a, a > b),
    "ge": lambda a, b: _truth(a, a >= b),
    "logical_not": lambda a: _truth(a, a.equals(0)),
    "logical_and": lambda a, b: _truth(a, a.differs(0)).choose(b.differs(0), 0),
    "logical_or": lambda a, b: a.like(1).choose(b.differs(0), _truth(a, a.differs(0))),
}
# From a row to one number: the operation that joins two numbers, and its neutral element.
REDUCTIONS = {"sum": ("add", 0.0), "amax": ("maximum", -math.inf), "amin": ("minimum", math.inf)}
ARITY = {name: len(inspect.signature(each).parameters) for name, each in ELEMENTWISE.items()}
NAMES = [*ELEMENTWISE, *REDUCTIONS]


def _truth(like: Vector, mask: Any) -> Vector:
    return like.like(1).choose(mask, 0)


def _clamped(x: Vector, low: float, high: float) -> Vector:
    """NaN stays."""
    x = x.like(low).choose(x < low, x)
    return x.like(high).choose(x > high, x)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The highest power comes first."""
    first, *others = map(x.like, coefficients)
    return reduce(lambda total, each: total.times_plus(x, each), others, first)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """A power of two and a small number, such that ``exp(x) = power * (1 + small)``."""
    # Adding this rounds to an integer, and leaves a float's biased exponent in the lowest bits.
    rounder = 1.5 * 2**23 + 127
    rounded = x.times_plus(1 / math.log(2), rounder)
    whole, leading = rounded - rounder, 355 / 512  # so few bits of log 2 multiply exactly
    rest = whole.times_plus(leading - math.log(2), whole.times_plus(-leading, x))
    series = _polynomial(rest, [1 / math.factorial(power) for power in range(7, 0, -1)])
    return rounded.shifted_bits(23), rest * series


def _exp(x: Vector) -> Vector:
    power, small = _exp_parts(_clamped(x, -88, 89))  # where the power is 0, and infinite
    return power * (1 + small)


def _tanh(x: Vector) -> Vector:
    power, small = _exp_parts(_clamped(x + x, -40, 40))
    expm1 = power.times_plus(small, power - 1)
    return expm1 / (expm1 + 2)


def _erf(x: Vector) -> Vector:
    """Abramowitz and Stegun's formula 7.1.26, which is good to 1.5e-7."""
    t = 1 / x.call("fabs").times_plus(0.3275911, 1)
    series = _polynomial(t, [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0])
    return (1 - series * _exp(-(x * x))).call("copysign", x)
