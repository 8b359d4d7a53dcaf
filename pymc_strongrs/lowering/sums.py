"""Reductions and matrix products of abstract values."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.scalar as ps
from scipy import sparse

from pymc_strongrs.lowering.forms import (
    Expression,
    Value,
    apply,
    has_sums,
    is_known,
    leaves,
    mapped,
    moved,
    selection,
    shape_of,
    tabulate,
)
from pymc_strongrs.lowering.live import Guards, Known, Unsupported, current, lift
from pymc_strongrs.lowering.tables import MAX_ENTRIES, Table

MAX_FOLD = 16  # longest product or maximum that is written out term by term
_REDUCTIONS: dict[str, Callable] = {"Add": np.sum, "Mul": np.prod, "AND": np.all, "OR": np.any}
_REDUCTIONS |= {"Maximum": np.max, "Minimum": np.min}


def _is_local(value: Value, axes: Sequence[int]) -> bool:
    """Tell whether the same sites are involved all along the axes."""
    return all(
        is_known(leaf) or (isinstance(leaf, Table) and leaf.is_local(axes))
        for leaf in leaves(value)
    )


def reduce(
    value: Value, op: ps.ScalarOp, axis: Sequence[int] | None, dtype: str, guards: Guards
) -> Value:
    """Reduce a value with a sum, product, minimum, maximum, "all" or "any"."""
    name, before = type(op).__name__, shape_of(value)
    if name not in _REDUCTIONS:
        raise Unsupported(f"there is no rule for a reduction by {op}")
    axes = tuple(range(len(before)) if axis is None else axis)
    shape = tuple(length for k, length in enumerate(before) if k not in axes)
    count = math.prod(before[k] for k in axes)

    if _is_local(value, axes) and (isinstance(value, Table) or len(list(leaves(value))) <= 6):
        table = tabulate(value)
        shifted = tuple(k + len(table.sites) for k in axes)
        values = lift(lambda x: _REDUCTIONS[name](x, shifted).astype(dtype), table.expanded(axes))
        return table.with_expanded(values, [sites.squeeze(axes) for sites in table.sites], shape)

    def last(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, axes, range(-len(axes), 0)).reshape(*shape, count)

    # A short reduction inside a link, as in a softmax, has to stay elementwise.
    inside_link = isinstance(value, Expression) and has_sums(value) and math.prod(shape) > 1
    if 0 < count <= MAX_FOLD and (inside_link or name not in ("Add", "AND", "OR")):
        value = moved(value, last)
        terms = [moved(value, lambda x, k=k: x[..., k]) for k in range(count)]  # type: ignore[misc]
        first = apply(ps.Cast(ps.get_scalar_type(dtype)), terms[:1], dtype)
        return functools.reduce(lambda a, b: apply(op, [a, b], dtype), terms[1:], first)
    if name == "Add":
        columns = last(np.arange(math.prod(before)).reshape(before))
        matrix = selection(columns.reshape(math.prod(shape), count), columns.size)
        return mapped(matrix, value, shape, dtype)

    def compare(comparison: ps.ScalarOp, item: Value) -> Value:
        return apply(comparison, [item, np.zeros((1,) * len(shape_of(item)), np.int8)], "bool")

    def total(item: Value, kind: str) -> Value:
        return reduce(item, ps.add, axes, kind, guards)

    if name in ("AND", "OR"):
        comparison = ps.eq if name == "AND" else ps.neq
        return compare(comparison, total(compare(comparison, value), "int64"))
    if name == "Mul" and dtype == "float64":
        table = tabulate(value, 256)
        if guards.hold(lambda factors: (factors > 0).all(), table.used_values()):
            return apply(ps.exp, [total(apply(ps.log, [table], dtype), dtype)], dtype)
    raise Unsupported(f"{_REDUCTIONS[name].__name__} runs over {count} sites; a sum is fast")


def cumulative_sum(value: Value, axis: int, dtype: str) -> Value:
    """Return the running totals along an axis."""
    shape = shape_of(value)
    if math.prod(shape) * shape[axis] > MAX_ENTRIES / 4:
        raise Unsupported(f"a cumulative sum over {shape[axis]} sites is too long")
    outer, inner = (sparse.eye_array(math.prod(part)) for part in (shape[:axis], shape[axis + 1 :]))
    matrix = np.tri(shape[axis])
    if len(shape) > 1:
        matrix = sparse.kron(outer, sparse.kron(matrix, inner), "csr")
    return mapped(matrix, value, shape, dtype)


def _as_matrix(matrix: Known, transpose: bool) -> Known:
    def convert(array: np.ndarray) -> np.ndarray | sparse.csr_array:
        array = array.T if transpose else array
        return (
            sparse.csr_array(array, dtype=float)
            if sparse.issparse(array)
            else array.astype(float, copy=False)
        )

    return lift(convert, matrix)


def matmul(left: Value, right: Value, dtype: str) -> Value:
    """Multiply matrices, or stacks of them. With a sparse matrix the other may be a vector."""
    if len(shape_of(right)) == 1:
        return moved(matmul(left, moved(right, lambda x: x[:, None]), dtype), lambda x: x[:, 0])
    if len(shape_of(left)) == 1:
        return moved(matmul(moved(left, lambda x: x[None]), right, dtype), lambda x: x[0])
    *batch, rows, inner = shape_of(left)
    columns = shape_of(right)[-1]
    matrix, other = (left, right) if is_known(left) else (right, left)
    if is_known(matrix) and not batch:
        local = _is_local(other, [0 if matrix is left else 1])
        if sparse.issparse(current(matrix)) or not local:
            flat = _as_matrix(matrix, transpose=matrix is right)
            if matrix is left and columns > 1:
                flat = lift(lambda m: sparse.kron(m, sparse.eye_array(columns), "csr"), flat)
            elif matrix is right and rows > 1:
                flat = lift(lambda m: sparse.kron(sparse.eye_array(rows), m, "csr"), flat)
            return mapped(flat, other, (rows, columns), dtype)
    if inner == 1:
        return apply(ps.mul, [left, right], dtype)
    factors = [moved(left, lambda x: x[..., None]), moved(right, lambda x: x[..., None, :, :])]
    return reduce(apply(ps.mul, factors, dtype), ps.add, [len(batch) + 1], dtype, Guards())
