"""Calls by address, through which a cached kernel runs code compiled for one model."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Arguments table, inputs, outputs, rows and their number, all passed as integers.
SIGNATURE = types.void(*[types.intp] * 5)


@intrinsic
def call(_: Any, function: Any, table: Any, inputs: Any, out: Any, rows: Any, count: Any) -> Any:
    """Call the C function of `SIGNATURE` at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = ir.FunctionType(ir.VoidType(), [args[0].type] * 5).as_pointer()
        builder.call(builder.inttoptr(args[0], pointer), args[1:])

    return types.void(*[types.intp] * 6), emit


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """Return the address of an array's first element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.ptrtoint(data, context.get_value_type(types.intp))

    return types.intp(array), emit


@intrinsic
def pointer_to(_: Any, address: Any) -> Any:
    """Turn an address into a pointer for `numba.carray`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), emit
