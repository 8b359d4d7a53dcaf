"""Calls by address, through which a cached kernel runs moves and code compiled for one model."""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic

from pymc_strongrs.core.compiling import inlined, kernel

BOX_WORDS = 1024  # room for a tuple of about 100 arrays

binding.initialize_native_asmparser()


@intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address, on a tuple of integers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [
            context.cast(builder, value, given, types.intp)
            for value, given in zip(cgutils.unpack_tuple(builder, args[1]), arguments, strict=True)
        ]
        pointer = ir.FunctionType(ir.VoidType(), [args[0].type] * len(values)).as_pointer()
        builder.call(builder.inttoptr(args[0], pointer), values)

    return types.void(types.intp, arguments), emit


@intrinsic
def address_of(_: Any, item: Any) -> Any:
    """Return the address in a pointer, or that of an array's first element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_array = isinstance(item, types.Array)
        data = context.make_array(item)(context, builder, args[0]).data if is_array else args[0]
        return builder.ptrtoint(data, context.get_value_type(types.intp))

    return types.intp(item), emit


@intrinsic
def pointer_to(_: Any, address: Any) -> Any:
    """Turn an address into a pointer for `numba.carray`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), emit


@intrinsic
def reference_to(_: Any, value: Any) -> Any:
    """Copy a value to the calling function's stack, and return a pointer to it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = cgutils.alloca_once_value(builder, args[0])
        # Hiding where it comes from keeps the reads of its fields after this write.
        kind = ir.FunctionType(pointer.type, [pointer.type])
        return builder.asm(kind, "", "=r,0,~{memory}", [pointer], side_effect=True)

    return types.CPointer(value)(value), emit


@infer_getattr
class _Fields(AttributeTemplate):
    """Let a pointer to a named tuple give its fields, and pointers to those that are such tuples.

    Large tuples compile many times faster this way than by value. The tuple must not change.
    """

    key = types.CPointer

    def generic_resolve(self, pointer: Any, name: str) -> Any:
        if name not in getattr(pointer.dtype, "fields", ()):
            return None
        field = pointer.dtype[pointer.dtype.fields.index(name)]
        return types.CPointer(field) if hasattr(field, "fields") else field


@lower_getattr_generic(types.CPointer)
def _field(context: Any, builder: Any, pointer: Any, address: Any, name: str) -> Any:
    def read(place: Any) -> Any:
        kind = place.type.pointee
        if not hasattr(kind, "elements"):
            value = builder.load(place)
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
            return value
        value = kind(ir.Undefined)
        for index in range(len(kind.elements)):
            part = read(cgutils.gep_inbounds(builder, place, 0, index))
            value = builder.insert_value(value, part, index)
        return value

    index = pointer.dtype.fields.index(name)
    place = cgutils.gep_inbounds(builder, address, 0, index)
    return place if hasattr(pointer.dtype[index], "fields") else read(place)


@intrinsic
def _store(_: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        assert context.get_abi_sizeof(args[1].type) <= 8 * BOX_WORDS
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()))

    return types.void(types.intp, value), emit


@kernel
def _write(memory: np.ndarray, value: Any) -> None:
    _store(address_of(memory), value)


class Box:
    """A named tuple of arrays and numbers, written where compiled code can point to it."""

    def __init__(self, value: Any) -> None:
        self.type = types.CPointer(numba.typeof(value))
        self._value, self._memory = value, np.zeros(BOX_WORDS, np.int64)
        _write(self._memory, value)
        self.address = self._memory.ctypes.data


@inlined
def run_moves(calls: np.ndarray, chain: Any) -> None:
    """Apply each move to a chain. A row of ``calls`` has the addresses of its code and its data."""
    for move in range(len(calls)):
        call(calls[move, 0], (calls[move, 1], address_of(chain)))
