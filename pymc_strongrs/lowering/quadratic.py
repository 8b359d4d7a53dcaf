"""Products of two linear functions of the sites."""

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factors import Factor, Quadratic, Tables, Totals
from pymc_strongrs.graph.matrices import (
    DENSE_FRACTION,
    Matrix,
    dense,
    diagonal,
    entries_of,
    is_sparse,
    product,
    row_counts,
)
from pymc_strongrs.graph.parameters import Known, is_symbolic, split_product, times
from pymc_strongrs.graph.table import Table
from pymc_strongrs.lowering.algebra import LOW_RANK, Part, distinct_columns
from pymc_strongrs.lowering.findings import Unsupported
from pymc_strongrs.lowering.tables import MAX_PRODUCT_ASSIGNMENTS, combine

MAX_GRAM_ENTRIES = 2**27
MAX_REFRESH_WORK = 2**22  # multiplications, where the matrix has to follow other variables


def bilinear(
    left: list[Part], right: list[Part], weight: Known, shape: tuple[int, ...]
) -> list[Factor]:
    """Return factors that add up to ``sum(weight * left * right)``."""
    scale, weight = (
        (weight, 1.0) if np.size(weight) == 1 else split_product(weight, (1,) * len(shape))
    )
    rows = None if isinstance(weight, float) else diagonal(np.ravel(np.broadcast_to(weight, shape)))
    pairs = (_on_common_columns(a.narrowed(), b.narrowed()) for a in left for b in right)
    return [factor for a, b in pairs for factor in _product(a, b, rows, np.reshape(scale, ()))]


def _on_common_columns(a: Part, b: Part) -> tuple[Part, Part]:
    """Give two selections from one variable the same table, which halves the form's size."""
    one, other = a.totals.table, b.totals.table
    related = a.totals.matrix is None and b.totals.matrix is None and one.values is other.values
    if not related or _same(a.totals, b.totals):
        return a, b
    sites, row = np.append(one.sites, other.sites), np.append(one.row, other.row)
    both = distinct_columns(Table(row.shape, (sites,), row, one.values), row.shape)
    if both.totals.table.values is not one.values:
        return a, b
    picking = sparse.eye_array(len(row), format="csr") if both.outer is None else both.outer
    return (
        Part(both.totals, product(a.outer, picking[: len(a.totals)])),
        Part(both.totals, product(b.outer, picking[len(a.totals) :])),
    )


def _equal(a: Matrix, b: Matrix) -> bool:
    return (
        not (a is None or b is None or is_symbolic(a, b))
        and a.shape == b.shape
        and not (a != b).sum()
    )


def _same(a: Totals, b: Totals) -> bool:
    return (
        (a.matrix is b.matrix or _equal(a.matrix, b.matrix))
        and a.table.values is b.table.values
        and np.array_equal(a.table.sites, b.table.sites)
        and np.array_equal(a.table.row, b.table.row)
    )


def _product(left: Part, right: Part, rows: Matrix, scale: Known) -> list[Factor]:
    a, b = left.totals, right.totals
    counts = (
        np.ones(len(x.totals)) if x.outer is None else row_counts(x.outer) for x in (left, right)
    )
    work, moves = (
        np.dot(*(x.astype(float) for x in counts)),
        is_symbolic(left.outer, right.outer, rows),
    )
    if min(float(work), len(a) * len(b)) > MAX_GRAM_ENTRIES or (moves and work > MAX_REFRESH_WORK):
        raise Unsupported("the matrix of a quadratic form would be too costly")
    gram = product(None if left.outer is None else left.outer.T, product(rows, right.outer))
    gram = sparse.eye_array(len(a)) if gram is None else gram

    direct = a.matrix is None and b.matrix is None
    if direct and max(len(a), len(b)) > LOW_RANK:
        filled = row_counts(gram).sum() if is_sparse(gram) or moves else np.count_nonzero(gram)
        if filled < DENSE_FRACTION * len(a) * len(b):
            return [_pairs(a, b, gram, scale)]
    if (len(a) + len(b)) ** 2 > 4 * MAX_GRAM_ENTRIES or (
        moves and len(a) * len(b) > MAX_REFRESH_WORK
    ):
        raise Unsupported("the matrix of a quadratic form would be too large")

    half = dense(gram) / 2
    if _same(a, b):
        form = Quadratic((a,), half + half.T, scale)
    else:
        upper = np.concatenate([np.zeros((len(a),) * 2), half], 1)
        lower = np.concatenate([half.T, np.zeros((len(b),) * 2)], 1)
        form = Quadratic((a, b), np.concatenate([upper, lower]), scale)
    if moves or not direct or min(len(a), len(b)) <= LOW_RANK:
        return [form]
    return _all_to_all(form) or [form]


def _all_to_all(form: Quadratic) -> list[Factor]:
    """Write a form that couples all pairs alike in terms of sums over sites, if it is one."""
    matrix, width = form.matrix, len(form.totals[0])
    coupling = matrix[0, -1]
    sums = tuple(Totals(own.table, np.ones((1, len(own)))) for own in form.totals)
    if len(sums) == 2:
        alike = (matrix[:width, width:] == coupling).all()
        return [Quadratic(sums, coupling * (1 - np.eye(2)), form.scale)] if alike else []
    excess = matrix.diagonal() - coupling
    if np.count_nonzero(matrix != coupling) != np.count_nonzero(excess):
        return []
    squares = combine(lambda x: x.astype(float) * x, [sums[0].table])
    return [
        Quadratic(sums, np.array([[coupling]]), form.scale),
        Tables(squares, times(form.scale, excess)),
    ]


def _pairs(a: Totals, b: Totals, matrix: Matrix, scale: Known) -> Tables:
    if _same(a, b) and not is_symbolic(matrix):
        matrix = sparse.coo_array(matrix)
        matrix = sparse.triu(matrix) + sparse.tril(matrix, -1).T
    entries = entries_of(matrix)
    ends = [
        own.table.moved(lambda x, at=at: x[at], at.shape)  # type: ignore[misc]
        for own, at in ((a, entries.row), (b, entries.column))
    ]
    table = combine(lambda x, y: x.astype(float) * y, ends, MAX_PRODUCT_ASSIGNMENTS)
    return Tables(table.flattened(), times(scale, entries.data))
