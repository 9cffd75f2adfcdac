"""What Numba lacks for calling C functions and passing them memory."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of integers. It may return an ``int``."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[1], len(arguments))
        kind = ir.FunctionType(ir.IntType(32), [each.type for each in given])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), given)

    return numba.int32(address, arguments), generate


@intrinsic
def address_of(_: Any, value: Any) -> Any:
    """Put a value on the caller's stack, for other threads to read while the caller waits."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), ir.IntType(64))

    return numba.int64(value), generate


@intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """The address as a pointer."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], ir.FloatType().as_pointer())

    return numba.types.CPointer(numba.float32)(address), generate


@intrinsic
def value_at(_: Any, address: Any, kind: Any) -> Any:
    """The value of that Numba type that ``address_of`` was given."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(values[0], pointer))

    return kind.instance_type(address, kind), generate
