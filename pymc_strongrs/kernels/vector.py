"""A SIMD vector type for numba.

Whether LLVM vectorises a loop over replicas depends on details that change between releases. An
explicit vector type settles it on every processor, keeps sums in registers, and lets one source
serve 1 lane or 40. Operators act lane by lane, keep the vector's dtype and broadcast scalars.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pymc_strongrs.core.compiling import inlined

PICK_OVERRUN = 32


class Vector(types.Type):
    """The numba type of ``width`` numbers of one ``dtype``."""

    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def lanes_of(width: int) -> tuple[int, ...]:
    """Return a token whose numba type tells a kernel its vector width."""
    return (0,) * width


def _broadcast(context: Any, builder: Any, value: Any, given: types.Type, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), wanted.width)(None))


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Read ``len(lanes)`` numbers from a flat offset of a contiguous array."""
    vector = Vector(array.dtype, len(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return vector(array, offset, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at a flat offset of a contiguous array of the same dtype."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, vector), align=1)

    return (types.void(array, offset, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset, which may lie beyond the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pointer(context, builder, signature, args, Vector(array.dtype, 1))
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), *map(int32, (0, 2, 1))]
        )

    return types.void(array, offset), emit


@intrinsic
def full(_: Any, lanes: Any, value: Any) -> Any:
    """Put one scalar in every lane."""
    vector = Vector(value, len(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, vector)

    return vector(lanes, value), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Cast each lane, as ``astype`` does. Integers count as signed."""
    source, target = vector.dtype, dtype.instance_type
    result = Vector(target, vector.width)
    grows = target.bitwidth > source.bitwidth
    instruction = {
        (True, True): "fpext" if grows else "fptrunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): "sext" if grows else "trunc",
    }[isinstance(source, types.Float), isinstance(target, types.Float)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """Read the bits of a vector or scalar as another dtype of the same size."""
    target = dtype.instance_type
    result = Vector(target, value.width) if isinstance(value, Vector) else target

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(value, dtype), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Take the vector ``chosen`` where the mask holds, and ``other`` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0], args[1], _broadcast(context, builder, args[2], other, chosen)
        )

    return chosen(mask, chosen, other), emit


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    """Return one lane as a scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, types.intp), emit


@inlined
def first_lane(vector: Any) -> Any:
    """Return lane 0 as a scalar."""
    return lane_of(vector, 0)


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Tell whether a mask holds in some lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(mask.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


def _llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend`` in single precision, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _llvm(builder, f"fmuladd.v{left.width}f32", args[0].type, *args)

    return left(left, right, addend), emit


@inlined
def log_ratio(above: Any, below: Any) -> Any:
    """Return the logarithm of a ratio of positive numbers, in single precision."""
    # Take out the nearest power of 2, and sum the series of atanh.
    one = reinterpret(above, np.int32) + 2**22
    twos = ((one - reinterpret(below, np.int32) + 2**30) >> 23) - 2**7
    scaled = reinterpret(reinterpret(below, np.int32) + (twos << 23), np.float32)
    z = (above - scaled) / (above + scaled)
    square = z * z
    series = ((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2.0
    return z * series + convert(twos, np.float32) * 0.6931471805599453


def _gathered(builder: Any, table: Any, index: Any) -> Any:
    kind = table.type.pointee
    scalars, values = builder.bitcast(table, kind.element.as_pointer()), kind(None)
    for lane in map(ir.IntType(32), range(kind.count)):
        place = builder.gep(scalars, [builder.extract_element(index, lane)])
        values = builder.insert_element(values, builder.load(place), lane)
    return values


def _permuted_512(builder: Any, table: Any, index: Any, size: int) -> Any:
    parts = [
        builder.load(builder.gep(table, [ir.IntType(32)(k)]), align=1) for k in range(size // 16)
    ]
    name = "permvar.sf" if size == 16 else "vpermi2var.ps"
    return _llvm(builder, f"x86.avx512.{name}.512", parts[0].type, parts[0], index, *parts[1:])


def _permuted_256(builder: Any, table: Any, index: Any, size: int) -> Any:
    def lanes(numbers: range) -> Any:
        return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), list(numbers))

    kind, halves = ir.VectorType(ir.FloatType(), 8), []
    table = builder.bitcast(table, kind.as_pointer())
    for first in (0, 8):
        own, half = builder.shuffle_vector(index, index, lanes(range(first, first + 8))), None
        for part in range(size // 8):
            values = builder.load(builder.gep(table, [ir.IntType(32)(part)]), align=1)
            values = _llvm(builder, "x86.avx2.permps", kind, values, own)
            is_later = builder.icmp_signed(">=", own, own.type([8 * part] * 8))
            half = builder.select(is_later, values, half) if part else values
        halves.append(half)
    return builder.shuffle_vector(*halves, lanes(range(16)))


@intrinsic
def pick(_: Any, array: Any, offset: Any, index: Any, size: Any) -> Any:
    """Return ``array.flat[offset + index]`` for 16 float32 lanes, where ``index < size``.

    Where it can, it permutes a small table in registers, which reads up to `PICK_OVERRUN` numbers.
    """
    vector = Vector(array.dtype, index.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = _pointer(context, builder, signature, args, vector)
        result = cgutils.alloca_once(builder, table.type.pointee)
        count, features = (
            context.cast(builder, args[3], size, types.intp),
            context.codegen().magic_tuple()[2],
        )
        permuted, sizes = _permuted_256, [8, 16, 32] * ("+avx2" in features)
        if "+avx512f" in features:
            permuted, sizes = _permuted_512, [16, 32]

        def choose(sizes: list[int]) -> None:
            if not sizes:
                builder.store(_gathered(builder, table, args[2]), result)
                return
            with builder.if_else(
                builder.icmp_signed("<=", count, count.type(sizes[0]))
            ) as branches:
                with branches[0]:
                    builder.store(permuted(builder, table, args[2], sizes[0]), result)
                with branches[1]:
                    choose(sizes[1:])

        choose(sizes)
        return builder.load(result)

    return vector(array, offset, index, size), emit


def _define(operation: Callable, on_integers: str, on_floats: str = "", compares: str = "") -> None:
    @intrinsic
    def lanewise(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right
        instruction = on_floats if isinstance(vector.dtype, types.Float) else on_integers
        result = Vector(types.boolean, vector.width) if compares else vector

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = [
                _broadcast(context, builder, value, given, vector)
                for value, given in zip(args, signature.args, strict=True)
            ]
            return getattr(builder, instruction)(*([compares] if compares else []), *operands)

        return result(left, right), emit

    @overload(operation, jit_options={"forceinline": True})
    def dispatch(left, right):  # type: ignore[no-untyped-def]  # must match the lambda's signature
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: lanewise(left, right)
        return None


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "", "fdiv")
_define(operator.xor, "xor")
_define(operator.or_, "or_")
_define(operator.and_, "and_")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
_define(operator.lt, "icmp_signed", "fcmp_ordered", compares="<")
_define(operator.eq, "icmp_signed", compares="==")
_define(operator.ne, "icmp_signed", compares="!=")
_define(operator.gt, "icmp_signed", "fcmp_ordered", compares=">")
