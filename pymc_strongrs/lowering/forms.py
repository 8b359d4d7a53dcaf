"""Arrays that depend on many sites: linear maps, and elementwise expressions left unevaluated."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.scalar as ps
from scipy import sparse

from pymc_strongrs.core.evaluate import elementwise_function
from pymc_strongrs.lowering.live import Known, Unsupported, current, fixed, is_live, lift
from pymc_strongrs.lowering.tables import (
    MAX_ASSIGNMENTS,
    Table,
    as_table,
    combine,
    compact,
    merge_sites,
    unbroadcast,
)

MAX_SUMMANDS = 64  # in a sum that is turned into a table


@dataclass(frozen=True, eq=False)
class Mapped:
    """Element e is ``(matrix @ inner.ravel())[row[e]]``; the matrix is dense or sparse."""

    shape: tuple[int, ...]
    row: np.ndarray
    matrix: Known
    inner: "Value"
    dtype: str


@dataclass(frozen=True, eq=False)
class Expression:
    """An elementwise operation on values with equally many axes, which broadcast to ``shape``."""

    shape: tuple[int, ...]
    op: ps.ScalarOp
    inputs: tuple["Value", ...]
    dtype: str


type Value = Table | Mapped | Expression | Known


def is_known(value: Value) -> bool:
    """Tell whether no site affects a value."""
    return not isinstance(value, Table | Mapped | Expression)


def shape_of(value: Value) -> tuple[int, ...]:
    """Return the shape of any value."""
    return np.shape(current(value)) if is_known(value) else value.shape


def dtype_of(value: Value) -> str:
    """Return the dtype of any value."""
    if isinstance(value, Mapped | Expression):
        return value.dtype
    return np.asarray(current(value.values if isinstance(value, Table) else value)).dtype.name


def leaves(value: Value) -> Iterator[Value]:
    """Yield the distinct tables, maps and known arrays under an expression."""
    seen, pending = set(), [value]
    while pending:
        if id(item := pending.pop()) not in seen:
            seen.add(id(item))
            if isinstance(item, Expression):
                pending.extend(item.inputs)
            else:
                yield item


def has_sums(value: Value) -> bool:
    """Tell whether a linear map occurs in a value."""
    return any(isinstance(leaf, Mapped) for leaf in leaves(value))


def mapped(matrix: Known, inner: Value, shape: tuple[int, ...], dtype: str) -> Mapped:
    """Multiply a flattened value by a matrix."""
    return Mapped(shape, np.arange(math.prod(shape)).reshape(shape), matrix, inner, dtype)


def selection(columns: np.ndarray, count: int) -> sparse.csr_array:
    """Return the matrix whose row r adds up the entries ``columns[r]`` of ``count``."""
    rows, width = columns.shape
    entries = np.ones(columns.size), columns.ravel(), np.arange(rows + 1) * width
    return sparse.csr_array(entries, shape=(rows, count))


def padded_rows(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's columns and entries. Short rows repeat their first column, with a 0."""
    counts = np.diff(matrix.indptr)
    present = np.arange(counts.max(initial=1)) < counts[:, None]
    places = matrix.indptr[:-1, None] + np.arange(present.shape[1]) * present
    return np.append(matrix.indices, 0)[places], np.append(matrix.data, 0)[places] * present


def moved(value: Value, move: Callable[[np.ndarray], np.ndarray]) -> Value:
    """Rearrange, repeat or drop elements, as ``move`` does to an array of the same shape."""
    before = shape_of(value)
    shape = np.shape(move(np.broadcast_to(False, before)))
    done: dict[int, Value] = {}

    def follow(item: Value) -> Value:
        if isinstance(item, Table):
            return replace(item, shape=before).moved(move, shape)
        if isinstance(item, Mapped):
            return replace(item, shape=shape, row=compact(move(np.broadcast_to(item.row, before))))
        if isinstance(item, Expression):
            for child in item.inputs:
                if id(child) not in done:
                    done[id(child)] = follow(child)
            return replace(item, shape=shape, inputs=tuple(done[id(c)] for c in item.inputs))
        if item is not value and unbroadcast(current(item)).size == 1:
            return lift(lambda x: unbroadcast(x).reshape((1,) * len(shape)), item)
        return lift(lambda x: np.asarray(move(np.broadcast_to(x, before))), item)

    return follow(value)


