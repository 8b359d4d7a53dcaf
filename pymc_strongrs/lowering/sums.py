"""Reductions and matrix products of abstract values."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.scalar as ps
from scipy import sparse

from pymc_strongrs.graph.matrices import is_sparse, repeated, selection
from pymc_strongrs.graph.parameters import Known, is_symbolic, positions, split_product
from pymc_strongrs.graph.table import Table
from pymc_strongrs.lowering.algebra import polynomial
from pymc_strongrs.lowering.findings import Findings, Unsupported
from pymc_strongrs.lowering.forms import (
    Expression,
    Value,
    apply,
    broadcast,
    has_sums,
    is_known,
    is_moving_scalar,
    leaves,
    mapped,
    moved,
    shape_of,
    tabulate,
)
from pymc_strongrs.lowering.tables import MAX_ENTRIES, MAX_SUM_ASSIGNMENTS, expanded, from_expanded

MAX_FOLD = 16  # longest product or maximum that is written out term by term
MAX_LOCAL_LEAVES = 6  # of an expression that is tabulated in order to reduce it
_REDUCTIONS: dict[str, Callable] = {"Add": np.sum, "Mul": np.prod, "AND": np.all, "OR": np.any}
_REDUCTIONS |= {"Maximum": np.max, "Minimum": np.min}


def _is_local(value: Value, axes: Sequence[int]) -> bool:
    """Tell whether the same sites are involved all along the axes."""
    return all(
        is_known(leaf) or (isinstance(leaf, Table) and leaf.is_local(axes))
        for leaf in leaves(value)
    )


def reduce(
    value: Value, op: ps.ScalarOp, axis: Sequence[int] | None, dtype: str, findings: Findings
) -> Value:
    """Reduce a value with a sum, product, minimum, maximum, "all" or "any"."""
    name, before = type(op).__name__, shape_of(value)
    if name not in _REDUCTIONS:
        raise Unsupported(f"there is no rule for a reduction by {op}")
    axes = tuple(range(len(before)) if axis is None else axis)
    shape = tuple(length for k, length in enumerate(before) if k not in axes)
    count = math.prod(before[k] for k in axes)

    if _is_local(value, axes) and (
        isinstance(value, Table) or len(list(leaves(value))) <= MAX_LOCAL_LEAVES
    ):
        table = tabulate(value)
        shifted = tuple(k + len(table.sites) for k in axes)
        values = _REDUCTIONS[name](expanded(table, axes), shifted).astype(dtype)
        return from_expanded(values, [sites.squeeze(axes) for sites in table.sites], shape)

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
        columns = last(positions(before))
        matrix = selection(columns.reshape(math.prod(shape), count), columns.size)
        return mapped(matrix, value, shape, dtype)

    def compare(comparison: ps.ScalarOp, item: Value) -> Value:
        return apply(comparison, [item, np.zeros((1,) * len(shape_of(item)), np.int8)], "bool")

    def total(item: Value, kind: str) -> Value:
        return reduce(item, ps.add, axes, kind, findings)

    if name in ("AND", "OR"):
        comparison = ps.eq if name == "AND" else ps.neq
        return compare(comparison, total(compare(comparison, value), "int64"))
    if name == "Mul" and dtype == "float64":
        table = tabulate(value, MAX_SUM_ASSIGNMENTS)
        if findings.assume(np.all(table.used_values() > 0)):
            return apply(ps.exp, [total(apply(ps.log, [table], dtype), dtype)], dtype)
    raise Unsupported(f"{_REDUCTIONS[name].__name__} runs over {count} sites; a sum is fast")


def cumulative_sum(value: Value, axis: int, dtype: str) -> Value:
    """Return the running totals along an axis."""
    shape = shape_of(value)
    if math.prod(shape) * shape[axis] > MAX_ENTRIES / 4:
        raise Unsupported(f"a cumulative sum over {shape[axis]} sites is too long")
    matrix = repeated(np.tri(shape[axis]), math.prod(shape[:axis]), math.prod(shape[axis + 1 :]))
    return mapped(matrix, value, shape, dtype)


def _scaled(value: Value, scale: Known) -> Value:
    if not is_symbolic(scale):
        return value
    padded = (1,) * (len(shape_of(value)) - scale.ndim) + scale.shape
    return apply(ps.mul, [value, np.reshape(scale, padded)], "float64")


def _times_matrix(matrix: Known, other: Value, on_left: bool, dtype: str) -> Value:
    """Multiply by a known matrix. What merely scales its rows or columns is kept out of it.

    So ``(X * b) @ z`` is lowered as ``X @ (b * z)`` is, and only vectors follow ``b``.
    """
    (rows, columns), length = matrix.shape, shape_of(other)[on_left]
    scalar = after = 1.0
    if is_symbolic(matrix) and not is_sparse(matrix):
        scalar, by_row, by_column, rest = split_product(matrix, (1, 1), (rows, 1), (1, columns))
        before, after = (by_column, by_row) if on_left else (by_row, by_column)
        matrix = np.broadcast_to(rest, (rows, columns))
        other = _scaled(other, np.transpose(before))
    (atoms, coefficient), *others = polynomial(other).items()
    if not others and len(atoms) == 1 and is_moving_scalar(coefficient):
        other, scalar = broadcast(atoms[0], shape_of(other)), scalar * coefficient
    matrix = matrix if on_left else matrix.T
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, dtype=float)
    elif not is_sparse(matrix):
        matrix = matrix.astype(float, copy=False)
    if on_left:
        result = mapped(repeated(matrix, 1, length), other, (rows, length), dtype)
    else:
        result = mapped(repeated(matrix, length, 1), other, (length, columns), dtype)
    return _scaled(_scaled(result, after), scalar)


def matmul(left: Value, right: Value, dtype: str) -> Value:
    """Multiply matrices, or stacks of them. With a sparse matrix the other may be a vector."""
    if len(shape_of(right)) == 1:
        return moved(matmul(left, moved(right, lambda x: x[:, None]), dtype), lambda x: x[:, 0])
    if len(shape_of(left)) == 1:
        return moved(matmul(moved(left, lambda x: x[None]), right, dtype), lambda x: x[0])
    *batch, _, inner = shape_of(left)
    matrix, other = (left, right) if is_known(left) else (right, left)
    if is_known(matrix) and not batch:
        local = _is_local(other, [0 if matrix is left else 1])
        if is_sparse(matrix) or not local:
            return _times_matrix(matrix, other, matrix is left, dtype)
    if inner == 1:
        return apply(ps.mul, [left, right], dtype)
    factors = [moved(left, lambda x: x[..., None]), moved(right, lambda x: x[..., None, :, :])]
    return reduce(apply(ps.mul, factors, dtype), ps.add, [len(batch) + 1], dtype, Findings())
