"""The processor's vectors of floats, as Python objects whose operators write LLVM's code.

Numba would vectorise a loop by itself, but not keep a block of a product in registers, nor run a
row of 100 numbers without a scalar remainder.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_FEATURES = numba.config.CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16
FLOAT = 4  # bytes
VECTOR = LANES * FLOAT

_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
_FLOATS, _INTS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)


def _operator(build: str, *leading: str, swap: bool = False) -> Callable[..., Any]:
    def apply(self: Any, other: Any) -> Any:
        pair = (self.value, self.like(other).value)
        made = getattr(self.builder, build)(*leading, *pair[:: -1 if swap else 1])
        return made if leading else type(self)(self.builder, made)

    return apply


class Int:
    """An integer or an address. A comparison gives a condition for the builder."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def like(self, other: "Int | int") -> "Int":
        return other if isinstance(other, Int) else Int(self.builder, _I64(other))

    __add__, __sub__, __mul__ = _operator("add"), _operator("sub"), _operator("mul")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __gt__, equals = _operator("icmp_signed", ">"), _operator("icmp_signed", "==")

    def choose(self, condition: ir.Value, other: "Int | int") -> "Int":
        """This integer if the condition holds, and else the other."""
        return Int(self.builder, self.builder.select(condition, self.value, self.like(other).value))

    @contextmanager
    def times(self) -> Iterator["Int"]:
        """A loop from 0 up to this integer."""
        with cgutils.for_range(self.builder, self.value) as loop:
            yield Int(self.builder, loop.index)

    def cases(self, count: int) -> Iterator[int]:
        """A branch for each of the values from 0 up to ``count``."""
        end = self.builder.append_basic_block()
        switch = self.builder.switch(self.value, end)
        for case in range(count):
            switch.add_case(case, block := self.builder.append_basic_block())
            self.builder.position_at_end(block)
            yield case
            self.builder.branch(end)
        self.builder.position_at_end(end)

    def mask(self) -> ir.Value:
        """That many leading lanes."""
        count = _splat(self.builder, self.builder.trunc(self.value, _I32))
        return self.builder.icmp_signed("<", _INTS(list(range(LANES))), count)

    def load(self, mask: ir.Value | None = None, others: float = 0.0) -> "Vector":
        """The vector at this address. Memory outside the mask is not touched."""
        if mask is None:
            return Vector(self.builder, self.builder.load(self._to(_FLOATS), align=FLOAT))
        given = [self._to(_FLOATS), _I32(FLOAT), mask, _FLOATS([others] * LANES)]
        return Vector(self.builder, _call(self.builder, _masked("load"), _FLOATS, given))

    def broadcast(self) -> "Vector":
        """The number at this address, in every lane."""
        return Vector(self.builder, _splat(self.builder, self.builder.load(self._to(_F32))))

    def store(self, vector: "Vector", mask: ir.Value | None = None) -> None:
        if mask is None:
            self.builder.store(vector.value, self._to(_FLOATS), align=FLOAT)
        else:
            given = [vector.value, self._to(_FLOATS), _I32(FLOAT), mask]
            _call(self.builder, _masked("store"), ir.VoidType(), given)

    def prefetch(self) -> None:
        """Ask for the memory at this address. No address can make that fail."""
        given = [self._to(ir.IntType(8)), _I32(0), _I32(3), _I32(1)]
        _call(self.builder, "llvm.prefetch.p0", ir.VoidType(), given)

    def _to(self, kind: ir.Type) -> ir.Value:
        return self.builder.inttoptr(self.value, kind.as_pointer())


class Vector:
    """``LANES`` floats, under IEEE's rules for NaN. A comparison gives a mask."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    @classmethod
    def full(cls, builder: ir.IRBuilder, number: float) -> Self:
        return cls(builder, _FLOATS([float(np.float32(number))] * LANES))

    def like(self, other: "Vector | float") -> "Vector":
        return other if isinstance(other, Vector) else self.full(self.builder, other)

    __add__ = __radd__ = _operator("fadd")
    __mul__ = __rmul__ = _operator("fmul")
    __sub__, __rsub__ = _operator("fsub"), _operator("fsub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", swap=True)
    __lt__, __le__ = _operator("fcmp_ordered", "<"), _operator("fcmp_ordered", "<=")
    __gt__, __ge__ = _operator("fcmp_ordered", ">"), _operator("fcmp_ordered", ">=")
    equals, differs = _operator("fcmp_ordered", "=="), _operator("fcmp_unordered", "!=")

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.value))

    def choose(self, mask: ir.Value, other: "Vector | float") -> "Vector":
        """These numbers in the lanes of the mask, and the others elsewhere."""
        return Vector(self.builder, self.builder.select(mask, self.value, self.like(other).value))

    def call(self, name: str, *others: "Vector | float") -> "Vector":
        """One of C's mathematical functions, such as ``sqrt``."""
        builder, given = self.builder, [each.value for each in map(self.like, (self, *others))]
        if name not in ("expm1", "log1p"):  # which LLVM lacks
            return Vector(builder, _call(builder, f"llvm.{name}.v{LANES}f32", _FLOATS, given))
        result = self.value
        for lane in map(_I32, range(LANES)):
            each = _call(builder, f"{name}f", _F32, [builder.extract_element(self.value, lane)])
            result = builder.insert_element(result, each, lane)
        return Vector(builder, result)

    def times_plus(self, factor: "Vector | float", addend: "Vector | float") -> "Vector":
        return self.call("fmuladd", factor, addend)

    def shifted_bits(self, places: int) -> "Vector":
        bits = self.builder.shl(self.builder.bitcast(self.value, _INTS), _INTS([places] * LANES))
        return Vector(self.builder, self.builder.bitcast(bits, _FLOATS))

    def shuffle(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """These lanes of the two vectors, laid end to end."""
        return Vector(
            self.builder, self.builder.shuffle_vector(self.value, other.value, _INTS(lanes))
        )


class Variable:
    """A vector that a loop updates."""

    def __init__(self, initial: Vector) -> None:
        self.builder = initial.builder
        self._place = cgutils.alloca_once(self.builder, _FLOATS)
        self.set(initial)

    def get(self) -> Vector:
        return Vector(self.builder, self.builder.load(self._place))

    def set(self, vector: Vector) -> None:
        self.builder.store(vector.value, self._place)

    def address(self) -> Int:
        return Int(self.builder, self.builder.ptrtoint(self._place, _I64))


def written_by(write: Callable[..., None]) -> Any:
    """A function for Numba whose code ``write`` makes. It takes integers and tuples of them."""

    def wrap(builder: ir.IRBuilder, value: ir.Value) -> Any:
        if isinstance(value.type, ir.IntType):
            return Int(builder, value)
        return [wrap(builder, part) for part in cgutils.unpack_tuple(builder, value)]

    def typed(_: Any, *types: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            write(*wrap(builder, values[0]))
            return context.get_dummy_value()

        return numba.void(numba.types.StarArgTuple.from_types(types)), generate

    return intrinsic(typed)


def _splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _I32(0))
    return builder.shuffle_vector(vector, vector, _INTS([0] * LANES))


def _masked(access: str) -> str:
    return f"llvm.masked.{access}.v{LANES}f32.p0"


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, given: list[ir.Value]) -> ir.Value:
    kind = ir.FunctionType(result, [value.type for value in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)