def broadcast(value: Value, shape: tuple[int, ...]) -> Value:
    """Broadcast any value."""
    return value if shape_of(value) == shape else moved(value, lambda x: np.broadcast_to(x, shape))


def apply(op: ps.ScalarOp, inputs: list[Value], dtype: str) -> Value:
    """Apply an elementwise operation: at once if that joins no sites, else as an `Expression`."""
    if all(map(is_known, inputs)):
        return lift(elementwise_function(op, dtype), *inputs)
    shape = np.broadcast_shapes(*map(shape_of, inputs))
    settled = [unbroadcast(x) if is_known(x) and not is_live(x) else None for x in inputs]
    if isinstance(op, ps.Second):
        return broadcast(inputs[1], shape)
    if isinstance(op, ps.Pow) and settled[1] is not None and (settled[1] == 2).all():
        return broadcast(apply(ps.sqr, inputs[:1], dtype), shape)
    neutral = {ps.TrueDiv: 1, ps.Sub: 0}.get(type(op))
    idle = neutral is not None and settled[1] is not None and (settled[1] == neutral).all()
    if idle and dtype_of(inputs[0]) == dtype:
        return broadcast(inputs[0], shape)
    if isinstance(op, ps.Switch) and settled[0] is not None and settled[0].size:
        branch = inputs[1 if settled[0].flat[0] else 2]
        if settled[0].all() == settled[0].any() and dtype_of(branch) == dtype:
            return broadcast(branch, shape)
    tables: list[Any] = [value for value in inputs if not is_known(value)]
    if all(isinstance(table, Table) for table in tables):
        joins = len(merge_sites(tables)[0]) > max(len(table.sites) for table in tables)
        # Kept apart, the known factor of `X * z` can become the matrix of a linear predictor.
        spreads = isinstance(op, ps.Mul) and all(table.shape != shape for table in tables)
        if not (joins or spreads):
            return combine(elementwise_function(op, dtype), inputs)
    return Expression(shape, op, tuple(inputs), dtype)


def tabulate(value: Value, limit: int = MAX_ASSIGNMENTS) -> Table:
    """Evaluate a value at every assignment of each element's sites, if there are few enough."""
    done: dict[int, Any] = {}

    def visit(item: Value) -> Any:
        if id(item) not in done:
            if isinstance(item, Expression):
                function = elementwise_function(item.op, item.dtype)
                table = combine(function, [visit(child) for child in item.inputs], limit)
                done[id(item)] = replace(table, shape=item.shape)
            else:
                done[id(item)] = _tabulate_sum(item, limit) if isinstance(item, Mapped) else item
        return done[id(item)]

    return as_table(visit(value))


def _tabulate_sum(value: Mapped, limit: int) -> Table:
    matrix = current(value.matrix)
    dense = not sparse.issparse(matrix)
    if dense and is_live(value.matrix):
        counts = np.full(len(matrix), matrix.shape[1])
    else:
        counts = (fixed(value.matrix, "a sparse matrix") != 0).sum(axis=1)
    width = int(counts.max(initial=1))
    if width > MAX_SUMMANDS or not matrix.shape[1]:
        raise Unsupported(f"a sum of {width} terms is too long for a table")
    if is_live(value.matrix):
        columns, weights = np.broadcast_to(np.arange(width), matrix.shape), value.matrix
    else:
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        columns, weights = padded_rows(matrix)

    def summand(k: int) -> Table:
        inner = tabulate(moved(value.inner, lambda x: np.take(x, columns[:, k])), limit)
        weight = lift(lambda w: w[:, k], weights)
        return combine(lambda x, w: np.where(w != 0, x * w, 0.0), [inner, weight], limit)

    total = functools.reduce(
        lambda a, b: combine(np.add, [a, b], limit), map(summand, range(width))
    )
    total = replace(total, values=lift(np.asarray, total.values, value.dtype))
    return total.moved(lambda index: index[value.row], value.shape)
