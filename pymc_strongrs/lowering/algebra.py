"""Read expressions as polynomials, and linear ones as matrices acting on single sites."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.scalar as ps
from scipy import sparse

from pymc_strongrs.lowering.forms import (
    Expression,
    Mapped,
    Value,
    is_known,
    selection,
    shape_of,
    tabulate,
)
from pymc_strongrs.lowering.live import Known, Unsupported, current, lift
from pymc_strongrs.lowering.tables import Table, unbroadcast

MAX_MONOMIALS = 64
LOW_RANK = 32  # a linear map that passes through this few totals is kept in two factors

# From a product of atoms, in a canonical order, to its coefficient.
type Polynomial = dict[tuple[Value, ...], Known]


def times(a: Known, b: Known) -> Known:
    """Multiply known arrays, for free if one is the number 1."""
    for one, other in ((a, b), (b, a)):
        if isinstance(one, float) and one == 1:
            return other
    return lift(np.multiply, a, b)


def polynomial(value: Value) -> Polynomial:
    """Expand sums and products. Whatever else depends on sites is an atom."""
    rank: dict[Value, int] = {}
    done: dict[int, Polynomial] = {}

    def add(total: Polynomial, atoms: tuple[Value, ...], coefficient: Known) -> None:
        total[atoms] = lift(np.add, total[atoms], coefficient) if atoms in total else coefficient

    def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
        total: Polynomial = {}
        for one, a in left.items():
            for other, b in right.items():
                add(total, tuple(sorted(one + other, key=rank.__getitem__)), times(a, b))
        return total

    def expand(item: Expression) -> Polynomial | None:
        op, inputs = item.op, item.inputs
        if item.dtype == "bool":
            return None
        if isinstance(op, ps.Add | ps.Sub | ps.Neg):
            total: Polynomial = {}
            for place, child in enumerate(inputs):
                negated = isinstance(op, ps.Neg) or (isinstance(op, ps.Sub) and place == 1)
                for atoms, coefficient in visit(child).items():
                    add(total, atoms, times(coefficient, -1.0 if negated else 1.0))
            return total
        if isinstance(op, ps.Identity) or (isinstance(op, ps.Cast) and item.dtype == "float64"):
            return visit(inputs[0])
        if isinstance(op, ps.TrueDiv) and is_known(inputs[1]):
            return multiply(visit(inputs[0]), {(): lift(np.reciprocal, visit(inputs[1])[()])})
        if isinstance(op, ps.Mul | ps.Sqr):
            total = {(): 1.0}
            for child in inputs * (2 if isinstance(op, ps.Sqr) else 1):
                if len(total) * len(visit(child)) > MAX_MONOMIALS:
                    return None
                total = multiply(total, visit(child))
            return total
        return None

    def visit(item: Value) -> Polynomial:
        if id(item) not in done:
            if is_known(item):
                done[id(item)] = {(): lift(lambda x: np.asarray(unbroadcast(x), float), item)}
            elif isinstance(item, Expression) and (expanded := expand(item)) is not None:
                done[id(item)] = expanded
            else:
                rank[item] = len(rank)
                done[id(item)] = {(item,): 1.0}
        return done[id(item)]

    return visit(value)


def is_linear(value: Value) -> bool:
    """Tell whether a value is a sum of tables and linear maps, with known coefficients."""
    return all(
        len(atoms) <= 1 and not isinstance(atoms[0], Expression)
        for atoms in polynomial(value)
        if atoms
    )


@dataclass(frozen=True)
class Part:
    """``outer @ inner @ table``, for a flat table of single sites. None is the identity."""

    table: Table
    outer: Known = None
    inner: Known = None

    @property
    def width(self) -> int:
        """The number of totals between the two matrices."""
        return self.table.shape[0] if self.inner is None else current(self.inner).shape[0]

    def narrowed(self) -> "Part":
        """Move the cut to the output, if that is small and the narrowest layer so far."""
        if self.outer is not None and current(self.outer).shape[0] <= min(LOW_RANK, self.width - 1):
            return Part(self.table, None, compose(self.outer, self.inner))
        return self

    def after(self, matrix: Known) -> "Part":
        """Apply one more matrix."""
        part = self.narrowed()
        return Part(part.table, compose(matrix, part.outer), part.inner)


def compose(left: Known, right: Known) -> Known:
    """Multiply dense or sparse matrices, where None is the identity."""
    if left is None or right is None:
        return right if left is None else left
    return lift(lambda a, b: a @ b, left, right)


def _picking(index: np.ndarray, count: int, shape: tuple[int, ...]) -> Any:
    index = np.broadcast_to(index, shape).reshape(-1, 1)
    same = len(index) == count and (index[:, 0] == np.arange(count)).all()
    return None if same else selection(index, count)


def _indicators(table: Table) -> Part:
    """Where every element is another function of its site, move the values into the matrix."""
    (levels,), (distinct, index) = table.levels, np.unique(table.sites[0], return_inverse=True)
    site, label = np.divmod(np.arange(len(distinct) * levels), levels)
    pattern = selection(index[:, None] * levels + np.arange(levels), len(site))

    def matrix(values: np.ndarray) -> sparse.csr_array:
        entries = values.T[table.row].ravel().astype(float), pattern.indices, pattern.indptr
        return sparse.csr_array(entries, shape=pattern.shape)

    return Part(
        Table(site.shape, (distinct[site],), label, np.eye(levels)), lift(matrix, table.values)
    )


def distinct_columns(table: Table, shape: tuple[int, ...]) -> Part:
    """Make each function of a site one column, however many elements hold it."""
    if len(table.sites) != 1:
        raise Unsupported("a long sum of terms with several sites each enters a nonlinear function")
    codes = table.sites[0].astype(np.int64) * table.rows + table.row
    distinct, index = np.unique(codes, return_inverse=True)
    if (
        table.levels[0] <= LOW_RANK
        and len(distinct) > 4 * table.levels[0] * np.ptp(table.sites[0]) + 64
    ):
        return _indicators(replace(table, shape=shape).flattened())
    sites, row = np.divmod(distinct, table.rows)
    flat = Table(distinct.shape, (sites,), row, table.values)
    return Part(flat, _picking(index.reshape(codes.shape), len(distinct), shape))


def affine(value: Value, shape: tuple[int, ...]) -> tuple[Known, list[Part]]:
    """Write a value, broadcast to ``shape`` and flattened, as an offset plus parts."""
    if isinstance(value, Table):
        return np.zeros(math.prod(shape)), [distinct_columns(value, shape)]
    if isinstance(value, Mapped):
        offset, parts = affine(value.inner, shape_of(value.inner))
        picking = _picking(value.row, current(value.matrix).shape[0], shape)
        parts = [part.after(value.matrix).after(picking) for part in parts]
        if isinstance(offset, np.ndarray) and not offset.any():
            return np.zeros(math.prod(shape)), parts
        return compose(picking, compose(value.matrix, offset)), parts
    offset, parts = np.zeros(math.prod(shape)), []
    terms = polynomial(value)
    if any(len(atoms) > 1 or value in atoms for atoms in terms):
        return affine(tabulate(value, 4096), shape)
    for atoms, coefficient in terms.items():
        flat = lift(lambda c: np.broadcast_to(c, shape).ravel(), coefficient)
        own_offset, own_parts = affine(atoms[0], shape) if atoms else (1.0, [])
        offset = lift(np.add, offset, times(flat, own_offset))
        scaling = (
            None
            if isinstance(coefficient, float) and coefficient == 1
            else lift(sparse.diags_array, flat)
        )
        parts += [part.after(scaling) for part in own_parts]
    return offset, parts
